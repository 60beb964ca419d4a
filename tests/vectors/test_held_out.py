"""`eval --held-out`, against NumPy."""

import json
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import (
    generate_cluster_lines,
    generate_zipf_lines,
    get_error_message,
    run_cli,
    write_source,
)

from w2vcli.data.vector_set import Predictor, VectorSet
from w2vcli.errors import W2VError
from w2vcli.vectors import held_out
from w2vcli.vectors.lexicon import Lexicon


def score_text(vectors, text, k, *, predict=False, keep_case=False):
    pairs = held_out.count_pairs(write_source(text))
    lexicon = Lexicon(vectors, keep_case=keep_case)
    result = held_out.score_held_out(lexicon, pairs, k, predict=predict)
    return {**result.metrics, "answered": result.covered, "total": result.total}


def compute_expected(words, scores, text, k):
    """`scores[a, b]` is the score of row b for the query row a."""
    pairs = [(a, b) for line in text.splitlines() for a, b in pairwise(line.split()) if a != b]
    rows = {word: row for row, word in enumerate(words)}
    first_rows, second_rows = np.array(
        [(rows[a], rows[b]) for a, b in pairs if {a, b} <= rows.keys()]
    ).T
    np.fill_diagonal(scores, -np.inf)
    scores[:, rows["</s>"]] = -np.inf
    ranks = 1 + (scores[first_rows] > scores[first_rows, second_rows][:, None]).sum(axis=1)
    return {
        "hit_rate": np.sum(ranks <= k) / len(pairs),
        "mrr": np.sum((ranks <= k) / ranks) / len(pairs),
        "popular_hit_rate": np.sum(second_rows <= k) / len(pairs),
        "answered": len(first_rows),
        "total": len(pairs),
    }


@pytest.mark.parametrize("predict", [False, True])
@pytest.mark.parametrize("k", [1, 10, 1000])
def test_scores_match_numpy(monkeypatch, k, predict):
    monkeypatch.setattr(held_out, "_TOKEN_BATCH_SIZE", 100)
    monkeypatch.setattr(held_out, "_MAX_BATCH_VALUES", 2000)
    rng, text = np.random.default_rng(k), generate_zipf_lines(5000, type_count=120)
    words = ["</s>", *list(dict.fromkeys(text.split()))[:90]]
    matrix, output = rng.normal(size=(2, 91, 8)).astype(np.float32)
    counts = rng.integers(1, 1000, 91).astype(np.uint64)
    vectors = VectorSet([word.encode() for word in words], matrix, counts, Predictor(output, 0.5))
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    scores = matrix @ output.T + 0.5 * np.log(counts) if predict else unit @ unit.T
    assert score_text(vectors, text, k, predict=predict) == pytest.approx(
        compute_expected(words, scores, text, k)
    )


def test_clusters_are_first_words_in_any_vocabulary(monkeypatch):
    monkeypatch.setattr(held_out, "_MAX_BATCH_VALUES", 1)
    pairs = held_out.count_pairs(write_source("a b\nA b\na c\na x\nb a\nb a\nx a\n"))
    clusters = pairs.clusters[[pairs.words.index(word) for word in (b"a", b"b", b"x")]]
    rows = {b"a": [1, 0], b"b": [9, 1], b"c": [0, 1]}
    for words, hits in (([b"a", b"b", b"c"], [2, 2, 0]), ([b"c", b"a"], [1, 0, 0])):
        vectors = VectorSet(words, np.float32([rows[word] for word in words]))
        score = held_out.score_held_out(Lexicon(vectors), pairs, 1)
        assert (score.weights[clusters].tolist(), score.total) == ([4, 2, 1], 7)
        assert score.sums["hit_rate"][clusters].tolist() == hits


def test_chance_is_the_mean_score_over_all_assignments_of_lists():
    # The top 2 results are b c for a, a c for b, and b a for c.
    vectors = VectorSet([b"a", b"b", b"c", b"d"], np.float32([[1, 0], [9, 1], [1, 1], [-1, 0]]))
    pairs = held_out.count_pairs(write_source("a b\na b\nb c\nc d\n"))
    score = held_out.score_held_out(Lexicon(vectors), pairs, 2)
    assert score.chance == pytest.approx(
        {"hit_rate": (3 + 1 + 2) / 12, "mrr": (2.5 + 0.5 + 2) / 12}
    )


def test_exact_match_takes_precedence_over_case_folding():
    vectors = VectorSet([b"7a", b"7A", b"x", b"y"], np.float32([[1, 0], [0, 1], [9, 1], [1, 9]]))
    assert score_text(vectors, "7a x\n7A y\n", 1)["hit_rate"] == 1
    assert score_text(vectors, "7a X x\n", 1)["hit_rate"] == 1
    assert score_text(vectors, "7a X x\n", 1, keep_case=True)["answered"] == 0


def test_oov_query_uses_subwords():
    def get_oov_vector(word):
        return np.float32([0, word == b"skies"])

    vectors = VectorSet(
        [b"cat", b"sky"], np.float32([[1, 0], [0, 1]]), get_oov_vector=get_oov_vector
    )
    result = score_text(vectors, "skies sky\nsky skies\nx sky\nskies cat\n", 1)
    assert (result["hit_rate"], result["answered"], result["total"]) == (0.25, 2, 4)
    for uncovered_text in ("x sky\n", "sky x\n"):
        assert score_text(vectors, uncovered_text, 1)["answered"] == 0


@pytest.mark.parametrize("text", ["", "a\nb\n", "a a a\n", "a,b,c\n"])
def test_text_with_no_pair_is_rejected(text):
    with pytest.raises(W2VError, match="no line has two different words"):
        score_text(VectorSet([b"a", b"b"], np.eye(2, dtype=np.float32)), text, 1)


def test_repeated_text_costs_no_more_memory_and_no_more_searches(monkeypatch):
    queries, original = [], held_out.find_nearest

    def record_queries(*args, **kwargs):
        queries.extend(args[1])
        return original(*args, **kwargs)

    monkeypatch.setattr(held_out, "find_nearest", record_queries)
    vectors, peaks = VectorSet([b"a", b"b", b"c"], np.eye(3, dtype=np.float32)), []
    for line_count in (10**6, 4 * 10**6):
        sources = write_source("a b c\n" * line_count)
        tracemalloc.start()
        pairs = held_out.count_pairs(sources)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert held_out.score_held_out(Lexicon(vectors), pairs, 1).total == 2 * line_count
    assert len(queries) == 2


def test_piped_text_scores_both_model_and_baseline():
    Path("train").write_text(generate_cluster_lines(8, 10, 6, 12_000))
    text = generate_cluster_lines(8, 10, 6, 600, seed=1).encode()
    run_cli("train", "train", "-o", "v.bin", "-cbow", 0, "-size", 16, "-sample", 0, "-threads", 1)
    flags = ["eval", "v.bin", "--held-out", "-", "-k", 9]
    report = json.loads(run_cli(*flags, "--baseline", "v.bin", "--json", input=text).stdout)
    assert report["held_out"] == report["baseline"]["held_out"]
    assert report["held_out"]["hit_rate"] > 0.95 > 0.3 > report["held_out"]["popular_hit_rate"]
    assert "v.bin: ranking by prediction" in get_error_message(*flags, "--predict", input=text)
