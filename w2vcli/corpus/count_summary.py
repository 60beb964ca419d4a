"""The result and the size estimate that counting in memory and counting on disk both use."""

from typing import NamedTuple

from w2vcli._native.words import WordTable


def estimate_table_bytes(word_count: int, text_bytes: int) -> int:
    """Return a WordTable's peak size, reached while its capacity doubles. See csrc/core/words.c."""
    return (72 << (word_count - 1).bit_length()) + 2 * text_bytes


class CountSummary(NamedTuple):
    vocabulary: WordTable  # `</s>`, then by descending count, with ties by first occurrence
    distinct_count: int
    max_count: int
