"""Every supported combination of a run's start, threads, storage, subwords and objective."""

from itertools import product

import numpy as np
import pytest
from support import generate_cluster_lines

import w2vcli
from w2vcli._native.fast import list_instruction_sets
from w2vcli.training import plan

SENTENCES = [line.split() for line in generate_cluster_lines(6, 10, 10, 12_000).splitlines()]
THREAD_OPTIONS = {"none": {"threads": 1}, "hogwild": {"threads": 2}}
THREAD_OPTIONS["synchronous"] = {"threads": 2, "deterministic": True}


class InterruptingProgress(w2vcli.Progress):
    def note(self, message):
        if message.startswith("epoch 2 of"):
            raise InterruptedError


def compute_purity(vectors):
    pairs = zip(vectors.words[1:], vectors.similar_to_each(vectors.words[1:], k=9), strict=True)
    return np.mean([word[0] == other[0] for word, neighbors in pairs for other, _ in neighbors])


@pytest.mark.parametrize(("is_warm", "is_resumed"), list(product([False, True], repeat=2)))
@pytest.mark.parametrize("thread_sync", THREAD_OPTIONS)
@pytest.mark.parametrize("kind", ["float32", "float16", "subwords", "hs"])
def test_each_plan_is_reported_and_learns(monkeypatch, is_warm, is_resumed, thread_sync, kind):
    monkeypatch.setattr(plan, "MIN_WORDS_PER_THREAD", 1)
    if kind in ("float16", "subwords"):  # subwords must stay in float32 at any model size
        monkeypatch.setattr(plan, "MIN_FLOAT16_BYTES", {"skip-gram": 0})
    options = {"size": 16, "cbow": False, "sample": 0, "epochs": 3} | THREAD_OPTIONS[thread_sync]
    options |= {"subwords": {"subwords": True, "bucket": 999}, "hs": {"hs": True}}.get(kind, {})
    if is_warm:
        w2vcli.train(SENTENCES[:300], **options, checkpoint="old.ck")
        options["init_from"] = "old.ck"
    if is_resumed:
        with pytest.raises(InterruptedError):
            w2vcli.train(SENTENCES, **options, checkpoint="run.ck", progress=InterruptingProgress())
    vectors = w2vcli.train(SENTENCES, **options, checkpoint="run.ck", resume=True)
    has_float16 = vectors.report["instruction_set"] in list_instruction_sets(use_float16=True)
    assert vectors.report["plan"] == {
        "start": "resumed" if is_resumed else "warm" if is_warm else "fresh",
        "warmup_epoch": is_warm and kind == "hs",
        "engine": "fast",
        "thread_sync": thread_sync,
        "storage": "float16" if kind == "float16" and has_float16 and not is_warm else "float32",
    }
    assert compute_purity(vectors) > 0.95
    if is_resumed and thread_sync != "hogwild":
        uninterrupted = w2vcli.train(SENTENCES, **options, checkpoint="other.ck")
        np.testing.assert_array_equal(vectors.matrix, uninterrupted.matrix)


@pytest.mark.parametrize("thread_sync", ["none", "hogwild"])
def test_each_exact_engine_plan_is_reported_and_learns(monkeypatch, thread_sync):
    monkeypatch.setattr(plan, "MIN_FLOAT16_BYTES", {"skip-gram": 0})
    options = {"size": 16, "cbow": False, "sample": 0, "epochs": 3} | THREAD_OPTIONS[thread_sync]
    vectors = w2vcli.train(SENTENCES, **options, engine="exact")
    assert vectors.report["plan"] == {
        "start": "fresh",
        "warmup_epoch": False,
        "engine": "exact",
        "thread_sync": thread_sync,
        "storage": "float32",
    }
    assert compute_purity(vectors) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": True}, "resume needs checkpoint"),
        ({"classes": 2}, "classes needs output"),
        ({"freeze": True}, "freeze needs init_from"),
        ({"minn": 2}, "minn needs subwords"),
        ({"add_context": True, "hs": True, "negative": 0}, "needs negative sampling"),
        ({"add_context": True, "subwords": True}, "does not go with subwords"),
        ({"engine": "exact", "subwords": True}, "needs the fast engine"),
        ({"engine": "exact", "checkpoint": "run.ck"}, "needs the fast engine"),
        ({"engine": "exact", "deterministic": True, "threads": 2}, "needs the fast engine"),
    ],
)
def test_unsupported_combinations_fail_before_the_corpus_is_read(options, message):
    lines = iter(SENTENCES)
    with pytest.raises(w2vcli.W2VError, match=message):
        w2vcli.train(lines, **options)
    assert len(list(lines)) == len(SENTENCES) - 1  # one is read to detect the corpus type


def test_skipped_checkpoint_is_logged():
    notes = []
    progress = type("Notes", (w2vcli.Progress,), {"note": lambda _, text: notes.append(text)})()
    with pytest.raises(w2vcli.W2VError, match="learned nothing"):
        w2vcli.train(SENTENCES, alpha=1e-12, checkpoint="run.ck", progress=progress)
    assert any(note.startswith("not saving a checkpoint, since training") for note in notes)
