"""fastText-compatible vectors from character n-grams.

Each n-gram of `<word>` hashes to a bucket, and each bucket has a row. A word's bag is the rows of
its n-grams plus, if it is in the vocabulary, its word row. Its vector is the mean of the bag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native import subwords as native
from w2vcli.data.vector_set import Matrix
from w2vcli.errors import W2VError, format_word
from w2vcli.system.resources import require_memory
from w2vcli.system.threads import for_each_range

_WORD_BATCH_SIZE = 2**12
_INDEX_BYTES_PER_NGRAM = 8  # indexed both by word and by row


class IndexLists(NamedTuple):
    """Lists of indices in CSR layout: list i is entries[starts[i] : starts[i + 1]]."""

    starts: NDArray[np.int64]
    entries: NDArray[np.uint32]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def sum_values(self, values: NDArray[np.float64] | NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return, for each list, the sum of `values` at its indices."""
        sums = np.zeros((len(self.starts) - 1, 1), np.float32)
        native.add_indexed_rows(self, values.astype(np.float32)[:, None], sums)
        return sums.ravel().astype(np.float64)


class NgramScheme(NamedTuple):
    minn: int
    maxn: int
    bucket: int

    def hash_ngrams(self, words: list[bytes]) -> IndexLists:
        return IndexLists(*native.list_buckets(words, *self))


@dataclass(frozen=True, eq=False)
class Subwords:
    """The n-gram bucket rows. Calling an instance returns an out-of-vocabulary word's vector."""

    scheme: NgramScheme
    rows: Matrix  # may be unaligned, if the file is memory-mapped
    row_of_bucket: NDArray[np.uint32] | None = None  # None if `rows` is indexed by bucket

    def __call__(self, word: bytes) -> Matrix:
        return self.compute_oov_vectors([word]).ravel()

    def compute_oov_vectors(self, words: list[bytes]) -> Matrix:
        """A word that is too short to have an n-gram gets a zero vector."""
        vectors = np.zeros((len(words), self.rows.shape[1]), np.float32)
        if words:
            bag_sizes = self.add_ngram_rows(words, vectors).clip(1)
            if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
                raise W2VError(
                    f"an n-gram of {format_word(words[is_finite.argmin()])} has a value that is "
                    "not a finite number; check the source of the model"
                )
            vectors /= bag_sizes[:, None].astype(np.float32)
        return vectors

    def get_bucket_rows(self, buckets: NDArray[np.integer] | slice) -> Matrix:
        return self.rows[buckets if self.row_of_bucket is None else self.row_of_bucket[buckets]]

    def add_ngram_rows(self, words: list[bytes], sums: Matrix) -> NDArray[np.int64]:
        """Add each word's n-gram rows to its row of `sums`, and return its n-gram count."""
        lists = self.scheme.hash_ngrams(words)
        if self.row_of_bucket is not None:
            lists = lists._replace(entries=self.row_of_bucket[lists.entries])
        native.add_indexed_rows(lists, self.rows, sums)
        return lists.lengths

    def solve_word_rows(self, words: list[bytes], vectors: Matrix) -> Matrix:
        """Return the word rows for which the mean of each word's bag equals `vectors`."""
        sums = np.zeros(vectors.shape, np.float32)
        bag_sizes = 1 + self.add_ngram_rows(words, sums)
        return np.asarray(vectors * bag_sizes[:, None] - sums, np.float32)


def get_subwords(get_oov_vector: Callable[[bytes], Matrix] | None) -> Subwords | None:
    return get_oov_vector if isinstance(get_oov_vector, Subwords) else None


class SharedNgrams:
    """The buckets that a vocabulary uses more than once. Training stores rows only for these,
    numbered from 1. Row 0 stays zero, and represents all unused buckets.

    The other rows of a bag are private to its word. They receive identical updates, so they are
    equal, and can be derived from the word's vector and the shared rows."""

    def __init__(self, scheme: NgramScheme, words: list[bytes]) -> None:
        max_ngram_count = (sum(map(len, words)) + len(words)) * (scheme.maxn - scheme.minn + 1)
        require_memory(
            _INDEX_BYTES_PER_NGRAM * max_ngram_count + 4 * scheme.bucket,
            f"indexing the n-grams of {len(words):,} words",
            "lower --maxn or --bucket, raise --min-count or set --max-vocab",
        )
        batches = [
            scheme.hash_ngrams(words[start : start + _WORD_BATCH_SIZE])
            for start in range(0, len(words), _WORD_BATCH_SIZE)
        ]
        lengths = np.concatenate([batch.lengths for batch in batches])
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.concatenate([batch.entries for batch in batches])
        del batches
        self.scheme, self.bag_sizes = scheme, (1 + lengths).astype(np.uint32)
        self.row_of_bucket = np.zeros(scheme.bucket, np.uint32)
        self.row_count = 1 + native.keep_shared_buckets((starts, entries), self.row_of_bucket)
        entries.resize(starts[-1], refcheck=False)
        self.ngrams_by_word = IndexLists(starts, entries)
        self.row_of_bucket[self.row_of_bucket >= native.PRIVATE_ROW_BASE] -= (
            native.PRIVATE_ROW_BASE - self.row_count
        )

    def list_words_by_ngram(self) -> IndexLists:
        """Return, for each shared row, the indices of the words that use it."""
        return IndexLists(*native.invert_lists(self.ngrams_by_word, self.row_count))

    def list_buckets(self) -> NDArray[np.int64]:
        """Return the bucket of each shared row, starting at row 1."""
        shared = np.flatnonzero((self.row_of_bucket > 0) & (self.row_of_bucket < self.row_count))
        return shared[np.argsort(self.row_of_bucket[shared])]


@dataclass(frozen=True, eq=False)
class NgramRows:
    """The n-gram weights of a model during training."""

    shared: SharedNgrams
    rows: Matrix  # the shared rows, followed by one reserved private row per word

    @property
    def shared_rows(self) -> Matrix:
        return self.rows[: self.shared.row_count]

    def build_subwords(self, vectors: Matrix, threads: int) -> Subwords:
        """Write the private rows for which the mean of each word's bag equals `vectors`."""
        shared, rows = self.shared, self.rows[:, : vectors.shape[1]]
        starts, entries = shared.ngrams_by_word
        private_counts = shared.bag_sizes - shared.ngrams_by_word.lengths

        def solve_private_rows(start: int, stop: int) -> None:
            sums = np.zeros((stop - start, vectors.shape[1]), np.float32)
            native.add_indexed_rows((starts[start : stop + 1], entries), rows, sums)
            private = vectors[start:stop] * shared.bag_sizes[start:stop, None].astype(np.float32)
            private -= sums
            private /= private_counts[start:stop, None].astype(np.float32)
            rows[shared.row_count + start : shared.row_count + stop] = private

        for_each_range(solve_private_rows, len(vectors), 4 * vectors.shape[1], threads)
        return Subwords(shared.scheme, rows, shared.row_of_bucket)
