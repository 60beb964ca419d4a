"""Compare the fast engine with the exact one on repetitive and skewed logs and graphs."""

import random
import sys
from pathlib import Path

import numpy as np
import pytest
from differential_benchmark import MODES, measure_case
from generated_cases import GRAPH_SETTINGS, generate_sessions, generate_walks, list_generated_cases
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import W2V_COMMAND, run_cli
from task_scores import score_hit_rate, score_purity

import w2vcli
from w2vcli._native.fast import list_instruction_sets
from w2vcli.training import plan

CASES = {case.name: case for case in list_generated_cases()}
CLICK_SETTINGS = {"cbow": False, "size": 32, "negative": 15, "epochs": 5, "threads": 1}
HELD_OUT_SESSIONS = list(generate_sessions(random.Random(1), 2000))


def get_max_norm(vectors):
    return np.linalg.norm(vectors.matrix, axis=1).max()


def train_exact(lines, **overrides):
    return w2vcli.train(lines, engine="exact", threads=1, **overrides)


def add_bot_lines(lines, bot_count):
    lines = [*lines, *([f"bot{bot}"] * 100 for bot in range(bot_count))]
    random.Random(0).shuffle(lines)
    return lines


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("replayed items", "skip-gram"),
        ("traces with loops", "skip-gram"),
        ("traces with loops", "cbow"),
        ("dominant tokens", "cbow"),
        ("dominant tokens", "cbow-hs"),
        ("k-mers", "skip-gram-hs"),
    ],
)
def test_fast_engine_matches_exact_engine_on_benchmark_case(name, mode):
    case, corpus = CASES[name], Path("corpus.txt")
    corpus.write_text("".join(" ".join(line) + "\n" for line in case.make_lines()))
    actual, exact = (
        measure_case(case, corpus, 1, engine=engine, threads=1, epochs=2, **MODES[mode])
        for engine in ("fast", "exact")
    )
    assert actual.is_as_good_as(exact), (actual, exact)


@settings(max_examples=12)
@given(
    mode=st.sampled_from(list(MODES)),
    period=st.integers(1, 4),
    length=st.sampled_from([20, 100, 900]),
    window=st.sampled_from([2, 5, 20]),
    negative=st.sampled_from([2, 15]),
    sample=st.sampled_from([0, 1e-3]),
)
@example(mode="skip-gram", period=1, length=80, window=10, negative=5, sample=0)
def test_periodic_lines_keep_norms_within_twice_the_exact_engines(
    mode, period, length, window, negative, sample
):
    rng = random.Random(length)
    lines = list(generate_sessions(rng, 3000))
    lines += [(line[:period] * length)[:length] for line in lines[: 6000 // length]]
    rng.shuffle(lines)
    overrides = {"size": 32, "window": window, "negative": negative, "sample": sample, "epochs": 2}
    overrides |= MODES[mode]
    actual = w2vcli.train(lines, threads=1, **overrides)
    # A short run leaves the exact engine's rows below the fast engine's initial norm.
    assert get_max_norm(actual) < 2 * max(get_max_norm(train_exact(lines, **overrides)), 1)


@pytest.fixture(scope="module")
def walks():
    """Walks on 25 communities and on 25 components of two nodes, and the exact engine's vectors."""
    rng = random.Random(0)
    edges = [[f"{n // 20}_{n % 20}", f"{n // 20}_{rng.randrange(20)}"] for n in [*range(500)] * 3]
    lines = generate_walks(rng, edges + [[f"left{n}", f"right{n}"] for n in range(25)], 5)
    return lines, train_exact(lines, cbow=False, **GRAPH_SETTINGS)


@pytest.mark.parametrize(
    "variant",
    [*list_instruction_sets(), "threads", "deterministic", "float16", "subwords", "alpha"],
)
def test_small_components_keep_bounded_norms_in_every_variant(monkeypatch, walks, variant):
    lines, exact = walks
    monkeypatch.setattr(plan, "MIN_WORDS_PER_THREAD", 50_000)
    if variant in list_instruction_sets():
        monkeypatch.setenv("W2V_SIMD", variant)
    if variant == "float16":
        monkeypatch.setitem(plan.MIN_FLOAT16_BYTES, "skip-gram", 0)
    overrides = {
        "threads": {"threads": 4},
        "deterministic": {"threads": 4, "deterministic": True},
        "subwords": {"subwords": True, "bucket": 10_000, "minn": 6},
        "alpha": {"alpha": 0.05},
    }.get(variant, {})
    actual = w2vcli.train(lines, cbow=False, **GRAPH_SETTINGS | {"threads": 1} | overrides)
    assert get_max_norm(actual) < 2 * get_max_norm(exact)
    assert score_purity(actual) > 0.97 * score_purity(exact)


def test_small_components_keep_bounded_norms_with_mpi(walks):
    lines, exact = walks
    Path("walks.txt").write_text("".join(" ".join(line) + "\n" for line in lines))
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2", *W2V_COMMAND]
    flags = "--mpi -o v.bin -cbow 0 -window 10 -size 128 -iter 1 -min-count 1 -sample 0"
    run_cli("train", "walks.txt", *flags.split(), program=mpiexec)
    assert get_max_norm(w2vcli.load("v.bin")) < 2 * get_max_norm(exact)
    assert score_purity(w2vcli.load("v.bin")) > 0.97 * score_purity(exact)


def test_bot_lines_preserve_hit_rate_in_fresh_run_and_warm_start():
    lines = list(generate_sessions(random.Random(0), 20_000))
    baseline_hit_rate = score_hit_rate(
        HELD_OUT_SESSIONS, w2vcli.train(lines, checkpoint="a.ck", **CLICK_SETTINGS)
    )
    with_bots = w2vcli.train(add_bot_lines(lines, 60), **CLICK_SETTINGS)
    new_lines = add_bot_lines(generate_sessions(random.Random(2), 2000), 8)
    updated = w2vcli.train(new_lines, init_from="a.ck", threads=1)
    assert (
        min(score_hit_rate(HELD_OUT_SESSIONS, vectors) for vectors in (with_bots, updated))
        > 0.95 * baseline_hit_rate
    )
