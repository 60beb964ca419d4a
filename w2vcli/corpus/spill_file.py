"""Word tables in a temporary file. Each is sorted into hash buckets, so that the counts from all
tables can be summed a few buckets at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable
from w2vcli.system.temp_files import ScratchFile

BUCKET_COUNT = 2**12
_WORD_BATCH_SIZE = 2**16


class WordBatch(NamedTuple):
    text: bytes  # each word is followed by a newline
    counts: NDArray[np.uint64]
    ids: NDArray[np.uint32]  # in the table that was spilled


@dataclass(frozen=True)
class Spill:
    """One table, stored from `offset` as its text, then its counts, then its ids."""

    offset: int
    token_count: int
    word_starts: NDArray[np.int64]  # [BUCKET_COUNT + 1]
    text_starts: NDArray[np.int64]  # [BUCKET_COUNT + 1], in bytes from `offset`

    @property
    def word_count(self) -> int:
        return int(self.word_starts[-1])

    @property
    def text_bytes(self) -> int:
        return int(self.text_starts[-1])


class SpillFile(ScratchFile):
    def __init__(self) -> None:
        super().__init__("word counts")
        self.spills: list[Spill] = []

    def append_table(self, table: WordTable) -> None:
        buckets, offset = np.asarray(table.compute_buckets(BUCKET_COUNT)), self.size
        ids = np.argsort(buckets, kind="stable").astype(np.uint32)
        word_starts = buckets[ids].searchsorted(np.arange(BUCKET_COUNT + 1, dtype=np.uint16))
        text_starts = np.zeros(BUCKET_COUNT + 1, np.int64)
        for bucket, (start, stop) in enumerate(pairwise(word_starts)):
            if start < stop:
                self.append_bytes(table.select_words(ids[start:stop].data))
            text_starts[bucket + 1] = self.size - offset
        counts = np.asarray(table.get_counts())
        for start in range(0, len(ids), _WORD_BATCH_SIZE):
            self.append_bytes(counts[ids[start : start + _WORD_BATCH_SIZE]].data)
        self.append_bytes(ids.data)
        self.spills.append(Spill(offset, int(counts.sum()), word_starts, text_starts))

    def read_buckets(
        self, spill: Spill, start: int = 0, stop: int = BUCKET_COUNT
    ) -> Iterator[WordBatch]:
        """Yield buckets [start, stop) in batches of about _WORD_BATCH_SIZE / 2 words."""
        step = max(BUCKET_COUNT * _WORD_BATCH_SIZE // 2 // spill.word_count, 1)
        counts_offset = spill.offset + spill.text_bytes
        ids_offset = counts_offset + 8 * spill.word_count
        for bucket in range(start, stop, step):
            bounds = [bucket, min(bucket + step, stop)]
            text_start, text_stop = spill.text_starts[bounds].tolist()
            i, j = spill.word_starts[bounds].tolist()
            yield WordBatch(
                self.read_bytes(spill.offset + text_start, text_stop - text_start),
                np.frombuffer(self.read_bytes(counts_offset + 8 * i, 8 * (j - i)), np.uint64),
                np.frombuffer(self.read_bytes(ids_offset + 4 * i, 4 * (j - i)), np.uint32),
            )
