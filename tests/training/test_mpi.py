"""Training with --mpi, in real jobs under mpiexec."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from support import (
    OLD_CONTENT,
    W2V_COMMAND,
    build_signal_command,
    compute_merge_scale,
    generate_cluster_lines,
    generate_zipf_lines,
    get_error_message,
    hide_modules,
    list_files,
    needs_linux,
    run_cli,
    start_cli,
)

import w2vcli
from w2vcli.files.outputs import open_outputs
from w2vcli.formats.checkpoint import parse_checkpoint
from w2vcli.system import mpi_launcher
from w2vcli.system.resources import choose_thread_count

MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
TRAIN_ARGS = ["train", "corpus.txt", "-o", "v.bin", "--mpi"]


def start_job(rank_count, *args, program=W2V_COMMAND, launch_command=(MPIEXEC,)):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return start_cli(*args, program=[*launch_command, "-n", str(rank_count), *program], **pipes)


def run_job(rank_count, *args, status=0, stdin=b"", **options):
    """Check the exit status, and return the lines of stderr."""
    with start_job(rank_count, *args, **options) as launcher:
        _, errors = launcher.communicate(stdin)
    assert launcher.returncode == status, errors
    return errors.decode().splitlines()


@pytest.mark.parametrize(
    ("rank_count", "flags"),
    [(2, ""), (3, "-cbow 0 -hs 1 -size 37"), (2, "-threads 2 -iter 14 -size 16 --deterministic")],
)
def test_ranks_with_different_text_train_one_model(rank_count, flags):
    lines = sorted(generate_cluster_lines(20, 20, 15, 300_000).splitlines(keepends=True))
    Path("corpus.txt").write_text("".join(lines))
    assert run_job(rank_count, *TRAIN_ARGS, "--report", "r.json", *flags.split()) == []
    vectors, report = w2vcli.load("v.bin"), json.loads(Path("r.json").read_text())
    for word in vectors.words[1:]:
        clusters = {neighbor.split("_")[0] for neighbor, _ in vectors.similar(word, 10)}
        assert clusters == {word.split("_")[0]}
    assert set(report["counts"]["words_in_vocabulary"]) == {300_000}
    assert report["mpi"]["ranks"] == rank_count
    assert list_files() == ["corpus.txt", "r.json", "v.bin"]


def test_merged_counts_match_a_single_process():
    os.mkdir("corpus.txt")
    Path("corpus.txt/a").write_text(generate_zipf_lines(9000, seed=1).replace("\n", " "))
    Path("corpus.txt/b.gz").write_bytes(gzip.compress(generate_zipf_lines(9000, seed=2).encode()))
    Path("corpus.txt/c").write_bytes(generate_zipf_lines(9000, seed=3).encode() + b"caf\xe9")
    (warning,) = run_job(4, *TRAIN_ARGS, "-save-vocab", "words", "-min-count", "2")
    assert "not UTF-8" in warning
    assert Path("words").read_bytes() == run_cli("vocab", "corpus.txt", "-min-count", "2").stdout


def test_rank_0_reads_and_scatters_stdin():
    text = generate_zipf_lines(3000).encode()
    run_job(2, "train", "-", *TRAIN_ARGS[2:], "-save-vocab", "words", stdin=text)
    assert Path("words").read_bytes() == run_cli("vocab", "-", input=text).stdout


EXCHANGE_SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from w2vcli.training.distributed import row_exchange
from w2vcli.data.model import allocate_aligned_zeros
from w2vcli.system.mpi import MpiJob
row_exchange.SLICE_ROWS = 1024
mpi_job, inputs, states = MpiJob(), np.load("inputs.npz"), []
matrix = allocate_aligned_zeros(*inputs["initial"].shape)
matrix[:] = inputs["initial"]
exchange = row_exchange.Exchange(mpi_job, matrix, inputs["scales"], ThreadPoolExecutor(2), 2)
for round_number, (deltas, flags) in enumerate(zip(inputs["deltas"], inputs["flags"]), 1):
    np.add(matrix, deltas[mpi_job.rank], out=matrix, where=deltas[mpi_job.rank] != 0)
    is_last = round_number == len(inputs["flags"])
    exchange.merge_rows(flags[mpi_job.rank], 0, 8 if is_last else 4, is_final=is_last)
    states.append(matrix.copy())
np.savez(f"{mpi_job.rank}.npz", states=states, bytes_sent=exchange.bytes_sent)
"""


