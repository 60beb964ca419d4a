"""CPU and memory limits, on fake cgroup trees."""

import os
import subprocess

import pytest
from support import ROOT, format_vocabulary_pairs, write_source

from w2vcli.corpus.counting import read_vocabulary
from w2vcli.data import model
from w2vcli.errors import W2VError
from w2vcli.settings import TrainSettings
from w2vcli.system import cgroups, resources

V2_MEMBERSHIP = "0::/system.slice/w2v.service\n"
V1_MEMBERSHIP = "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n2:cpuset:/\n1:name=systemd:/a:b\n"


@pytest.fixture
def write_cgroup_tree(monkeypatch, tmp_path):
    def write_tree(membership, files):
        monkeypatch.setattr(cgroups, "MEMBERSHIP_PATH", tmp_path / "membership")
        monkeypatch.setattr(cgroups, "ROOT", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
        for name, text in (files | ({"membership": membership} if membership else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}".rstrip() + "\n")

    return write_tree


def make_v1_quota(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": quota, f"{directory}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, 16),
        (V2_MEMBERSHIP, {"system.slice/w2v.service/cpu.max": "max 100000"}, 16),
        (V2_MEMBERSHIP, {"system.slice/w2v.service/cpu.max": "200000 100000"}, 2),
        (V2_MEMBERSHIP, {"system.slice/w2v.service/cpu.max": "10000 100000"}, 1),
        (V2_MEMBERSHIP, {"system.slice/w2v.service/cpu.max": "6400000 100000"}, 16),
        (
            V2_MEMBERSHIP,
            {"system.slice/w2v.service/cpu.max": "8 1", "system.slice/cpu.max": "5 2"},
            3,
        ),
        (V2_MEMBERSHIP, {"system.slice/other.service/cpu.max": "1 1"}, 16),
        ("0::/\n", {"cpu.max": "400000 100000"}, 4),
        (
            V1_MEMBERSHIP,
            make_v1_quota("cpu,cpuacct/job/step", -1) | make_v1_quota("cpu,cpuacct/job", 300_000),
            3,
        ),
        (V1_MEMBERSHIP, make_v1_quota("cpu", 200_000), 2),
    ],
)
def test_thread_count_follows_smallest_cpu_quota(write_cgroup_tree, membership, files, expected):
    write_cgroup_tree(membership, files)
    assert resources.choose_thread_count(None) == expected
    assert resources.choose_thread_count(40) == 40


def test_available_memory_ignores_reclaimable_cache(write_cgroup_tree):
    stat = "anon 300\nfile 550\nshmem 50\nactive_file 200\ninactive_file 300\nslab_reclaimable 10"
    files = {"w2v.service/memory.max": "max", "memory.max": 1000, "memory.current": 900}
    write_cgroup_tree(
        V2_MEMBERSHIP,
        {f"system.slice/{n}": text for n, text in (files | {"memory.stat": stat}).items()},
    )
    assert resources.get_available_memory() == 610


def test_available_memory_reads_cgroup_v1(write_cgroup_tree):
    files = {
        "step/memory.limit_in_bytes": 2**63 - 4096,
        "memory.limit_in_bytes": 2000,
        "memory.usage_in_bytes": 1900,
        "memory.stat": "inactive_file 1\ntotal_inactive_file 500\ntotal_active_file 100",
    }
    write_cgroup_tree(V1_MEMBERSHIP, {f"memory/job/{name}": text for name, text in files.items()})
    assert resources.get_available_memory() == 700


def test_available_memory_respects_soft_and_inherited_limits(write_cgroup_tree):
    write_cgroup_tree("0::/\n", {"memory.max": "max", "memory.high": 800, "memory.current": 100})
    assert resources.get_available_memory() == 700
    files = {"limit_in_bytes": 2**63 - 4096, "usage_in_bytes": 100}
    files["stat"] = "hierarchical_memory_limit 500"
    write_cgroup_tree(
        "4:memory:/\n", {f"memory/memory.{name}": text for name, text in files.items()}
    )
    assert resources.get_available_memory() == 400


def test_process_usage_replaces_missing_cgroup_usage(write_cgroup_tree):
    write_cgroup_tree("0::/\n", {"memory.max": 1000})
    assert list(cgroups.iter_free_memory(300)) == [700]
    assert list(cgroups.iter_free_memory(3000)) == [0]


def test_memory_check_includes_model_and_row_copies(write_cgroup_tree, monkeypatch):
    settings, row_count = TrainSettings(size=1024), 10_000  # 82 MB
    vocabulary_text = format_vocabulary_pairs([(b"w%d" % row, 5) for row in range(1, row_count)])
    vocabulary = read_vocabulary(write_source(vocabulary_text), settings)
    write_cgroup_tree("0::/\n", {"memory.max": 10**8, "memory.current": 0})
    monkeypatch.setattr(model, "get_memory_usage", lambda: 0)
    empty = model.Model.allocate(vocabulary, settings)
    empty.require_training_memory(settings, row_count // 10)
    with pytest.raises(W2VError, match="needs 123 MB of memory but 100 MB"):
        empty.require_training_memory(settings, row_count // 2)
    # Rows that were read from a checkpoint are already resident.
    monkeypatch.setattr(model, "get_memory_usage", lambda: 82 * 10**6)
    empty.require_training_memory(settings, row_count // 2)


def test_synchronous_merge_respects_stack_frame_limit():
    """The build applies this frame-size limit to every file."""
    source = ROOT / "csrc/fast/synchronous.c"
    flags = ["-std=c11", "-O1", "-Wframe-larger-than=49152", "-Werror", "-S", "-o", os.devnull]
    assert subprocess.run(["cc", *flags, f"-I{ROOT}/csrc", source]).returncode == 0
