"""When workers that train their own copies of the rows merge them: synchronous threads, or ranks.

A copy goes stale as fast as its word occurs. So the most frequent rows are merged after every
round, twice as many after every second round, and so on. A cycle of rounds ends by merging all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# [rounds, 2]: the block of the epoch at which a round stops, and the number of rows then merged.
Rounds = NDArray[np.uint64]

EVERY_ROUND_SYNC_ROWS = 1024  # they are about two thirds of a text, and few enough to merge often
# The rounds in an MPI run. More of them cost time, and fewer cost accuracy at 4 and 8 ranks.
_ROUNDS_FOR_TWO_RANKS, _ROUNDS_PER_EXTRA_RANK = 60, 130
_MAX_RANK_DOUBLINGS = 6


@dataclass(frozen=True)
class SyncSchedule:
    round_blocks: int
    every_round_rows: int
    doublings: int  # a cycle has 2^doublings rounds

    @property
    def cycle_blocks(self) -> int:
        return self.round_blocks << self.doublings

    def compute_merge_intervals(self, row_count: int) -> NDArray[np.float64]:
        """Return the number of blocks between two merges of each row."""
        tiers = np.ceil(np.log2(np.arange(1, row_count + 1) / self.every_round_rows))
        return np.asarray(self.round_blocks * 2 ** tiers.clip(0, self.doublings), np.float64)

    def list_rounds(self, epoch: int, block_count: int, row_count: int) -> Rounds:
        numbers = np.arange(1, -(-block_count // self.round_blocks) + 1)
        period = numbers & -numbers  # the largest power of two that divides the number
        merged = np.minimum(self.every_round_rows * period, row_count)
        # Untrained rows move fastest, so the first cycles are short.
        merged[(period >= 1 << self.doublings) | ((period == numbers) & (epoch == 0))] = row_count
        merged[-1] = row_count
        stops = np.minimum(numbers * self.round_blocks, block_count)
        return np.stack([stops, merged], axis=1).astype(np.uint64)


def slice_rounds(rounds: Rounds, start: int, stop: int) -> Rounds:
    """Return the rounds of the segment of blocks [start, stop), which ends by merging every row."""
    inner = rounds[slice(*np.searchsorted(rounds[:, 0], np.array([start + 1, stop], np.uint64)))]
    return np.concatenate([inner, np.array([[stop, rounds[-1, 1]]], np.uint64)])


def make_thread_schedule(thread_count: int) -> SyncSchedule:
    """A thread misses the other threads' updates for a round, which costs accuracy, and each merge
    costs time. So a round has 60 blocks in all for 2 threads, and about 24 from 5 threads on, but
    at least one for each. With more threads a cycle is shorter too."""
    blocks_per_thread = max(120 // thread_count**2, 24 // thread_count, 1)
    doublings = 5 if thread_count < 4 else 4 if thread_count < 8 else 3
    return SyncSchedule(thread_count * blocks_per_thread, EVERY_ROUND_SYNC_ROWS, doublings)


def make_rank_schedule(
    block_count: int, rank_count: int, thread_count: int, row_count: int
) -> SyncSchedule:
    """Each rank trains `block_count` blocks in the run. With more ranks each copy has learned less
    by itself, so they must merge more often."""
    round_count = _ROUNDS_FOR_TWO_RANKS + _ROUNDS_PER_EXTRA_RANK * max(rank_count - 2, 0)
    doublings = (row_count // EVERY_ROUND_SYNC_ROWS).bit_length() - 2
    round_blocks = max(block_count // round_count, thread_count)
    return SyncSchedule(
        round_blocks, EVERY_ROUND_SYNC_ROWS, min(max(doublings, 1), _MAX_RANK_DOUBLINGS)
    )
