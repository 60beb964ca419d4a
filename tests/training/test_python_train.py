"""`w2vcli.train` gives the same results as `w2v train`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import get_error_message, run_cli
from threadpoolctl import threadpool_info

import w2vcli
from w2vcli import TrainSettings, W2VError


def test_outputs_and_report_match_the_command(corpus):
    Path("vocab.txt").write_text("w0 90\nw4 80\nw8 70\n")
    names = ["output", "save_vocab", "save_context", "report"]
    flags = [word for name in names for word in ("--" + name.replace("_", "-"), f"cli.{name}")]
    run_cli(
        "train", corpus, *flags, "-read-vocab", "vocab.txt", "-size", 8, "-cbow", 0, "-threads", 1
    )
    files = {name: Path(f"py.{name}") for name in names}
    vectors = w2vcli.train(
        corpus,
        TrainSettings(size=np.int64(8)),
        cbow=False,
        read_vocab="vocab.txt",
        threads=1,
        **files,
    )
    for name in names[:3]:
        assert files[name].read_bytes() == Path(f"cli.{name}").read_bytes()
    assert vectors.report == json.loads(files["report"].read_text())
    expected = json.loads(Path("cli.report").read_text())
    assert all(vectors.report[key] == expected[key] for key in ("settings", "counts", "loss"))


@pytest.mark.parametrize(
    ("options", "expected_prefix"),
    [
        ({"engine": "Exact"}, "engine 'Exact' is unknown"),
        ({"epochs": 0}, "epochs 0 is out of range"),
        ({"min_count": "5"}, "min_count '5' is not a whole number"),
        ({"size": 8.5}, "size 8.5 is not a whole number"),
        ({"cbow": "no"}, "cbow 'no' is neither"),
        ({"alpha": "0.1"}, "alpha '0.1' is out of range"),
        ({"threads": 0}, "threads 0 is out of range"),
        ({"memory": "1G"}, "memory '1G' is not a number"),
        ({"vector_size": 8}, "train has no parameter vector_size"),
        ({"settings": {"size": 8}}, "settings="),
        ({"progress": print}, "progress="),
        ({"checkpoint": 3}, "checkpoint=3 is not a path"),
        ({"resume": True}, "resume needs checkpoint"),
        ({"add_context": True, "negative": 0, "hs": True}, "add_context needs negative"),
        ({"min_count": 10**9}, "corpus.txt: no word reaches min_count 1000000000"),
        ({"tmp_dir": "--missing"}, "--missing: cannot make a temporary file"),
    ],
)
def test_a_bad_argument_is_named_as_a_parameter(corpus, options, expected_prefix):
    with pytest.raises(W2VError) as raised:
        w2vcli.train("corpus.txt", **options)
    assert str(raised.value).startswith(expected_prefix)
    assert " --" not in str(raised.value)


def test_settings_name_parameters_in_python_and_flags_in_the_command(corpus):
    with pytest.raises(W2VError, match=r"^ns_exponent 99 is out of range"):
        TrainSettings(ns_exponent=99)
    assert "--iter 0 is out" in get_error_message("train", corpus, "-o", "v", "-iter", 0, status=2)


@pytest.mark.parametrize("stage", ["reading", "training"])
def test_an_error_in_a_callback_propagates_unchanged(corpus, stage):
    failure, calls = OSError(28, "the log is full"), []

    class FailingProgress(w2vcli.Progress):
        def start(self, stage, total, unit):
            calls.append(stage)

        def advance_to(self, done):
            if calls[-1] == stage:
                raise failure

        def finish(self):
            calls.append("finish")

    with pytest.raises(OSError, match="the log is full") as raised:
        w2vcli.train(corpus, progress=FailingProgress(), output="v.bin")
    assert raised.value is failure
    assert calls[-2:] == [stage, "finish"]
    assert os.listdir() == ["corpus.txt"]


def test_progress_is_finished_and_blas_runs_on_one_thread(corpus):
    calls = []

    class RecordingProgress(w2vcli.Progress):
        def start(self, stage, total, unit):
            pools = threadpool_info()
            calls.append({pool["num_threads"] for pool in pools if pool["user_api"] == "blas"})

        def finish(self):
            calls.append("finish")

    w2vcli.train(corpus, size=4, progress=RecordingProgress())
    assert calls.pop() == "finish"
    assert all(threads <= {1} for threads in calls)
