"""Saving checkpoints and resuming from them."""

import gzip
import hashlib
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support import (
    ROOT,
    build_signal_command,
    generate_zipf_lines,
    get_error_message,
    list_files,
    run_cli,
    start_cli,
    wait_until,
)

import w2vcli
from w2vcli.errors import W2VError
from w2vcli.formats.checkpoint import parse_checkpoint

CHECKPOINT_FLAGS = ["--checkpoint", "run.ck", "--resume"]
TRAIN_ARGS = ["train", "corpus.txt", "-o", "v.bin", "-size", "8", *CHECKPOINT_FLAGS]


def load_checkpoint(path="run.ck"):
    return parse_checkpoint(path, iter([Path(path).read_bytes()]))


def test_run_killed_twenty_times_matches_uninterrupted_run():
    Path("corpus.txt").write_text(generate_zipf_lines(200_000, type_count=3000) * 7)
    flags = ["train", "corpus.txt", "-threads", "3", "-size", "16", "-cbow", "0", "--deterministic"]
    run_cli(*flags, "-o", "uninterrupted.bin", "--report", "uninterrupted.json")
    report = json.loads(Path("uninterrupted.json").read_text())
    flags += ["-o", "v.bin", *CHECKPOINT_FLAGS, "--checkpoint-every", "0", "--report", "r.json"]
    saved_blocks = set()
    for kill_number in range(1, 21):
        # Half of the kills interrupt a save, just before the staged file is renamed.
        program = build_signal_command(
            signal.SIGKILL, kill_number / 20, "progress" if kill_number % 2 else "os.rename"
        )
        result = run_cli(*flags, "-v", program=program, status=-signal.SIGKILL)
        assert b"training with 3" in result.stderr
        if os.path.exists("run.ck"):
            saved_blocks.add(load_checkpoint().state.block)
        if os.path.exists("v.bin"):
            assert Path("v.bin").read_bytes() == Path("uninterrupted.bin").read_bytes()
    assert max(saved_blocks) > 0, "expected at least one checkpoint within an epoch"
    run_cli(*flags)
    assert Path("v.bin").read_bytes() == Path("uninterrupted.bin").read_bytes()
    resumed_report = json.loads(Path("r.json").read_text())
    assert resumed_report["counts"] == report["counts"]
    assert resumed_report["loss"] == pytest.approx(report["loss"])
    assert not [name for name in list_files() if name.startswith(".")]


@pytest.mark.parametrize("threads", [1, 2])
def test_sigterm_saves_within_an_epoch(threads):
    Path("corpus.txt").write_text(generate_zipf_lines(100_000) * 30)
    flags = ["train", "corpus.txt", "-o", "v.bin", *CHECKPOINT_FLAGS]
    flags += ["-iter", "1", "-threads", str(threads)]
    flags += ["-cbow", "0", "-negative", "40", "-size", "16", "-sample", "0", "-v"]
    run_cli(*flags, program=build_signal_command(signal.SIGTERM), status=-signal.SIGTERM)
    assert list_files() == ["corpus.txt", "run.ck"]
    state = load_checkpoint().state
    assert not state.epochs
    assert state.block > 0
    assert b"resuming" in run_cli(*flags, "--report", "r.json").stderr
    assert json.loads(Path("r.json").read_text())["counts"]["words_trained"] == [3_000_000]


def test_finished_run_resumes_to_same_output_from_compressed_corpus(corpus):
    run_cli(*TRAIN_ARGS)
    expected = Path("v.bin").read_bytes()
    os.remove("v.bin")
    run_cli(*TRAIN_ARGS[:1], "-", *TRAIN_ARGS[2:], input=gzip.compress(corpus.read_bytes()))
    assert Path("v.bin").read_bytes() == expected
    assert list_files() == ["corpus.txt", "run.ck", "v.bin"]
    run_cli(*TRAIN_ARGS[:-1], "-window", "2")
    assert load_checkpoint().settings.window == 2, (
        "without --resume, the checkpoint must be overwritten"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-window 3 -iter 2", "--window 5, not 3 and --iter 5, not 2"),
        ("--seed 4", "--seed 0, not 4"),
        ("-cbow 0", "--cbow 1, not 0"),
        ("--max-vocab 9", "--max-vocab unset, not 9"),
        ("corpus.txt", "another corpus"),
        ("-read-vocab vocab.txt", "another vocabulary"),
        ("--init-from old.bin -alpha 0.05", "another --init-from"),
    ],
)
def test_checkpoint_of_another_run_is_rejected(corpus, flags, message):
    run_cli(*TRAIN_ARGS)
    shutil.copy("v.bin", "old.bin")
    Path("vocab.txt").write_text("w0 90\nw4 80\n")
    original_bytes = Path("run.ck").read_bytes()
    assert message in get_error_message(*TRAIN_ARGS, *flags.split())
    assert Path("run.ck").read_bytes() == original_bytes


def test_reordered_lines_change_corpus_fingerprint(corpus):
    run_cli(*TRAIN_ARGS)
    lines = corpus.read_text().splitlines(keepends=True)
    corpus.write_text("".join([*lines[:-9], *reversed(lines[-9:])]))
    assert "had another corpus;" in get_error_message(*TRAIN_ARGS)