def run_exchange(initial, deltas, flags, scales):
    """Return the matrices after each round and the bytes sent. The last round is a final merge.

    `deltas` and the matrices are [rounds, ranks, rows, stride]; `flags` is [rounds, ranks, rows].
    """
    rank_count = deltas.shape[1]
    np.savez("inputs.npz", initial=initial, deltas=deltas, flags=flags.astype("B"), scales=scales)
    run_job(rank_count, EXCHANGE_SCRIPT, program=[sys.executable, "-c"])
    results = [np.load(f"{rank}.npz") for rank in range(rank_count)]
    states = np.stack([result["states"] for result in results], axis=1)
    assert len({state.tobytes() for state in states[-1]}) == 1
    return states, sum(result["bytes_sent"] for result in results)


@pytest.mark.parametrize(
    ("rank_count", "row_count", "stride"), [(3, 5003, 48), (3, 5, 16), (1, 9, 112)]
)
def test_exchange_matches_numpy(rank_count, row_count, stride):
    rng = np.random.default_rng(0)
    flags = rng.random((1, rank_count, row_count)) < 0.6
    deltas = (rng.normal(2, 1, (*flags.shape, stride)) * flags[..., None]).astype("f")
    initial, scales = (
        rng.normal(size=(row_count, stride)).astype("f"),
        np.linspace(1, 3, row_count, dtype="f"),
    )
    initial[0], deltas[:, :, 0], flags[:, :, 0] = -0.0, 0, True  # flagged, with a zero delta
    states, _ = run_exchange(initial, deltas, flags, scales)
    delta_sums = deltas[0].sum(axis=0)
    merge_scales = [
        compute_merge_scale(deltas[0, flags[0, :, row], row], scales[row])
        for row in range(row_count)
    ]
    expected = initial + delta_sums * np.array(merge_scales)[:, None]
    quantization_errors = 2 * np.abs(deltas[0]).max(axis=2).sum(axis=0) / 254
    assert (np.abs(states[-1, 0] - expected).max(axis=1) <= 1.5 * quantization_errors).all()
    assert states[-1, 0, 0].tobytes() == initial[0].tobytes()


def test_quantization_errors_do_not_accumulate_and_traffic_is_under_a_fifth():
    rng, row_count, stride = np.random.default_rng(0), 2100, 112
    deltas = rng.normal(size=(8, 2, row_count, stride)).astype("f")
    deltas[-1], deltas[:, :, 0] = 0, 0
    deltas[-2, 1, 1, 5] = np.nan
    initial = np.full((row_count, stride), -0.0, "f")
    flags, summing_scales = np.ones(deltas.shape[:3]), np.full(row_count, 9, "f")
    states, bytes_sent = run_exchange(initial, deltas, flags, summing_scales)
    errors = (states - deltas.sum(axis=1, keepdims=True).cumsum(axis=0))[:, :, 2:]
    assert errors[-2].std() < 1.2 * errors[0].std() < 0.25
    assert np.abs(errors[-1]).max() < 0.01
    assert np.signbit(states[:, :, 0]).all()
    assert np.isnan(states[-1, 0, 1]).any()
    assert 0 < bytes_sent < deltas.nbytes / 5


