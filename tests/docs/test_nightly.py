"""The manual's Makefiles, as cron would run them.

Most tests replace w2v with a stub whose "vectors" are the lines that it was trained on, so that
they can check exactly which text reached the published file."""

import fcntl
import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from support import ROOT, generate_cluster_lines, needs_linux

import w2vcli

pytestmark = needs_linux
both_makefiles = pytest.mark.parametrize("makefile", ["Makefile", "update.mk"])

W2V_STUB = """#!/bin/sh
set -e
[ "$2" != --key=user ] || { shift 2; set -- tokenize "$@"; }
command=$1 input=$2 output=/dev/stdout init_from=
checkpoint=/dev/null phrase_list=/dev/null
echo $command >> commands
[ $command != eval ] || echo "$@" > eval-arguments
while [ $# -gt 0 ]; do
    case $1 in
        -o) output=$2;; --init-from) init_from=$2;; --checkpoint) checkpoint=$2;;
        --save-phrases) phrase_list=$2;;
    esac
    shift
done
[ ! -e before-$command ] || { . ./before-$command; rm before-$command; }
case $command in
    tokenize) find -L "$input" -type f ! -name '.*' -print0 | sort -z | xargs -0 cat > $output;;
    phrases) { echo first second; cat "$input"; } > $phrase_list; cat "$input" > $output;;
    train) cat $init_from "$input" | tee $checkpoint > $output;;
    eval) echo the scores; [ ! -e failing ] || exit 3;;
    *) cat "$input" > $output;;
esac
[ ! -e after-$command ] || { . ./after-$command; rm after-$command; }
"""


def run_make(makefile, *variables, use_stub=True):
    path = f"PATH={Path.cwd() / 'bin'}:{Path(sys.executable).parent}:/usr/bin:/bin"
    flags = "W2V=w2v-stub" if use_stub else "TRAIN_FLAGS=-cbow 0 -size 20 -sample 0 -threads 1"
    command = ["env", "-i", path, "make", "-s", "-f", makefile, flags, *variables]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, start_new_session=True
    )


def write_script(name, text):
    Path("bin", name).write_text(text)
    Path("bin", name).chmod(0o755)


@pytest.fixture(autouse=True)
def nightly_directory(working_directory):
    shutil.copytree(ROOT / "docs/nightly", ".", dirs_exist_ok=True)
    os.mkdir("text")
    os.mkdir("bin")
    write_script("w2v-stub", W2V_STUB)


def run_nightly_job(makefile, *variables):
    """Run make, assert silent success, and return the published lines in sorted order."""
    result = run_make(makefile, *variables)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    return sorted(Path("vectors.bin").read_text().splitlines())


def write_input(name, *lines, mtime_ns=None):
    Path("text", name).write_text("".join(f"{line}\n" for line in lines))
    if mtime_ns is not None:
        os.utime(Path("text", name), ns=(mtime_ns, mtime_ns))


@both_makefiles
def test_unchanged_text_is_not_retrained(makefile):
    write_input("a", "one")
    run_nightly_job(makefile)
    os.remove("commands")
    assert run_nightly_job(makefile) == ["one"]
    assert not Path("commands").exists()
    write_input("a", "one")
    write_input(".upload", "hidden")
    assert run_nightly_job(makefile) == ["one"]
    assert not Path("commands").exists() or Path("commands").read_text() == "tokenize\n"


@both_makefiles
@pytest.mark.parametrize("link", ["text", "text/directory", "text/file"])
def test_symbolic_links_are_followed(makefile, link):
    os.mkdir("link-target")
    Path("link-target/a").write_text("one\n")
    if link == "text":
        os.rmdir("text")
    Path(link).symlink_to(Path("link-target/a" if link == "text/file" else "link-target").resolve())
    assert run_nightly_job(makefile) == ["one"]
    Path("link-target/a").write_text("one\ntwo\n")
    assert run_nightly_job(makefile) == ["one", "two"]


@both_makefiles
@pytest.mark.parametrize("hook", ["before-tokenize", "after-tokenize", "after-train"])
@pytest.mark.parametrize("change", ["> text/b", ">> text/a"], ids=["created", "appended"])
def test_next_run_includes_text_written_during_a_run(makefile, hook, change):
    write_input("a", "one")
    Path(hook).write_text(f"echo two {change}")
    run_nightly_job(makefile)
    assert run_nightly_job(makefile) == ["one", "two"]


def test_file_truncated_during_read_is_read_again():
    write_input("a", "one", "two")
    Path("before-tokenize").write_text("cp -p text/a backup; echo one > text/a")
    Path("after-tokenize").write_text("cp -p backup text/a")
    assert run_nightly_job("Makefile") == ["one"]
    assert run_nightly_job("Makefile") == ["one", "two"]


