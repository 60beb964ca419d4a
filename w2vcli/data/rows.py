"""Select, validate and normalize the rows of a VectorSet."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.vector_set import Matrix, VectorSet, normalize_rows
from w2vcli.errors import W2VError, format_word
from w2vcli.system.threads import for_each_range, map_in_order, split_row_ranges

# With row ranges of the default size, dispatching to threads would cost more than the check.
_FINITE_CHECK_RANGE_SCALE = 32


def _index_rows(
    vectors: VectorSet, words: list[bytes], rows: slice | NDArray[np.int64]
) -> VectorSet:
    counts, predictor = vectors.counts, vectors.predictor
    return replace(
        vectors,
        words=words,
        matrix=vectors.matrix[rows],
        counts=None if counts is None else counts[rows],
        predictor=predictor and replace(predictor, output_weights=predictor.output_weights[rows]),
    )


def truncate_rows(vectors: VectorSet, row_count: int) -> VectorSet:
    if row_count >= len(vectors.words):
        return vectors
    return _index_rows(vectors, vectors.words[:row_count], slice(row_count))


def select_rows(vectors: VectorSet, rows: NDArray[np.int64]) -> VectorSet:
    return _index_rows(vectors, [vectors.words[row] for row in rows.tolist()], rows)


def _find_nonfinite_row(matrix: Matrix, threads: int) -> int | None:
    def scan_range(row_range: tuple[int, int]) -> int | None:
        rows = matrix[slice(*row_range)]
        # One memory-bound pass. The squared norm of a finite row can overflow, so check again.
        candidates = np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", rows, rows)))
        nonfinite = candidates[~np.isfinite(rows[candidates]).all(axis=1)]
        return row_range[0] + int(nonfinite[0]) if len(nonfinite) else None

    ranges = split_row_ranges(len(matrix), 4 * matrix.shape[1] // _FINITE_CHECK_RANGE_SCALE + 1)
    return next((i for i in map_in_order(scan_range, ranges, threads) if i is not None), None)


def require_finite(location: str, vectors: VectorSet, threads: int) -> None:
    predictor = vectors.predictor
    for matrix in [vectors.matrix, *([predictor.output_weights] if predictor else [])]:
        if (row := _find_nonfinite_row(matrix, threads)) is not None:
            raise W2VError(
                f"{location}: a value is not a finite number, in the vector of "
                f"{format_word(vectors.words[row])}; check the source of the vectors"
            )


def normalize_in_place(vectors: VectorSet, threads: int) -> VectorSet:
    """Scale each row to unit L2 norm. This invalidates `vectors`; use the returned set."""
    matrix = vectors.matrix

    def normalize_range(start: int, stop: int) -> None:
        matrix[start:stop] = normalize_rows(matrix[start:stop])

    for_each_range(normalize_range, len(matrix), matrix.strides[0], threads)
    return VectorSet(vectors.words, matrix, vectors.counts)
