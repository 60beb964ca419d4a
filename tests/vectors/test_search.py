"""The search kernels, against every score computed in NumPy."""

import numpy as np
import pytest

from w2vcli import W2VError
from w2vcli._native import fast
from w2vcli.data.vector_set import Predictor, VectorSet, normalize_rows
from w2vcli.vectors import search
from w2vcli.vectors.search import NO_ROW, find_nearest, iter_nearest_by_row


@pytest.fixture(autouse=True)
def force_multithreading(monkeypatch):
    monkeypatch.setattr(search, "_MIN_VALUES_PER_THREAD", 1)


@pytest.fixture(params=fast.list_instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("W2V_SIMD", request.param)


def make_test_matrix(kind, row_count, dim, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(row_count, dim))
    if kind == "cone":  # as in an undertrained model
        matrix = rng.normal(size=dim) + matrix / 300
    elif kind == "clusters":  # neighbors differ by less than one int8 step
        matrix = matrix[rng.integers(0, min(5, row_count), row_count)] + matrix / 200
    elif kind == "spikes":
        matrix **= 5
    elif kind == "signs":  # every int8 value saturates
        matrix = np.sign(matrix)
        matrix[::3], matrix[1::3] = 1, -1
    elif kind == "scales":
        matrix *= 10.0 ** rng.integers(-42, 37, (row_count, 1))
    elif kind == "ties":
        matrix = matrix[rng.integers(0, row_count // 8 + 1, row_count)]
        matrix[rng.random(row_count) < 0.2] = 0
    return matrix.astype(np.float32)


KINDS = ["normal", "cone", "clusters", "spikes", "signs", "scales", "ties"]


def make_vector_set(matrix, **fields):
    return VectorSet([b"w%d" % row for row in range(len(matrix))], matrix, **fields)


def compute_cosines(queries, matrix):
    norms = [np.linalg.norm(m.astype(float), axis=1, keepdims=True) for m in (queries, matrix)]
    return (queries.astype(float) @ matrix.astype(float).T) / np.maximum(
        norms[0] * norms[1].T, 1e-300
    )


def assert_top_k(actual, scores, k):
    """`scores` has minus infinity for an excluded row."""
    scores = scores.round(13) if np.abs(scores[scores > -np.inf]).max(initial=0) < 2 else scores
    scores = scores.astype(np.float32)
    rows = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, rows, axis=1)
    np.testing.assert_allclose(actual.scores, best, rtol=1e-7, atol=1e-12)
    np.testing.assert_array_equal(actual.rows, np.where(best > -np.inf, rows, NO_ROW))


def search_all_rows(vectors, k, **options):
    parts = [actual for _, actual in iter_nearest_by_row(vectors, k, **options)]
    return search.Neighbors(*map(np.concatenate, zip(*parts, strict=True)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("instruction_set")
def test_every_path_returns_the_exact_top_k(kind):
    for row_count, dim, k in [(1, 3, 2), (7, 1, 9), (64, 2, 3), (321, 19, 10), (550, 100, 4)]:
        matrix = make_test_matrix(kind, row_count, dim)
        scores = compute_cosines(matrix, matrix)
        assert_top_k(
            find_nearest(make_vector_set(matrix), matrix[:2], k), scores[:2], k
        )  # float32 path
        assert_top_k(
            find_nearest(make_vector_set(matrix), matrix[:251], k, threads=3), scores[:251], k
        )
        np.fill_diagonal(scores, -np.inf)
        assert_top_k(search_all_rows(make_vector_set(matrix), k, threads=3), scores, k)


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_bit_identical_across_instruction_sets_and_threads(kind, monkeypatch):
    matrix, results = make_test_matrix(kind, 700, 53), set()
    for name in fast.list_instruction_sets():
        monkeypatch.setenv("W2V_SIMD", name)
        for threads, within in [(1, None), (5, None), (2, np.arange(700))]:
            actual = search_all_rows(make_vector_set(matrix), 6, threads=threads, within=within)
            results.add(actual.rows.tobytes() + actual.scores.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("kind", ["normal", "cone", "clusters", "ties"])
@pytest.mark.parametrize("word_count", [12, 400])  # shared by many questions, or by few
@pytest.mark.usefixtures("instruction_set")
def test_analogies_match_their_summed_queries(kind, word_count):
    matrix = make_test_matrix(kind, 400, 30)
    units = normalize_rows(matrix[:word_count])
    questions = np.random.default_rng(4).integers(0, word_count, (483, 3))
    a, b, c = units[questions.T]
    actual = find_nearest(make_vector_set(matrix), search.Analogies(units, questions), 2, threads=2)
    assert_top_k(actual, compute_cosines(b - a + c, matrix), 2)


@pytest.mark.usefixtures("instruction_set")
def test_error_bound_holds_when_all_rounding_errors_have_one_sign():
    """Each value of the last row rounds down by nearly half a step; the query is constant."""
    rows = np.full((200, 64), 20.51, np.float32)
    rows[:, 0], rows[:, 1] = 127, np.linspace(-20, -1, 200)
    rows[-1, 1:] = 20.49
    rows[-1, 1] = 0.49
    matrix = np.stack([-rows, rows], axis=1).reshape(400, 64)  # zero mean, so no axis
    queries = np.ones((6, 64), np.float32)
    assert_top_k(
        find_nearest(make_vector_set(matrix), queries, 1), compute_cosines(queries, matrix), 1
    )


@pytest.mark.parametrize("kind", ["normal", "cone", "spikes", "ties", "scales"])
@pytest.mark.usefixtures("instruction_set")
def test_predictions_add_the_log_of_each_count(kind):
    matrix, output = (
        make_test_matrix("normal", 300, 37) / 99,
        make_test_matrix(kind, 300, 37, seed=1),
    )
    matrix[5] = 0
    counts = np.random.default_rng(2).zipf(1.5, 300).astype(np.uint64)
    vectors = make_vector_set(matrix, counts=counts, predictor=Predictor(output, 0.75))
    scores = matrix.astype(float) @ output.astype(float).T + 0.75 * np.log(counts)
    assert_top_k(find_nearest(vectors, matrix[:1], 7, predict=True), scores[:1], 7)
    np.fill_diagonal(scores, -np.inf)
    assert_top_k(search_all_rows(vectors, 7, predict=True, threads=2), scores, 7)
    with pytest.raises(W2VError, match="give a checkpoint or a fastText model"):
        find_nearest(make_vector_set(matrix), matrix, 7, predict=True)


def test_cached_index_respects_within_and_exclude():
    matrix = make_test_matrix("ties", 300, 24)[:, :21]  # the rows are padded
    vectors = VectorSet([b"w%d" % row if row != 2 else b"</s>" for row in range(300)], matrix)
    rng, within = np.random.default_rng(3), np.arange(100)
    for iteration in range(12):
        if iteration % 3 == 0:
            within[:] = rng.integers(0, 300 if iteration else 6, 100)
        exclude = [rng.integers(0, 300, size).tolist() for size in (0, 90, 3)]
        allowed, scores = (
            (None if iteration % 4 == 3 else within),
            compute_cosines(matrix[:3], matrix),
        )
        for query, rows in enumerate(exclude):
            scores[query, rows if iteration % 2 else [*rows, 2]] = -np.inf
        if allowed is not None:
            scores[:, np.setdiff1d(np.arange(300), allowed)] = -np.inf
        actual = find_nearest(
            vectors,
            matrix[:3],
            8,
            exclude=exclude,
            within=allowed,
            allow_eos=bool(iteration % 2),
        )
        assert_top_k(actual, scores, 8)
    assert (find_nearest(vectors, matrix[:3], 2, within=np.arange(0)).rows == NO_ROW).all()
    assert find_nearest(vectors, matrix[:0], 2).rows.shape == (0, 2)


def test_only_a_second_query_quantizes_the_matrix(monkeypatch):
    copies, original = [], search._compute_mean_direction
    monkeypatch.setattr(
        search, "_compute_mean_direction", lambda *args: copies.append(1) or original(*args)
    )
    vectors = make_vector_set(make_test_matrix("normal", 100, 8))
    for expected in (0, 1, 1):
        find_nearest(vectors, vectors.matrix[:1], 3)
        assert len(copies) == expected


def test_results_over_the_memory_budget_are_batched(monkeypatch):
    monkeypatch.setattr(search, "_MIN_SYMMETRIC_BYTES", 0)
    monkeypatch.setattr(search, "_RESULT_BATCH_SIZE", 1000)
    monkeypatch.setattr(search, "_search_all_pairs", None)
    vectors = make_vector_set(make_test_matrix("normal", 100, 8))
    assert [len(rows) for rows, _ in iter_nearest_by_row(vectors, 10**9)] == [10] * 10
    scores = compute_cosines(vectors.matrix, vectors.matrix)
    np.fill_diagonal(scores, -np.inf)
    assert_top_k(search_all_rows(vectors, 10**9), scores, 100)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("query_count", [1, 9])
@pytest.mark.usefixtures("instruction_set")
def test_a_value_that_is_not_finite_is_an_error(value, query_count):
    matrix = make_test_matrix("normal", 200, 8)
    matrix[199, 3] = value
    with pytest.raises(W2VError, match="'w199' has a value that is not finite"):
        find_nearest(make_vector_set(matrix), matrix[:query_count], 3)