@both_makefiles
@pytest.mark.parametrize("mtime_ns", [10**18, 10**17], ids=["same mtime", "older"])
def test_same_size_replacement_is_detected(makefile, mtime_ns):
    write_input("a", "one", mtime_ns=10**18)
    run_nightly_job(makefile)
    write_input("a", "two", mtime_ns=mtime_ns)
    assert run_nightly_job(makefile) == {"Makefile": ["two"], "update.mk": ["one", "two"]}[makefile]


@both_makefiles
def test_only_update_retains_removed_files(makefile):
    write_input("a", "one")
    write_input("b", "two")
    run_nightly_job(makefile)
    os.remove("text/a")
    assert run_nightly_job(makefile) == {"Makefile": ["two"], "update.mk": ["one", "two"]}[makefile]


@both_makefiles
def test_renamed_file_is_learned_once(makefile):
    write_input("a", "one")
    write_input(".b", "two")
    run_nightly_job(makefile)
    os.rename("text/a", "text/c")
    assert run_nightly_job(makefile) == ["one"]
    os.rename("text/.b", "text/b")
    assert run_nightly_job(makefile) == ["one", "two"]


@both_makefiles
def test_special_characters_in_file_names_are_supported(makefile):
    names = ["day 1.txt", " -n ", "it's $(x) `y` *", "a\\b\tc\nd", "día", "x" * 255]
    os.rename("text", "my text")
    for index, name in enumerate(names):
        Path("my text", name).write_text(f"{index}\n")
        assert run_nightly_job(makefile, "TEXT=my text") == [*map(str, range(index + 1))]


@both_makefiles
def test_missing_text_directory_is_an_error(makefile):
    write_input("a", "one")
    run_nightly_job(makefile)
    os.rename("text", "unmounted")
    assert run_make(makefile, use_stub=False).returncode


def test_update_learns_only_appended_lines():
    old = [f"line {index:03}" for index in range(200)]
    write_input("log", *old)
    write_input("events.csv", "header")
    run_nightly_job("update.mk")
    os.remove("text/log")
    write_input("log.1", *old, "more")
    write_input("copy", *old)
    write_input("events.csv", "header", "row")
    write_input("next.csv", "header", "second row")
    assert run_nightly_job("update.mk") == [*["header"] * 3, *old, "more", "row", "second row"]


@pytest.mark.parametrize("rotated", ["e.csv", "e.csv.1", "e.csv-20240601", "e.csv.1.gz"])
def test_update_keeps_header_of_titled_or_rotated_log(rotated):
    prepare = "PREPARE=tokenize --key=user"
    lines = ["Export of user events", "", "item;USER", "a;1"]
    write_input("e.csv", *lines)
    run_nightly_job("update.mk", prepare)
    os.remove("text/e.csv")
    data = "".join(f"{line}\n" for line in [*lines, "b;2"]).encode()
    Path("text", rotated).write_bytes(gzip.compress(data) if rotated.endswith(".gz") else data)
    for _ in range(2):
        assert run_nightly_job("update.mk", prepare) == sorted([*lines, "item;USER", "b;2"])


def test_update_deletes_only_its_own_state_files():
    write_input("a", "one")
    run_nightly_job("update.mk")
    shutil.copytree("state/1", "state/backup")
    Path("state/1/notes.txt").touch()
    write_input("b", "two")
    assert run_nightly_job("update.mk") == ["one", "two"]
    assert (os.listdir("state/1"), Path("state/backup/model.ck").exists()) == (["notes.txt"], True)


@both_makefiles
def test_dry_run_runs_no_command(makefile):
    write_input("a", "one")
    assert (run_make(makefile, "-n").returncode, Path("commands").exists()) == (0, False)


def test_update_rereads_partially_written_row():
    Path("text/events.CSV").write_text("header\nfirst row\nsecond")
    run_nightly_job("update.mk")
    write_input("events.CSV", "header", "first row", "second row", "third row")
    run_nightly_job("update.mk")
    assert Path("work/tokens.txt").read_text() == "header\nsecond row\nthird row\n"


@both_makefiles
def test_failed_gate_keeps_scores_and_pending_text(makefile):
    write_input("a", "new york")
    run_nightly_job(makefile)
    write_input("b", "san jose")
    Path("failing").touch()
    for _ in range(2):
        assert "Error 3" in run_make(makefile).stderr
        assert Path("work/scores.tsv").read_text() == "the scores\n"
        assert Path("vectors.bin").read_text() == "new york\n"
        assert Path("phrases.tsv").read_text() == "first second\nnew york\n"
    os.remove("failing")
    write_input("c", "hong kong")
    assert run_nightly_job(makefile) == ["hong kong", "new york", "san jose"]


