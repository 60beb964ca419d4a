"""`recommend`, `Recommender` and `eval --next-item`, against a dense NumPy version."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from event_log import EventLogGenerator
from support import get_error_message, run_cli, run_in_process

import w2vcli
from w2vcli import W2VError, W2VWarning
from w2vcli.errors import GateError
from w2vcli.files.stored_files import find_stored_file
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.vectors import histories, recommender


def keep_largest(matrix, count=100):
    kept = np.zeros(matrix.shape, bool)
    np.put_along_axis(kept, np.argsort(-matrix, kind="stable")[:, :count], True, axis=1)
    return kept


class DenseRecommender:
    def __init__(self, path, counted_lines, decay=0.7, allow_seen=False, within=None):
        vectors = read_vectors(find_stored_file(str(path), None))
        words = [word.decode() for word in vectors.words]
        self.items = words + sorted({item for line in counted_lines for item in line} - {*words})
        self.index = {item: i for i, item in enumerate(self.items) if item != "</s>"}
        self.decay, self.allow_seen = decay, allow_seen
        item_count, row_count = len(self.items), len(words)
        self.is_allowed = np.isin(self.items, list(self.index if within is None else within))

        counts, self.frequencies = np.zeros((item_count, item_count)), np.zeros(item_count)
        for line in counted_lines:
            ids = np.array([self.index[item] for item in line], int)
            np.add.at(self.frequencies, ids, 1)
            for distance in range(1, 6):  # in units of 1/240, so that ties are exact
                np.add.at(counts, (ids[:-distance], ids[distance:]), 240 / distance)
                np.add.at(counts, (ids[distance:], ids[:-distance]), 60 / distance)
        counts *= self.is_allowed
        if not allow_seen:
            np.fill_diagonal(counts, 0)
        self.counts = counts * keep_largest(counts) / (counts.sum(axis=1) + 20 * 240)[:, None]

        matrix = vectors.matrix.astype(float)
        if vectors.predictor:
            self.frequencies[:row_count] += vectors.counts
            bias = 0.75 * np.log(np.maximum(vectors.counts, 1))
            logits = (matrix @ vectors.predictor.output_weights.T + bias) / 2.5
        else:
            units = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
            logits = units @ units.T / 0.2
        odds = np.exp(logits) * self.is_allowed[:row_count] * (1 - np.eye(row_count))
        odds *= keep_largest(odds)
        self.model = np.zeros_like(counts)
        self.model[:row_count, :row_count] = 0.7 * odds / odds.sum(axis=1, keepdims=True)

    def recommend_items(self, history, k, table=None):
        table = self.counts + self.model if table is None else table
        ids = [self.index[item] for item in history if item in self.index]
        scores = np.zeros(len(self.items))
        for age, item in enumerate(ids[::-1][:20]):
            scores += self.decay**age * table[item]
        order = np.lexsort([-self.frequencies * (scores == 0), -scores.round(9)])
        excluded = () if self.allow_seen else set(ids)
        ranked = [i for i in order if self.is_allowed[i] and i not in excluded]
        return [(self.items[i], scores[i]) for i in ranked[:k]]


def write_lines(name, lines):
    Path(name).write_text("".join(" ".join(line) + "\n" for line in lines))


def read_results(name, keys):
    header, *rows = (line.split("\t") for line in Path(name).read_text().splitlines())
    assert header == ["key", "rank", "item", "score"]
    results = {str(key): [] for key in keys}
    for key, rank, item, score in rows:
        results[key].append((item, float(score)))
        assert int(rank) == len(results[key])
    return list(results.values())


def assert_equal_rankings(actual, expected):
    for actual_items, expected_items in zip(actual, expected, strict=True):
        scores = [score for _, score in expected_items]
        assert [score for _, score in actual_items] == pytest.approx(scores, abs=2e-6)
        for (item, _), (expected_item, score) in zip(actual_items, expected_items, strict=True):
            # float32 may swap two items whose scores nearly tie
            assert item == expected_item or (
                score > 0 and abs(dict(expected_items).get(item, scores[-1]) - score) < 1e-6
            )


@pytest.fixture(scope="module")
def lines():
    sessions = EventLogGenerator(300, 10, 1500).generate_sessions()
    long_line = [item for session in sessions[:12] for item in session]
    return [*sessions, long_line, [sessions[0][0], "rare"], [*sessions[1], "rare", "rarer"]]


@pytest.fixture(scope="module")
def models(lines, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    files = {"checkpoint": directory / "items.ck", "output": directory / "items.bin"}
    w2vcli.train(lines, cbow=False, size=16, epochs=10, sample=0, threads=1, **files)
    return files


@pytest.mark.parametrize(
    ("model", "k", "options"),
    [
        ("checkpoint", 10, {}),
        ("output", 10, {}),
        ("checkpoint", 1, {"decay": 1}),
        ("checkpoint", 250, {"decay": 0}),
        ("checkpoint", 10**6, {"allow_seen": True}),
        ("output", 10, {"within": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*most popular items")  # with decay 0, after a rare item
def test_command_and_python_match_numpy(monkeypatch, models, lines, model, k, options):
    monkeypatch.setattr(histories, "_SLICE_TOKENS", 37)
    monkeypatch.setattr(recommender, "_MAX_BATCH_LINES", 3)
    flags = [f"--decay={options['decay']}"] if "decay" in options else []
    flags += ["--allow-seen"] * ("allow_seen" in options)
    if "within" in options:
        options = {"within": ["rare", *sorted({line[0] for line in lines})[::20]]}
        write_lines("stock.txt", zip(options["within"]))
        flags += ["--within", "stock.txt"]
    queries = [*lines[-60:], ["rarer"], [lines[3][0], "unknown", "</s>", lines[4][0]]]
    write_lines("counts.txt", lines)
    write_lines("queries.txt", queries)
    oracle = DenseRecommender(models[model], lines, **options)
    expected = [oracle.recommend_items(query, k) for query in queries]

    flags += ["--counts", "counts.txt", "-k", k, "--threads", 3, "-o", "top.tsv"]
    run_in_process("recommend", models[model], "queries.txt", *flags)
    assert_equal_rankings(read_results("top.tsv", range(1, len(queries) + 1)), expected)
    ranker = w2vcli.Recommender(w2vcli.load(models[model], threads=1), counts=lines, **options)
    assert_equal_rankings(ranker.recommend_items(queries[:9], k), expected[:9])
    assert_equal_rankings(ranker.recommend_items(queries, k), expected)


def test_piped_histories_are_counted_by_default_and_labeled_with_keys(models, lines):
    keys = [f"user {index}" for index in range(len(lines))]
    Path("keys.txt").write_text("\r\n".join(keys), encoding="utf-8-sig")
    text = "\r\n".join(map(" ".join, lines)).encode()
    run_cli("recommend", models["checkpoint"], "-", "--keys", "keys.txt", "-o", "t.tsv", input=text)
    oracle = DenseRecommender(models["checkpoint"], lines)
    expected = [oracle.recommend_items(line, 10) for line in lines]
    assert_equal_rankings(read_results("t.tsv", keys), expected)
    ranker = w2vcli.Recommender(w2vcli.load(models["checkpoint"]))
    assert_equal_rankings(ranker.recommend_items(iter(lines)), expected)


def test_histories_without_a_known_item_get_popular_items_and_one_warning(models, lines):
    vectors = w2vcli.load(models["checkpoint"])
    with pytest.warns(W2VWarning, match="2 of 3 line") as caught:
        results = w2vcli.Recommender(vectors, lines).recommend_items([[], lines[0], ["new"]], 3)
    assert len(caught) == 1
    assert results[0] == results[2] == [(item, 0) for item in vectors.words[1:4]]


def test_an_item_without_a_vector_is_recommended_through_its_counts(models, lines):
    vectors = w2vcli.load(models["checkpoint"])
    assert "rarer" not in vectors
    (results,) = w2vcli.Recommender(vectors, lines).recommend_items([["rare"]], 1)
    assert results[0][0] == "rarer"


def test_a_key_in_csv_is_not_a_formula(models, lines):
    write_lines("queries.txt", lines[:1])
    Path("keys.txt").write_text("=1+1,2\n")
    run_in_process("recommend", models["output"], "queries.txt", "--keys=keys.txt", "-o", "t.csv")
    rows = list(csv.DictReader(Path("t.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["key"] for row in rows] == ["'=1+1,2"] * 10


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("a\n", "has 1 line(s), but there are more histories"),
        ("user\na\nb\n", "has more lines than the 2 histories"),
        ("a\nb\tc\n", "line 2 has a tab"),
    ],
)
def test_keys_that_do_not_match_the_lines_are_an_error(models, lines, keys, expected):
    write_lines("queries.txt", lines[:2])
    Path("keys.txt").write_text(keys)
    flags = ["--keys", "keys.txt", "-o", "top.tsv"]
    assert expected in get_error_message("recommend", models["output"], "queries.txt", *flags)
    assert not Path("top.tsv").exists()


@pytest.mark.parametrize("decay", [-0.1, 1.5, float("nan"), "0.5"])
def test_an_invalid_decay_is_an_error(models, decay):
    with pytest.raises(W2VError, match=r"^decay "):
        w2vcli.Recommender(w2vcli.load(models["output"]), decay=decay)


def evaluate_next_item(model, *flags):
    run_in_process("eval", model, "--next-item", "test.txt", *flags, "--json", "-o", "scores.json")
    return json.loads(Path("scores.json").read_text())["next_item"]


@pytest.mark.filterwarnings("ignore:.*most popular items")
@pytest.mark.parametrize("flags", [[], ["--counts", "counts.txt", "--allow-seen", "--decay", 0.5]])
def test_eval_matches_numpy_and_recommend(models, lines, flags):
    tested = [*lines[-300:], [*lines[0], "unknown"], ["new", lines[0][0]]]
    prefixes, model = [line[:-1] for line in tested], models["checkpoint"]
    write_lines("test.txt", [*tested, [], ["single"]])
    write_lines("prefixes.txt", prefixes)
    write_lines("counts.txt", lines[:500])
    oracle = DenseRecommender(model, *((lines[:500], 0.5, True) if flags else (prefixes,)))

    def find_ranks(results):
        ranks = [{item: rank for rank, (item, _) in enumerate(items, 1)} for items in results]
        return np.array([r.get(line[-1], np.inf) for r, line in zip(ranks, tested, strict=True)])

    def rank_with(table):
        return [oracle.recommend_items(prefix, 7, table) for prefix in prefixes]

    results = rank_with(None)
    ranks = find_ranks(results)
    expected = {
        "hit_rate": np.mean(ranks <= 7),
        "ndcg": np.mean(1 / np.log2(ranks + 1)),
        "mrr": np.mean(1 / ranks),
        "popular_hit_rate": np.mean(find_ranks(rank_with(0 * oracle.model)) <= 7),
        "counts_hit_rate": np.mean(find_ranks(rank_with(oracle.counts)) <= 7),
        "vectors_hit_rate": np.mean(find_ranks(rank_with(oracle.model)) <= 7),
        "answered": sum(
            items[0][1] > 0 and line[-1] in oracle.index
            for items, line in zip(results, tested, strict=True)
        ),
        "total": len(tested),
    }
    actual = evaluate_next_item(model, "-k", 7, *flags)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    run_in_process("recommend", model, "prefixes.txt", "-k", 7, *flags, "-o", "top.tsv")
    served = read_results("top.tsv", range(1, len(tested) + 1))
    assert find_ranks(served).tolist() == ranks.tolist()


def test_gates_apply_to_next_items(models, lines):
    write_lines("test.txt", lines)
    vectors = w2vcli.load(models["output"])
    matrix = np.random.default_rng(0).permutation(vectors.matrix)
    w2vcli.Vectors.from_arrays(vectors.words, matrix).save("shuffled.bin")
    baseline = ["--baseline", models["output"]]
    score = evaluate_next_item(models["output"], *baseline)
    with pytest.raises(GateError, match=r"vectors_hit_rate is .* a significant decrease"):
        evaluate_next_item("shuffled.bin", *baseline)
    with pytest.raises(GateError, match="misses --min-hit-rate"):
        evaluate_next_item(models["output"], "--min-hit-rate", score["hit_rate"] + 0.001)
    with pytest.raises(W2VError, match=r"too small .* vectors_hit_rate"):
        evaluate_next_item("shuffled.bin", "--baseline", "shuffled.bin")


def test_next_item_needs_a_line_with_two_items(models):
    write_lines("test.txt", [["1"], ["2"]])
    with pytest.raises(W2VError, match="no line has two items"):
        evaluate_next_item(models["output"])