@pytest.mark.parametrize(
    "flags", ["", "-iter 1", "--subwords", "--checkpoint run.ck --checkpoint-every 0"]
)
def test_every_rank_ends_with_the_same_rows(flags):
    script = """
import hashlib, os
from w2vcli.cli import main
from w2vcli.training import run
from w2vcli.training.distributed import rank_sync
rank_sync.BLOCKING_SYNC_ROWS = 24
run.check_result = lambda model, *_: open(f"rank{os.environ['PMI_RANK']}", "w").write(
    hashlib.sha256(b"".join(matrix.tobytes() for matrix in model.matrices)).hexdigest())
main()
"""
    Path("corpus.txt").write_text(generate_cluster_lines(20, 20, 15, 300_000))
    program = [sys.executable, "-c", script]
    run_job(2, *TRAIN_ARGS, "-hs", "1", "-size", "20", *flags.split(), program=program)
    assert Path("rank0").read_text() == Path("rank1").read_text() != ""
    vectors = w2vcli.load("v.bin")
    for word in vectors.words[1:]:
        assert vectors.similar(word, 1)[0][0].split("_")[0] == word.split("_")[0]


PLANS_SCRIPT = """
from contextlib import suppress
from itertools import product
import numpy as np
from w2vcli.files.inputs import find_sources
from w2vcli.files.outputs import open_outputs
from w2vcli.progress import SILENT, Progress
from w2vcli.system.mpi import MpiJob
from w2vcli.training import plan
from w2vcli.training.job import Job

class InterruptingProgress(Progress):
    def note(self, message):
        if message.startswith("epoch 2 of"):
            raise InterruptedError

def train(checkpoint, start, progress=SILENT):
    job = Job(
        corpus=find_sources(["corpus.txt"]), overrides=overrides, init_from=init_from,
        checkpoint=checkpoint, resume=True)
    with open_outputs([] if mpi_job.rank else job.targets) as outputs:
        vectors, result = job.run(outputs, 1 if sync == "none" else 2, progress, mpi_job)
    expected = {"start": start, "thread_sync": sync, "storage": "float32"}
    assert expected.items() <= result.plan.describe().items(), result.plan.describe()
    assert len(set(mpi_job.gather(vectors.matrix.tobytes()))) == 1, checkpoint
    rows = vectors.matrix[1:] / np.linalg.norm(vectors.matrix[1:], axis=1, keepdims=True)
    clusters = np.array([word[0] for word in vectors.words[1:]])
    assert (clusters[np.argsort(rows @ rows.T)[:, -2]] == clusters).all(), checkpoint
    return vectors.matrix

mpi_job = MpiJob()
plan.MIN_WORDS_PER_THREAD, plan.MIN_FLOAT16_BYTES = 1, {"skip-gram": 0}
for sync, subwords in product(["none", "hogwild", "synchronous"], [False, True]):
    overrides = {"size": 16, "cbow": False, "sample": 0, "epochs": 2}
    overrides |= {"deterministic": sync != "hogwild"}
    overrides |= {"subwords": True, "bucket": 999} if subwords else {}
    prefix = f"{sync}-{subwords}"
    for start, init_from in [("fresh", None), ("warm", f"{prefix}-fresh")]:
        expected = train(f"{prefix}-{start}", start)
        with suppress(InterruptedError):
            train(f"{prefix}-{start}-resumed", start, InterruptingProgress())
        actual = train(f"{prefix}-{start}-resumed", "resumed")
        assert sync == "hogwild" or np.array_equal(actual, expected), (prefix, start)
"""


def test_each_plan_is_reported_and_learns():
    """One job runs all 24 plans, since starting a job takes longer than training them."""
    Path("corpus.txt").write_text(generate_cluster_lines(6, 10, 10, 16_000))
    run_job(2, "-m", "mpi4py", "-c", PLANS_SCRIPT, program=[sys.executable])


