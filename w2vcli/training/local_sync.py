"""Where the fast engine's segments end, in one process. `RankSync` extends this for MPI."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import EpochStats
from w2vcli.training.plan import RunPlan

POLL_INTERVAL_SECONDS = 0.1

type Poll = Callable[[], object]


class LocalSync:
    def __init__(self, plan: RunPlan, corpus: EncodedCorpus) -> None:
        self._plan = plan
        self._block_count, self._row_count = corpus.ids.block_count, len(corpus.vocabulary)

    def open_run(self, is_checkpointed: bool) -> AbstractContextManager[object]:
        return nullcontext()

    def start_epoch(self, epoch: int) -> None:
        rounds = self._plan.thread_schedule.list_rounds(epoch, self._block_count, self._row_count)
        self.thread_rounds = rounds
        self._cycle_stops = rounds[rounds[:, 1] == self._row_count, 0].astype(np.int64)

    def choose_segment_stop(self, start: int, target_block_count: int) -> int:
        """Synchronous threads stop only between cycles, so stopping does not change the result."""
        stop = min(start + target_block_count, self._block_count)
        if self._plan.thread_sync == "synchronous":
            return int(self._cycle_stops[self._cycle_stops.searchsorted(stop)])
        return stop

    def run_segment(self, run_workers: Callable[[Poll], EpochStats], poll: Poll) -> EpochStats:
        return run_workers(poll)

    def end_segment(
        self, stats: EpochStats, should_pause: bool, write_back: Callable[[], None] | None
    ) -> EpochStats | None:
        """Return the statistics since the last sync point if this is one, and otherwise None."""
        if write_back:
            write_back()
        return stats if should_pause else None

    def gather_traffic(self) -> dict[str, int] | None:
        return None
