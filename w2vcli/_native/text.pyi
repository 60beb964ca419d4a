from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable

def subsample_rows(
    vocabulary: WordTable,
    rows: NDArray[np.uint32],
    keep_thresholds: NDArray[np.uint16],
    seed: int,
    rng_offset: int,
) -> tuple[bytes, int]:
    """Return the kept text (see w2v_join_words in csrc/text/rewrite.h) and its token count.

    `rng_offset` is the number of random numbers that earlier chunks consumed."""

def join_phrases(
    vocabulary: WordTable,
    rows: NDArray[np.uint32],
    starts: NDArray[np.uint32],
    seconds: NDArray[np.uint32],
    previous: int,
) -> tuple[bytes, int]:
    """Return the text, and `previous` for the next call. See csrc/text/rewrite.h."""

def split_prose(
    text: str,
    start: int,
    stop: int,
    kinds: bytearray,
    classify_character: Callable[[str], int],
    keep_symbols: bool,
) -> bytes:
    """Return the tokens of text[start:stop]. See csrc/text/tokenize.h. `kinds` caches the results
    of `classify_character` by code point."""

def strip_urls(text: bytes) -> bytes:
    """Replace each URL with a space."""

def count_unsegmented_bytes(text: bytes, weights: bytearray, max_weight: int) -> int:
    """See csrc/text/unspaced.h."""

def list_pairs(
    rows: NDArray[np.uint32], start: int, stop: int, left: int, right: int
) -> memoryview:
    """Return the uint32 (center, context) rows for each center in rows[start:stop]."""

class PairWriter:
    def __init__(
        self, vocabulary: WordTable, *, negative: int, exponent: float, seed: int
    ) -> None: ...
    def get_slot_row(self, slot: int) -> int:
        """Return the row at index `slot` of word2vec.c's unigram table."""
    def write(self, pairs: NDArray[np.uint32]) -> Iterator[bytes]:
        """Yield the TSV lines of `pairs`, shaped [count, 2], with their negatives."""
