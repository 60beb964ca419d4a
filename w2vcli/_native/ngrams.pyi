from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable

type _Records = NDArray[np.uint32]  # [count, width], as in csrc/ngrams/record_sort.h

def sort_records(
    array: _Records, key_width: int, combine: Literal["sum", "min"] | None
) -> _Records: ...
def count_records_below(array: _Records, key: NDArray[np.uint32]) -> int: ...
def list_ngrams(rows: NDArray[np.uint32], order: int, for_model: bool) -> _Records: ...
def format_table(
    words: WordTable, array: _Records, token_count: float, lambda_: float, denominator: float
) -> memoryview: ...

class Level:
    """One order of a language model. See csrc/lm/estimate.h."""

    def __init__(self, order: int, *, threshold: int, unk_row: int) -> None: ...
    def use_kneser_ney(self, outcome_count: int, discounts: Sequence[float]) -> None: ...
    def use_lidstone(self, outcome_count: int, lambda_: float) -> None: ...
    def count_types(self, array: _Records) -> list[int]:
        """Return the numbers of n-grams seen, kept, and with adjusted counts of 1 to 4."""
    def shorten_ngrams(self, array: _Records) -> _Records: ...
    def list_backoffs(self, array: _Records) -> _Records: ...
    def format_ngrams(
        self, words: WordTable, array: _Records, lower_array: _Records, backoff_array: _Records
    ) -> tuple[memoryview, _Records]:
        """Return the ARPA lines and, below the top order, the probability records."""
