"""The sentence vectors of a supervised fastText model."""

from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.subwords import add_indexed_rows
from w2vcli.data.subwords import IndexLists, get_subwords
from w2vcli.data.vector_set import Matrix, VectorSet

_WORD_NGRAM_MULTIPLIER = np.uint64(116049371)


@lru_cache(2**17)
def _hash_word(word: bytes) -> int:
    """FNV-1a over signed bytes, as in fastText."""
    return reduce(lambda h, b: (h ^ b) * 16777619 % 2**32, memoryview(word).cast("b"), 2166136261)


def _add_rows(
    sums: Matrix, matrix: Matrix, line_indices: NDArray[np.int64], rows: NDArray[np.integer]
) -> NDArray[np.int64]:
    """Add matrix[rows[i]] to sums[line_indices[i]], and return the row count of each line."""
    counts = np.bincount(line_indices, minlength=len(sums))
    add_indexed_rows(
        IndexLists(np.append(0, counts.cumsum()), rows.astype(np.uint32)), matrix, sums
    )
    return counts


def compute_hidden_layers(vectors: VectorSet, lines: Sequence[list[bytes]]) -> Matrix:
    """Return each line's mean over the input rows of its words, their character n-grams, `</s>`
    and its word n-grams. Labels are skipped."""
    assert vectors.classifier is not None
    lines = [[w for w in line if not w.startswith(b"__label__")] + [b"</s>"] for line in lines]
    indices: dict[bytes, int] = {}
    ids = np.array([indices.setdefault(word, len(indices)) for line in lines for word in line])
    line_indices = np.repeat(np.arange(len(lines)), list(map(len, lines)))
    words = list(indices)
    rows = np.asarray(vectors.row_index.find_all(words))

    bag_sums = np.zeros((len(words), vectors.matrix.shape[1]), np.float32)
    bag_sizes = (rows >= 0).astype(np.int64)
    if subwords := get_subwords(vectors.get_oov_vector):
        bag_sizes += subwords.add_ngram_rows(words, bag_sums)
    bag_sums[rows >= 0] = vectors.matrix[rows[rows >= 0]] * bag_sizes[rows >= 0, None]
    sums = np.zeros((len(lines), bag_sums.shape[1]), np.float32)
    _add_rows(sums, bag_sums, line_indices, ids)
    counts = np.bincount(line_indices, bag_sizes[ids])

    bucket_rows, word_ngrams = vectors.classifier.bucket_rows, vectors.classifier.word_ngrams
    if word_ngrams > 1:
        signed = np.array(list(map(_hash_word, words)), np.uint32).view(np.int32)
        hashes = word_hashes = signed.astype(np.uint64)[ids]
        for length in range(1, min(word_ngrams, max(map(len, lines)))):
            hashes = hashes[:-1] * _WORD_NGRAM_MULTIPLIER + word_hashes[length:]
            is_in_line = line_indices[:-length] == line_indices[length:]
            buckets = hashes[is_in_line] % np.uint64(len(bucket_rows))
            counts += _add_rows(sums, bucket_rows, line_indices[length:][is_in_line], buckets)
    return np.asarray(sums / counts.clip(1)[:, None], np.float32)