@pytest.mark.parametrize(("flags", "unchanged_prefix"), [("", "absent"), ("--freeze", "")])
def test_pretrained_only_and_frozen_rows_are_unchanged(flags, unchanged_prefix):
    Path("corpus.txt").write_text(generate_zipf_lines(30_000) + "absent absent2\n" * 20)
    run_cli("train", "corpus.txt", "-o", "old.bin")
    Path("corpus.txt").write_text(generate_zipf_lines(60_000, seed=1))
    run_job(2, *TRAIN_ARGS, "--init-from", "old.bin", *flags.split())
    old, new = w2vcli.load("old.bin"), w2vcli.load("v.bin")
    unchanged_words = {word for word in old.words if old[word].tobytes() == new[word].tobytes()}
    assert unchanged_words >= {word for word in old.words if word.startswith(unchanged_prefix)}
    assert (len(unchanged_words) == len(old.words)) == bool(flags)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """Return the corpus, flags and output bytes of an uninterrupted job with 2 ranks."""
    text = generate_zipf_lines(100_000)
    flags = (*TRAIN_ARGS, "-iter", "10", "-cbow", "0", "--deterministic")
    with chdir(tmp_path_factory.mktemp("reference")):
        Path("corpus.txt").write_text(text)
        run_job(2, *flags)
        return text, flags, Path("v.bin").read_bytes()


@pytest.mark.parametrize(
    ("rank", "signum"), [(1, signal.SIGKILL), (1, signal.SIGTERM), (0, signal.SIGKILL)]
)
def test_job_with_a_killed_rank_exits_and_resumes_to_the_same_bytes(reference_run, rank, signum):
    text, flags, expected = reference_run
    Path("corpus.txt").write_text(text)
    Path("v.bin").write_bytes(OLD_CONTENT)
    flags += ("--checkpoint", "run.ck", "--resume")
    with start_job(
        2, *flags, program=build_signal_command(signum, fraction=0.5, rank=rank)
    ) as launcher:
        assert launcher.wait() != 0
    assert Path("v.bin").read_bytes() == OLD_CONTENT
    assert any("resuming" in line for line in run_job(2, *flags, "-v"))
    assert Path("v.bin").read_bytes() == expected
    assert list_files() == ["corpus.txt", "run.ck", "v.bin"]
    assert "2 rank(s), not 1" in get_error_message(*[flag for flag in flags if flag != "--mpi"])


@pytest.mark.parametrize(
    ("suffix", "flags", "status", "message"),
    [
        ("\0", "", 1, "w2v: rank 1: corpus.txt: has NUL bytes"),
        ("", "-min-count 99999", 1, "no word reaches"),
        ("", "-alpha 1e30", 1, "diverged"),
        ("", "--report corpus.txt", 2, "also an input"),
    ],
)
def test_failure_on_any_rank_prints_one_line(old_output, corpus, suffix, flags, status, message):
    corpus.write_text(generate_zipf_lines(200_000) + suffix)
    (line,) = run_job(2, *TRAIN_ARGS, *flags.split(), status=status)
    assert message in line


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"])
def test_training_without_mpi_ignores_launcher_variables(corpus, variable):
    run_cli(*TRAIN_ARGS[:-1], env=os.environ | {variable: "8"})
    assert len(w2vcli.load("v.bin").words) > 1


def test_locked_output_error_suggests_mpi_only_for_multiple_processes(corpus):
    with open_outputs(["v.bin"]):
        (line,) = run_job(1, *TRAIN_ARGS[:-1], status=75)
        assert "--mpi" not in line
        assert all("or add --mpi" in line for line in run_job(2, *TRAIN_ARGS[:-1], status=75))
        (line,) = run_job(2, *TRAIN_ARGS, status=75)
        assert "--mpi" not in line


def test_launcher_of_another_mpi_library_is_rejected(old_output):
    open_mpi_env = os.environ | {"OMPI_COMM_WORLD_SIZE": "4"}
    assert "sees only one" in get_error_message(*TRAIN_ARGS, status=2, env=open_mpi_env)


def test_missing_mpi4py_error_gives_the_install_command(old_output):
    assert 'pip install ".[mpi]"' in get_error_message(*TRAIN_ARGS, program=hide_modules("mpi4py"))


