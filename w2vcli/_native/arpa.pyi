import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable

def parse_arpa_lines(
    lines: bytes, order: int, words: WordTable
) -> tuple[NDArray[np.uint64], int, int]:
    """Return the entries, the valid line count, and the next line's w2v_arpa_error or 0.

    Unigrams are added to `words`, each with a count of 1."""

class NgramTable:
    """A hash table with capacity for `ngram_count` entries, at 22 bytes each."""

    def __init__(self, order: int, ngram_count: int) -> None: ...
    def insert(self, entries: NDArray[np.uint64]) -> None: ...
    def score(self, rows: NDArray[np.uint32], bos_row: int) -> NDArray[np.float64]:
        """Return log10 p of each row. `bos_row` is the row of `<s>`."""
