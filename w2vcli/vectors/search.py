"""Exact nearest-neighbor search, for queries, evaluation and drift."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.search import JOB_QUERIES, TILE_ROWS, Index, Search
from w2vcli.data.vector_set import Matrix, VectorSet, normalize_rows
from w2vcli.errors import W2VError, format_word
from w2vcli.progress import SILENT, Progress
from w2vcli.system.instruction_sets import choose_instruction_set
from w2vcli.system.threads import map_in_order

Rows = NDArray[np.int64]

NO_ROW = -1

# Quantizing the matrix takes about as long as scoring this many queries in float32.
_MAX_FLOAT_QUERIES = 4
_AXIS_SAMPLE_ROWS = 1024  # the axis affects only the speed, so an approximate mean is sufficient
_MIN_VALUES_PER_THREAD = 2**23  # below this, starting a thread costs more than it saves
_RESULT_BATCH_SIZE = 2**18  # neighbors per call; saturates all threads in a few megabytes
_MIN_SYMMETRIC_BYTES = 2**27  # lower bound on the memory budget for the results of all rows


class Neighbors(NamedTuple):
    """Both [query_count, k], by descending score and then ascending row. If there are fewer than
    k candidates, the remaining columns are NO_ROW and -inf."""

    rows: Rows
    scores: Matrix


class Analogies(NamedTuple):
    """Queries of the form b - a + c, which are searched several times faster than their sums."""

    unit_vectors: Matrix  # [word_count, dim]
    questions: Rows  # [query_count, 3]: the indices of a, b and c in `unit_vectors`


def require_predictor(vectors: VectorSet, source_name: str) -> None:
    if vectors.predictor is None or vectors.counts is None:
        raise W2VError(
            f"{source_name}: ranking by prediction needs the output rows and counts of a model "
            "with negative sampling; give a checkpoint or a fastText model"
        )


def find_nearest(
    vectors: VectorSet,
    queries: Matrix | Analogies,
    k: int,
    *,
    exclude: Rows | Sequence[Sequence[int]] | None = None,
    within: Rows | None = None,
    predict: bool = False,
    allow_eos: bool = False,
    threads: int = 1,
) -> Neighbors:
    """Return the exact top `k` rows for each query, with `k` capped at the row count.

    The score is the cosine, or with `predict` query · output + ns_exponent * log(count). `exclude`
    lists the rows to omit for each query, and `within` the candidate rows for all queries."""
    k, analogies = min(k, len(vectors.words)), None
    if isinstance(queries, Analogies):
        analogies, unit_vectors, (a, b, c) = queries, queries.unit_vectors, queries.questions.T
        queries = unit_vectors[b] - unit_vectors[a] + unit_vectors[c]
    index = _get_index(vectors, within, predict, len(queries), threads)
    if index is None or not len(queries) or not k:
        shape = len(queries), k
        return Neighbors(np.full(shape, NO_ROW), np.full(shape, -np.inf, np.float32))
    eos_row = NO_ROW if allow_eos else _get_eos_row(vectors)
    excluded = None if exclude is None else _pad_row_lists(exclude)
    search = Search(index, _to_row_major(queries), k, excluded, eos_row)
    if analogies is not None:
        search.set_analogies(
            np.ascontiguousarray(unit_vectors), _pad_row_lists(analogies.questions)
        )
    query_ranges = _split_range(len(queries), JOB_QUERIES)
    # With few queries, the rows must be sharded too to keep every thread busy.
    threads = _limit_thread_count(threads, len(queries) * len(index) * queries.shape[1])
    shards = _shard_rows(len(index), -(-4 * threads // len(query_ranges)) if threads > 1 else 1)
    jobs = [(*query_range, *shard) for shard in shards for query_range in query_ranges]
    _run_jobs(search.scan, jobs, threads)
    _check_finite(search, vectors)
    return Neighbors(*search.pop_results(0, len(queries)))


def get_query_batch_size(k: int) -> int:
    """Return the number of queries that a streaming caller should pass to `find_nearest`."""
    return max(_RESULT_BATCH_SIZE // k, 1)


def iter_nearest_by_row(
    vectors: VectorSet,
    k: int,
    *,
    within: Rows | None = None,
    predict: bool = False,
    threads: int = 1,
    progress: Progress = SILENT,
) -> Iterator[tuple[Rows, Neighbors]]:
    """Yield (rows, their top `k` other rows) in batches, in row order. `</s>` is omitted."""
    matrix, row_count = vectors.matrix, len(vectors.words)
    k = min(k, row_count)
    # Scoring each pair once halves the work, but keeps all results in memory until the end.
    fits_in_memory = 8 * row_count * k <= max(matrix.nbytes, _MIN_SYMMETRIC_BYTES)
    search = None
    if fits_in_memory and within is None and not predict and row_count > _MAX_FLOAT_QUERIES:
        search = _search_all_pairs(vectors, k, threads, progress)
    else:
        progress.start("Searching", row_count, "words")
    for start, stop in _split_range(row_count, get_query_batch_size(k)):
        rows = np.arange(start, stop)
        if search is None:
            neighbors = find_nearest(
                vectors,
                matrix[start:stop],
                k,
                exclude=rows[:, None],
                within=within,
                predict=predict,
                threads=threads,
            )
            progress.advance_to(stop)
        else:
            neighbors = Neighbors(*search.pop_results(start, stop))
        is_word = rows != _get_eos_row(vectors)
        yield rows[is_word], Neighbors(neighbors.rows[is_word], neighbors.scores[is_word])
    progress.finish()


def _search_all_pairs(vectors: VectorSet, k: int, threads: int, progress: Progress) -> Search:
    row_count = len(vectors.words)
    index = _get_index(vectors, None, False, row_count, threads)
    assert index is not None
    queries = _to_row_major(vectors.matrix)
    search = Search(index, queries, k, None, _get_eos_row(vectors), is_symmetric=True)

    def scan_earlier_rows(query_range: tuple[int, int]) -> int:
        start, stop = query_range
        search.scan(start, stop, 0, stop)
        return stop * (stop - 1) // 2

    progress.start("Searching", row_count * (row_count - 1) // 2, "pairs")
    query_ranges = _split_range(row_count, JOB_QUERIES)
    for pair_count in map_in_order(scan_earlier_rows, query_ranges, threads, threads):
        progress.advance_to(pair_count)
    progress.finish()
    _check_finite(search, vectors)
    return search


class _CacheEntry(NamedTuple):
    within: Rows | None
    instruction_set: str
    quantized_index: Index | None


# Each set's latest search, keyed by (predict, within is None).
_index_cache = WeakKeyDictionary[VectorSet, dict[tuple[bool, bool], _CacheEntry]]()


def _get_index(
    vectors: VectorSet, within: Rows | None, predict: bool, query_count: int, threads: int
) -> Index | None:
    """Return None if `within` is empty. The first small search scans the float32 rows; a large or
    repeated one builds and caches an int8 copy."""
    if predict:
        require_predictor(vectors, "the vectors")
    if within is not None and not len(within):
        return None
    instruction_set, key = choose_instruction_set(), (predict, within is None)
    entries = _index_cache.setdefault(vectors, {})
    previous = entries.get(key)
    is_repeat = (
        previous is not None
        and previous.instruction_set == instruction_set
        and (within is None or previous.within is None or np.array_equal(within, previous.within))
    )
    if is_repeat and (cached := entries[key].quantized_index) is not None:
        return cached

    matrix, bias = vectors.matrix, None
    if predict and vectors.predictor is not None and vectors.counts is not None:
        matrix = vectors.predictor.output_weights
        bias = vectors.predictor.ns_exponent * np.log(np.maximum(vectors.counts, 1.0))
    rows = None if within is None else np.unique(within).astype(np.int64)
    is_quantized = is_repeat or query_count > _MAX_FLOAT_QUERIES
    axis = _compute_mean_direction(matrix, rows) if is_quantized else None
    index = Index(_to_row_major(matrix), rows, bias, axis, instruction_set)
    if is_quantized:
        threads = _limit_thread_count(threads, _MAX_FLOAT_QUERIES * len(index) * matrix.shape[1])
        _run_jobs(index.quantize_int8, _shard_rows(len(index), 4 * threads), threads)
    within = None if within is None else np.array(within)
    entries[key] = _CacheEntry(within, instruction_set, index if is_quantized else None)
    return index


def _compute_mean_direction(matrix: Matrix, rows: Rows | None) -> Matrix:
    step = -(-len(matrix if rows is None else rows) // _AXIS_SAMPLE_ROWS)
    with np.errstate(all="ignore"):
        sample = normalize_rows(matrix[::step] if rows is None else matrix[rows[::step]])
    total = np.nansum(sample, axis=0, dtype=np.float64)
    norm = np.sqrt(np.square(total).sum())
    return np.array(total / (norm or 1), np.float32)


def _get_eos_row(vectors: VectorSet) -> int:
    return vectors.row_index.get(b"</s>", NO_ROW)


def _to_row_major(matrix: Matrix) -> Matrix:
    """Copy `matrix` only if it is not aligned float32 with contiguous (possibly padded) rows."""
    is_readable = matrix.dtype == np.float32 and matrix.strides[0] > 0 and matrix.strides[1] == 4
    return matrix if is_readable and matrix.flags.aligned else np.array(matrix, "f4", order="C")


def _pad_row_lists(row_lists: Rows | Sequence[Sequence[int]]) -> Rows:
    if isinstance(row_lists, np.ndarray):
        return np.ascontiguousarray(row_lists, np.int64)
    lengths = np.array([len(rows) for rows in row_lists])
    padded = np.full((len(row_lists), lengths.max()), NO_ROW)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = list(chain.from_iterable(row_lists))
    return padded


def _check_finite(search: Search, vectors: VectorSet) -> None:
    if search.non_finite_row != NO_ROW:
        word = format_word(vectors.words[search.non_finite_row])
        raise W2VError(f"the vector of {word} has a value that is not finite; train it again")


def _limit_thread_count(threads: int, value_count: int) -> int:
    return max(1, min(threads, value_count // _MIN_VALUES_PER_THREAD))


def _split_range(count: int, step: int) -> list[tuple[int, int]]:
    return [(start, min(start + step, count)) for start in range(0, count, step)]


def _shard_rows(row_count: int, max_shards: int) -> list[tuple[int, int]]:
    """Return (start, stop) ranges whose starts are multiples of TILE_ROWS."""
    return _split_range(row_count, -(-row_count // (max_shards * TILE_ROWS)) * TILE_ROWS)


def _run_jobs(function: Callable[..., None], jobs: Sequence[tuple[int, ...]], threads: int) -> None:
    for _ in map_in_order(lambda job: function(*job), jobs, threads, threads):
        pass