@pytest.fixture
def open_mpi(monkeypatch):
    """Return Open MPI's launcher, and make mpi4py load Open MPI instead of the venv's MPICH."""
    if not (launcher := shutil.which("mpirun.openmpi")):
        pytest.skip("Open MPI is not installed")
    if len(os.sched_getaffinity(0)) < 2 or choose_thread_count(None) < 2:
        pytest.skip("needs at least 2 CPUs")
    monkeypatch.setenv("MPI4PY_LIBMPI", "libmpi.so.40")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    return launcher


@pytest.mark.parametrize(
    ("launch_command", "is_unbound"),
    [("{}", True), ("{} --bind-to hwthread", False), ("taskset -c {cpu} {}", False)],
)
def test_only_open_mpi_default_binding_is_undone(open_mpi, launch_command, is_unbound):
    Path("corpus.txt").write_text(generate_zipf_lines(100_000))
    launch_command = launch_command.format(open_mpi, cpu=min(os.sched_getaffinity(0))).split()
    run_job(
        1,
        *TRAIN_ARGS,
        "-iter",
        "25",
        "-size",
        "8",
        "--report",
        "r.json",
        launch_command=launch_command,
    )
    assert json.loads(Path("r.json").read_text())["threads"] == (2 if is_unbound else 1)


@pytest.mark.parametrize(
    ("variables", "command", "is_explicit"),
    [
        ("orte_bound_at_launch=1 rmaps_base_mapping_policy=node cpu_type=64", "orted", False),
        ("orte_bound_at_launch=1 rmaps_base_mapping_policy=slot:PE=2", "orted", True),
        ("orte_bound_at_launch=1 hwloc_base_binding_policy=core", "orted", True),
        ("orte_bound_at_launch=1 orte_rankfile=ranks", "orted", True),
        ("hwloc_base_cpu_set=1,2", "orted", True),
        ("", "prterun -n 2 --map-by node w2v", False),
        ("", "/bin/prterun --bind-to core w2v", True),
        ("", "prterun --map-by slot:pe=4 w2v", True),
        ("", "prted", None),
    ],
)
def test_explicit_binding_options_are_detected(monkeypatch, variables, command, is_explicit):
    for variable in variables.split():
        monkeypatch.setenv(*f"OMPI_MCA_{variable}".split("=", 1))
    assert mpi_launcher._is_binding_explicit(command.split()) is is_explicit


@needs_linux
def test_binding_of_unknown_origin_is_kept_with_a_warning():
    script = """
import os
from w2vcli.system import mpi, mpi_launcher
cpus = os.sched_getaffinity(0)
mpi_launcher.get_open_mpi_binding = lambda: mpi_launcher.Binding(cpus | {1023}, None)
mpi.MpiJob().undo_default_binding()
assert os.sched_getaffinity(0) == cpus
"""
    lines = run_job(2, script, program=[sys.executable, "-c"])
    assert sum("give mpirun --bind-to none" in line for line in lines) == 1


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGUSR1])
def test_job_stopped_by_open_mpi_saves_a_checkpoint(open_mpi, signum):
    """An epoch would take minutes, so only the signal can have triggered the checkpoint."""
    Path("corpus.txt").write_text(generate_zipf_lines(2_000_000))
    flags = [*TRAIN_ARGS, "-cbow", "0", "-sample", "0", "-negative", "500", "-size", "400", "-v"]
    flags += ["-threads", "1", "--checkpoint", "run.ck"]
    with start_job(
        2, *flags, program=build_signal_command(0), launch_command=[open_mpi]
    ) as launcher:
        for _rank in range(2):
            assert any(b"training has started" in line for line in launcher.stderr)
        launcher.send_signal(signum)
        assert launcher.wait() != 0
    checkpoint = parse_checkpoint("run.ck", iter([Path("run.ck").read_bytes()]))
    assert (checkpoint.fingerprint.ranks, len(checkpoint.state.epochs)) == (2, 0)
    assert checkpoint.state.block
    assert not os.path.exists("v.bin")