@both_makefiles
def test_published_phrases_persist_and_deleted_outputs_are_restored(makefile):
    write_input("a", "new york")
    run_nightly_job(makefile)
    write_input("a", "san jose")
    expected = run_nightly_job(makefile)
    for deleted_path in ("vectors.bin", "phrases.tsv"):
        os.remove(deleted_path)
        assert run_nightly_job(makefile) == expected
        assert Path("phrases.tsv").read_text() == "first second\nsan jose\nnew york\n"


@both_makefiles
def test_concurrent_run_exits_75(makefile):
    write_input("a", "one")
    os.mkdir("work")
    with open("work/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Error 75" in run_make(makefile).stderr
    assert not Path("commands").exists()


@both_makefiles
def test_run_recovers_from_sigkill_after_any_step(makefile):
    os.rename("bin/w2v-stub", "bin/unwrapped-stub")
    programs = {name: shutil.which(name) for name in ("mv", "cp", "rm", "touch", "sync")}
    for name, program in (programs | {"w2v-stub": "unwrapped-stub"}).items():
        countdown = "read count < steps; echo $((count - 1)) > steps; [ $count != 1 ] || kill -9 0"
        write_script(name, f'#!/bin/sh\n{program} "$@" || exit\n{countdown}\n')
    lines = []
    for step_count in count(1):
        lines.append(f"day {step_count:03}")
        write_input(lines[-1], lines[-1])
        Path("steps").write_text(f"{step_count}\n")
        status = run_make(makefile).returncode
        with open("work/lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # wait for every process of the killed run to exit
        Path("steps").write_text("0\n")
        assert run_nightly_job(makefile) == lines
        assert sorted(Path("phrases.tsv").read_text().splitlines()) == [*lines, "first second"]
        if status != -signal.SIGKILL:
            break
    assert (status, step_count > 12) == (0, True)


@both_makefiles
@pytest.mark.parametrize(("tolerance", "expected"), [("", []), ("0", ["--tolerance", "0"])])
def test_tolerance_is_passed_only_if_set(makefile, tolerance, expected):
    variables = ["TESTS=--held-out lines", *([f"TOLERANCE={tolerance}"] if tolerance else [])]
    for name in "ab":
        write_input(name, name)
        run_nightly_job(makefile, *variables)
    arguments = Path("eval-arguments").read_text().split()
    assert arguments[4:] == ["--baseline", "vectors.bin", *expected]


@both_makefiles
@pytest.mark.parametrize("tests", ["--held-out a --predict", "--next-item a", "--next-item=a"])
def test_prediction_gates_compare_with_last_published_checkpoint(makefile, tests):
    write_input("a", "one")
    run_nightly_job(makefile, f"TESTS={tests}")
    Path("failing").touch()
    for name in ("two", "three"):
        write_input(name, name)
        assert "Error 3" in run_make(makefile, f"TESTS={tests}").stderr
        _, candidate, *_, baseline = Path("eval-arguments").read_text().split()
        assert {Path(candidate).suffix, Path(baseline).suffix} <= {".ck", ".checkpoint"}
        assert name in Path(candidate).read_text().split()
        assert Path(baseline).read_text() == "one\n"


@both_makefiles
def test_missing_live_checkpoint_skips_baseline_once(makefile):
    Path("vectors.bin").write_text("old\n")
    write_input("a", "one")
    result = run_make(makefile, "TESTS=--next-item a")
    assert (result.returncode, "has no checkpoint" in result.stderr) == (0, True)
    assert "--baseline" not in Path("eval-arguments").read_text()
    write_input("b", "two")
    assert run_nightly_job(makefile, "TESTS=--next-item a") == ["one", "two"]
    assert "--baseline" in Path("eval-arguments").read_text()


@both_makefiles
def test_real_training_gates_on_prediction(makefile):
    Path("held-out.txt").write_text(generate_cluster_lines(8, 10, 6, 6000, seed=9))
    variables = ["TESTS=--held-out held-out.txt --predict", "TOLERANCE=0.1"]
    for seed in (0, 1):
        Path(f"text/{seed}").write_text(generate_cluster_lines(8, 10, 6, 12_000, seed))
        result = run_make(makefile, *variables, use_stub=False)
        assert (result.returncode, result.stderr) == (0, "")
    assert "baseline: held-out.txt\thit_rate" in Path("work/scores.tsv").read_text()
    live_bytes = Path("vectors.bin").read_bytes()
    replace_text_with_permuted_clusters()
    assert "misses --tolerance" in run_make(makefile, *variables, use_stub=False).stderr
    assert Path("vectors.bin").read_bytes() == live_bytes


@both_makefiles
def test_minimum_overlap_is_relative_to_second_seed(makefile):
    variables = ["TESTS=", "MIN_OVERLAP_RATIO=0.8"]
    for seed in (0, 1):
        Path(f"text/{seed}").write_text(generate_cluster_lines(8, 10, 6, 12_000, seed))
        result = run_make(makefile, *variables, use_stub=False)
        assert (result.returncode, result.stderr) == (0, "")
    live_bytes = Path("vectors.bin").read_bytes()
    replace_text_with_permuted_clusters()
    stderr = run_make(makefile, *variables, use_stub=False).stderr
    minimum = float(re.search(r"misses --min-overlap (\S+)", stderr)[1])
    control = Path("work/control.tsv").read_text().split("neighbour_overlap\t")[1].split()[0]
    assert float(control) < 1
    assert minimum == pytest.approx(0.8 * float(control), abs=1e-4)
    assert Path("vectors.bin").read_bytes() == live_bytes


def replace_text_with_permuted_clusters():
    for path in Path("text").iterdir():
        path.unlink()
    lines = generate_cluster_lines(8, 10, 6, 120_000, seed=3)
    Path("text/permuted").write_text(re.sub(r"(\d)_([0-7])", r"\2_\1", lines))


def write_analogy_corpus(path, seed):
    """Write lines in which word `a3` co-occurs with the words of kind a and of topic 3."""
    rng = np.random.default_rng(seed)
    lines = (
        f"{kind}{topic}, {kind}kind{rng.integers(3)} Topic{topic}x{rng.integers(3)}.\n"
        for kind, topic in zip(rng.choice([*"abc"], 9000), rng.integers(9, size=9000), strict=True)
    )
    Path(path).write_text("".join(lines) + f"Day{seed} Name{seed}\n" * 20)


def get_unit_vectors(vectors, words):
    matrix = vectors[words].astype(np.float64)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


@both_makefiles
def test_real_training_publishes_gated_and_aligned_vectors(makefile):
    questions = "".join(f"a0 b0 a{n} b{n}\n" for n in range(1, 9))
    Path("questions.txt").write_text(questions)
    write_analogy_corpus("text/day.txt", seed=1)
    first_run = run_make(makefile, use_stub=False)
    assert (first_run.returncode, first_run.stdout, first_run.stderr) == (0, "", "")
    shutil.copy("vectors.bin", "old.bin")

    # The new vectors are as accurate as before, but the live ones cover more questions.
    write_analogy_corpus("text/day.txt", seed=2)
    old = w2vcli.load("old.bin")
    rows = [*zip(old.words, old.matrix, strict=True), ("extra", old["a1"] + 1e-3)]
    Path("vectors.bin").write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in rows))
    live_bytes = Path("vectors.bin").read_bytes()
    Path("questions.txt").write_text(questions + "a0 b0 extra b1\n" * 4)
    assert "misses --tolerance" in run_make(makefile, "TOLERANCE=0.02", use_stub=False).stderr
    assert Path("vectors.bin").read_bytes() == live_bytes
    assert "baseline: all analogies" in Path("work/scores.tsv").read_text()

    shutil.copy("old.bin", "vectors.bin")
    assert run_make(makefile, use_stub=False).returncode == 0
    new = w2vcli.load("vectors.bin")
    assert "day2_name2" in new

    # Whatever training produced, the published vectors are its Procrustes rotation onto the old.
    trained_path = {"Makefile": "work/trained.bin", "update.mk": "state/2/model.ck"}[makefile]
    trained = w2vcli.load(trained_path)
    shared_words = [word for word in trained if word in old and word != "</s>"]
    trained_units, old_units = (get_unit_vectors(v, shared_words) for v in (trained, old))
    rotation, _ = orthogonal_procrustes(trained_units, old_units)
    assert new.words == trained.words
    np.testing.assert_allclose(new.matrix, trained.matrix @ rotation, rtol=0, atol=1e-4)
    expected_cosine = np.vecdot(trained_units @ rotation, old_units).mean()
    reported = Path("work/drift.tsv").read_text().split("\nmean_cosine\t")[1].split()[0]
    assert float(reported) == pytest.approx(expected_cosine, abs=1e-4)

    phrases = [line.split()[:2] for line in Path("phrases.tsv").read_text().splitlines()]
    assert phrases == [["first", "second"], ["day2", "name2"], ["day1", "name1"]]
