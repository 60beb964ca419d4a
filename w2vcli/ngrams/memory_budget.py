"""Divide a memory cap between the blocks that threads process and the sorted runs in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.memory_limit import MemoryLimit
from w2vcli.system.threads import map_in_order

_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 2**14, 2**23
_MAX_THREADS = 16  # a single thread stores and writes all results
_OVERHEAD_BYTES = 16 * 2**20
# Spilled runs stay in the page cache while memory is free, so a larger value is no faster.
_MAX_RESIDENT_BYTES = 256 * 2**20


@dataclass
class MemoryBudget:
    thread_count: int
    block_size: int  # records per job
    available_bytes: int  # for more sorted runs in memory

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        return map_in_order(function, items, self.thread_count, _MAX_THREADS)


def plan_budget(
    memory: int | None, threads: int, corpus: EncodedCorpus, ngram_count: int, order: int
) -> MemoryBudget:
    row_count = len(corpus.vocabulary)
    word_bytes = len(corpus.vocabulary.get_text()) / row_count
    # A job has a few copies of its records and their text, and the allocator retains as much again.
    record_bytes = int(2 * (20 * (order + 3) + order * word_bytes + 32))
    # A block can exceed its size by one context of `row_count` records. Runs store key samples.
    overhead_bytes = _OVERHEAD_BYTES + row_count * record_bytes // 2 + ngram_count * order // 8
    limit = MemoryLimit(memory, overhead_bytes)
    limit.require_bytes(2 * _MIN_BLOCK_SIZE * record_bytes, f"{row_count:,} distinct words")
    free_bytes = limit.free_bytes * 7 // 8  # a margin for the estimates
    max_in_flight = free_bytes // 2 // record_bytes
    # Every key range is read from every run, so the block size grows with sqrt(ngram_count). Large
    # blocks gain more than many threads do: beyond 2 threads, a block may shrink only by half.
    block_size = min(max(math.isqrt(ngram_count * 2048), _MIN_BLOCK_SIZE), _MAX_BLOCK_SIZE)
    max_threads = limit.limit_thread_count(_MAX_THREADS, block_size * record_bytes * 8 // 7, 2)
    threads = min(threads, max(max_threads, 2))
    threads = threads if max_in_flight >= (threads + 2) * _MIN_BLOCK_SIZE else 1
    block_size = max(min(block_size, max_in_flight // (threads + 2)), _MIN_BLOCK_SIZE)
    return MemoryBudget(threads, block_size, min(free_bytes // 3, _MAX_RESIDENT_BYTES))