def test_only_deterministic_run_requires_same_thread_count(corpus):
    flags = [*TRAIN_ARGS, "-iter", "120", "-window", "1", "-threads"]
    run_cli(*flags, "2")
    run_cli(*flags, "1")
    os.remove("run.ck")
    run_cli(*flags, "2", "--deterministic")
    assert "--threads 2, not 1" in get_error_message(*flags, "1", "--deterministic")


def test_truncation_and_bit_flips_are_detected():
    data = (ROOT / "tests/data/version-1.checkpoint").read_bytes()
    for offset in [*range(40), *range(40, len(data), 7)]:
        for corrupted in (
            data[:offset],
            data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :],
        ):
            with pytest.raises(W2VError, match=r"damaged|version"):
                parse_checkpoint("c", iter([corrupted]))
    with pytest.raises(W2VError, match="after its end"):
        parse_checkpoint("c", iter([data, b"\n"]))
    with pytest.raises(W2VError, match=r"version 4 .* upgrade"):
        parse_checkpoint("c", iter([data.replace(b"checkpoint 1", b"checkpoint 4")]))


def test_version_1_checkpoint_loads_and_resumes():
    """The file was saved in epoch 2 of 2. The test parses the documented layout independently."""
    shutil.copy(ROOT / "tests/data/version-1.checkpoint", "run.ck")
    data = Path("run.ck").read_bytes()
    assert hashlib.sha256(data[:-32]).digest() == data[-32:]
    _, header_line, body = data.split(b"\n", 2)
    header, model = json.loads(header_line), load_checkpoint().model
    words_end = 32 + header["word_bytes"]
    counts_end = words_end + 8 * header["vocabulary_rows"]
    assert body[32:words_end].split() == model.words == b"</s> a b d e c f".split()
    assert list(np.frombuffer(body[words_end:counts_end], "<u8")) == list(
        model.vocabulary.get_counts()
    )
    weights = np.frombuffer(body[counts_end:-32], "<f4").reshape(3, 7, 4)
    np.testing.assert_array_equal(weights, [matrix[:, :4] for matrix in model.matrices])
    assert (len(load_checkpoint().state.epochs), load_checkpoint().state.block) == (1, 1)

    Path("corpus.txt").write_text("a b c a b\nd e f d e\n" * 1000)
    settings = w2vcli.TrainSettings(size=4, epochs=2, hs=True, sample=0)
    vectors = w2vcli.train("corpus.txt", settings, checkpoint="run.ck", resume=True)
    np.testing.assert_array_equal(vectors.matrix, load_checkpoint().model.vectors)
    assert load_checkpoint().state.epochs[0]._asdict() == header["epochs"][0]
    assert [epoch.words for epoch in load_checkpoint().state.epochs] == [10_000, 10_000]


def test_second_run_on_locked_checkpoint_exits_75(corpus):
    with start_cli(*TRAIN_ARGS, "-iter", "1000000") as process:
        wait_until(lambda: os.path.exists("run.ck"))
        process.send_signal(signal.SIGSTOP)
        other_args = ["other.bin" if argument == "v.bin" else argument for argument in TRAIN_ARGS]
        assert "run.ck: another run" in get_error_message(*other_args, status=75)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--resume", "needs --checkpoint"),
        ("--checkpoint -", "regular file"),
        ("--checkpoint v.bin", "two outputs"),
        ("--checkpoint corpus.txt", "also an input"),
        ("--checkpoint c --checkpoint-every -1", "out of range"),
    ],
)
def test_invalid_checkpoint_flags_are_rejected(old_output, flags, message):
    assert message in get_error_message(
        "train", "corpus.txt", "-o", "v.bin", *flags.split(), status=2
    )


def test_diverged_model_is_not_saved(old_output):
    assert "diverged" in get_error_message(*TRAIN_ARGS, "-alpha", "1e30")


@pytest.mark.parametrize("version", [2, 3])
def test_stored_checkpoint_loads_all_arrays(version):
    """The file is a finished warm start. The test parses the documented layout independently."""
    path = ROOT / f"tests/data/version-{version}.checkpoint"
    _, header_line, body = path.read_bytes().split(b"\n", 2)
    arrays, offset = {}, 32
    for name, dtype, shape in json.loads(header_line)["arrays"]:
        arrays[name] = np.frombuffer(body, dtype, np.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    assert offset == len(body) - 32
    vectors = load_checkpoint(path).make_vector_set()
    words = arrays["words"].tobytes().split()
    assert vectors.words == [words[row] for row in arrays["order"]] == b"</s> a b d c z".split()
    assert vectors.counts.tolist() == [162, 161, 111, 60, 50, 50]
    np.testing.assert_array_equal(vectors.matrix, arrays["input"][arrays["order"]])
    np.testing.assert_array_equal(
        vectors.predictor.output_weights, arrays["output"][arrays["order"]]
    )
    for count in (2, 3):  # the checkpoint counts `rare` twice, and min_count is 5
        updated = w2vcli.train([["a", "b"]] * 50 + [["rare", "a"]] * count, init_from=path)
        assert ("rare" in updated) == (count == 3)
