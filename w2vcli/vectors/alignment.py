"""Rotate new vectors onto old ones, and measure how far the words have drifted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.vector_set import Matrix, VectorSet, decode_word, normalize_rows
from w2vcli.errors import W2VError, warn
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import DEFAULT_TOP_K
from w2vcli.system.threads import for_each_range, map_in_order, split_row_ranges
from w2vcli.vectors.gates import Score
from w2vcli.vectors.search import NO_ROW, Rows, find_nearest

_WORD_BATCH_SIZE = 2**14
_OVERLAP_SAMPLE_SIZE = 1000  # anchors, evenly spaced
_MAX_REPORTED_WORDS = 20

RowPairs = NDArray[np.int64]  # [count, 2]: a word's row in the new vectors and in the old


@dataclass(frozen=True)
class Drift:
    """The field names are the public keys of the `align` report; see docs/querying.md."""

    shared: int
    added: int
    removed: int
    anchors: int
    mean_cosine_before: float
    mean_cosine: float
    anchor_mean_cosine: float
    neighbour_overlap: float | None
    added_words: list[str]
    removed_words: list[str]
    moved_most: list[dict[str, str | float]]


@dataclass(frozen=True, eq=False)
class OverlapScore(Score):
    """Neighbor overlap as a gated score. Coverage is the fraction of old words that remain."""

    overlap: float | None

    @property
    def metrics(self) -> dict[str, float | None]:
        return {"neighbour_overlap": self.overlap}


class WordDrift(NamedTuple):
    word: bytes
    cosine: float
    old_neighbors: list[bytes]
    new_neighbors: list[bytes]


def _pair_shared_rows(new: VectorSet, old: VectorSet) -> RowPairs:
    """Words that are frequent in both sets come first. `</s>` is untrained, so it is omitted."""
    old_rows = np.array([old.row_index.get(word, -1) for word in new.words])
    if b"</s>" in new.row_index:
        old_rows[new.row_index[b"</s>"]] = -1
    pairs = np.stack([np.arange(len(old_rows)), old_rows], axis=1)[old_rows >= 0]
    ordered: RowPairs = pairs[np.argsort(pairs.max(axis=1), kind="stable")]
    return ordered


def _compute_cosines(new: Matrix, old: Matrix, pairs: RowPairs, threads: int) -> Matrix:
    def compute_span(span: tuple[int, int]) -> Matrix:
        new_rows, old_rows = pairs[slice(*span)].T
        units = normalize_rows(new[new_rows]), normalize_rows(old[old_rows])
        return np.asarray(np.einsum("ij,ij->i", *units))

    spans = split_row_ranges(len(pairs), new.strides[0])
    return np.concatenate(list(map_in_order(compute_span, spans, threads))).clip(-1, 1)


def _fit_rotation(new: Matrix, old: Matrix) -> Matrix:
    """Orthogonal Procrustes (Schönemann, 1966). It may include a reflection."""
    u, sigma, vt = np.linalg.svd(new.T.astype(np.float64) @ old.astype(np.float64))
    rank = np.count_nonzero(sigma > 1e-9 * sigma[0])
    if rank < len(sigma):
        warn(
            f"the {len(new):,} anchor(s) span only {rank} of the {len(sigma)} dimensions, so "
            "the rotation is underdetermined; use more --anchors, or more shared words"
        )
    rotation: Matrix = (u @ vt).astype(np.float32)
    return rotation


def _find_neighbors(vectors: VectorSet, rows: Rows, k: int, threads: int) -> Rows:
    queries = vectors.matrix[rows]
    return find_nearest(vectors, queries, k, exclude=rows[:, None], threads=threads).rows


def _compute_overlap(words: list[bytes], new: Matrix, old: Matrix, threads: int) -> float | None:
    """Return the mean fraction of top-k neighbors common to `new` and `old`, the anchors' rows."""
    k = min(DEFAULT_TOP_K, len(words) - 1)
    if not k:
        return None
    sample = np.arange(0, len(words), -(-len(words) // _OVERLAP_SAMPLE_SIZE))
    after, before = (_find_neighbors(VectorSet(words, m), sample, k, threads) for m in (new, old))
    return int(np.count_nonzero(after[:, :, None] == before[:, None, :])) / after.size


def align_vectors(new: VectorSet, old: VectorSet, name: str, anchors: int, threads: int) -> Drift:
    """Rotate `new` in place to fit the `anchors` most frequent shared words. Errors cite `name`."""
    matrix, dims = new.matrix, (new.matrix.shape[1], old.matrix.shape[1])
    if dims[0] != dims[1]:
        raise W2VError(
            f"{name}: the new vectors have size {dims[0]} and the old {dims[1]}; "
            "train with the same --size"
        )
    pairs = _pair_shared_rows(new, old)
    if not len(pairs):
        raise W2VError(f"{name}: the new and old vectors share no word; check both files")
    before = _compute_cosines(matrix, old.matrix, pairs, threads)
    new_rows, old_rows = pairs[:anchors].T
    units = normalize_rows(matrix[new_rows]), normalize_rows(old.matrix[old_rows])
    rotation = _fit_rotation(*units)

    def rotate_rows(start: int, stop: int) -> None:
        matrix[start:stop] = matrix[start:stop] @ rotation

    for_each_range(rotate_rows, len(matrix), matrix.strides[0], threads)
    after = _compute_cosines(matrix, old.matrix, pairs, threads)
    added = [word for word in new.words if word not in old.row_index]
    removed = [word for word in old.words if word not in new.row_index]
    return Drift(
        shared=len(new.words) - len(added),
        added=len(added),
        removed=len(removed),
        anchors=len(new_rows),
        mean_cosine_before=float(before.mean(dtype=np.float64)),
        mean_cosine=float(after.mean(dtype=np.float64)),
        anchor_mean_cosine=float(after[:anchors].mean(dtype=np.float64)),
        neighbour_overlap=_compute_overlap([new.words[r] for r in new_rows], *units, threads),
        added_words=[decode_word(word) for word in added[:_MAX_REPORTED_WORDS]],
        removed_words=[decode_word(word) for word in removed[:_MAX_REPORTED_WORDS]],
        moved_most=[
            {"word": decode_word(new.words[new_rows[i]]), "cosine": round(float(after[i]), 6)}
            for i in np.argsort(after[:anchors], kind="stable")[:_MAX_REPORTED_WORDS]
        ],
    )


def make_writable(vectors: VectorSet) -> VectorSet:
    """Drop everything but the words and the matrix, which is copied only if it is read-only."""
    return VectorSet(vectors.words, np.require(vectors.matrix, requirements="W"))


def iter_word_drift(
    aligned: VectorSet, old: VectorSet, threads: int = 1, progress: Progress = SILENT
) -> Iterator[WordDrift]:
    """Yield every shared word, most frequent first. Neighbors come from each model's full
    vocabulary, since a new meaning often comes with new words."""

    def iter_neighbors(vectors: VectorSet, rows: Rows) -> Iterator[list[bytes]]:
        for top_k in _find_neighbors(vectors, rows, DEFAULT_TOP_K, threads).tolist():
            yield [vectors.words[row] for row in top_k if row != NO_ROW]

    pairs = _pair_shared_rows(aligned, old)
    progress.start("searching", len(pairs), "words")
    for start in range(0, len(pairs), _WORD_BATCH_SIZE):
        batch = pairs[start : start + _WORD_BATCH_SIZE]
        yield from map(
            WordDrift,
            (aligned.words[row] for row in batch[:, 0]),
            _compute_cosines(aligned.matrix, old.matrix, batch, threads).tolist(),
            iter_neighbors(old, batch[:, 1]),
            iter_neighbors(aligned, batch[:, 0]),
            strict=True,
        )
        progress.advance_to(start + len(batch))
