import numpy as np
from numpy.typing import NDArray

_Matrix = NDArray[np.float32]
_Lists = tuple[NDArray[np.int64], NDArray[np.uint32]]  # as w2v_index_lists

PRIVATE_ROW_BASE: int

def list_buckets(words: list[bytes], min_length: int, max_length: int, bucket_count: int) -> _Lists:
    """The buckets of each word's n-grams. `</s>` has none."""

def add_indexed_rows(lists: _Lists, rows: _Matrix, sums: _Matrix) -> None:
    """Add to each row of `sums` the rows that its list indexes."""

def keep_shared_buckets(lists: _Lists, row_by_bucket: NDArray[np.uint32]) -> int:
    """As w2v_keep_shared_buckets, with `PRIVATE_ROW_BASE`."""

def invert_lists(lists: _Lists, value_count: int) -> _Lists: ...
def read_dictionary(
    data: memoryview, entry_count: int
) -> tuple[bytes, NDArray[np.int64], int] | None:
    """The words of a fastText model, each followed by a NUL, their counts, and the bytes read.
    None if the data is truncated."""

class WriteBackPasses:
    """The arguments and the passes of csrc/subwords/write_back.h."""

    def __init__(
        self,
        *,
        ngrams: _Lists,
        words_by_ngram: _Lists,
        vectors: _Matrix,
        snapshots: _Matrix,
        ngram_rows: _Matrix,
        ngram_lr_scales: NDArray[np.float32],
        ngram_weights: NDArray[np.float32],
        transfer_fractions: NDArray[np.float32],
        word_deltas: _Matrix,
        ngram_deltas: _Matrix,
    ) -> None: ...
    def compute_word_deltas(self, start: int, stop: int) -> None: ...
    def update_ngrams(self, start: int, stop: int) -> None: ...
    def update_words(self, start: int, stop: int) -> None: ...
