"""Count a corpus's n-grams."""

from collections.abc import Iterable, Iterator

import numpy as np

from w2vcli._native.ngrams import list_ngrams
from w2vcli.corpus.encoded import Rows
from w2vcli.ngrams.memory_budget import MemoryBudget
from w2vcli.ngrams.sorted_runs import SortedRuns


def chunk_with_history(batches: Iterable[Rows], history: int, size: int) -> Iterator[Rows]:
    """Yield chunks of `size` rows, each prefixed with the preceding `history` rows (0 at first)."""
    pending, pending_count = [np.zeros(history, np.uint32)], 0
    for rows in batches:
        pending.append(rows)
        pending_count += len(rows)
        if pending_count >= size:
            buffer = np.concatenate(pending)
            stop = pending_count - pending_count % size
            yield from (buffer[start : start + history + size] for start in range(0, stop, size))
            pending, pending_count = [buffer[stop:]], pending_count - stop
    if pending_count:
        yield np.concatenate(pending)


def count_ngrams(
    batches: Iterable[Rows], order: int, budget: MemoryBudget, *, for_model: bool = False
) -> SortedRuns:
    """Return each n-gram with its count. csrc/ngrams/ngrams.h defines the keys."""
    return SortedRuns(budget, order, order + 2, "sum").extend(
        lambda rows: list_ngrams(rows, order, for_model),
        chunk_with_history(batches, order - 1, budget.block_size),
    )
