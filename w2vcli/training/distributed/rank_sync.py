"""Synchronize the ranks of an MPI job: each round ends with an exchange of row deltas."""

from collections.abc import Callable
from concurrent.futures import wait

import numpy as np
from numpy.typing import NDArray

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import EpochStats, Model
from w2vcli.system.mpi import MpiJob
from w2vcli.system.threads import ThreadPool
from w2vcli.training.distributed.row_exchange import COARSE_BITS, FINE_BITS, Exchange
from w2vcli.training.local_sync import POLL_INTERVAL_SECONDS, LocalSync, Poll
from w2vcli.training.plan import RunPlan

ChangeFlags = NDArray[np.uint8]  # [3, rows], for the input, output and Huffman matrices

_MAX_SEGMENT_BLOCKS = 1024  # for each thread; within a long round, the ranks poll this often
# Training waits for the merge of the first rows. They move so fast that a late one costs accuracy.
BLOCKING_SYNC_ROWS = 8192
_DENSE_OCCURRENCES = 2  # between merges, so that about nine in ten of even the rarest rows change


def make_change_flags(plan: RunPlan, corpus: EncodedCorpus, rank_count: int) -> ChangeFlags | None:
    """Return None if most rows change between merges, so that sending all of them is faster."""
    assert plan.rank_schedule is not None
    counts = np.asarray(corpus.vocabulary.get_counts())
    epochs = plan.rank_schedule.compute_merge_intervals(len(counts)) / corpus.ids.block_count
    min_occurrences = (counts * epochs.clip(max=1))[1:].min(initial=np.inf)
    is_dense = min_occurrences >= _DENSE_OCCURRENCES * rank_count
    return None if is_dense else np.zeros((3, len(counts)), np.uint8)


class RankSync(LocalSync):
    def __init__(
        self,
        plan: RunPlan,
        corpus: EncodedCorpus,
        model: Model,
        mpi_job: MpiJob,
        change_flags: ChangeFlags | None,
        get_merge_scales: Callable[[NDArray[np.float64]], NDArray[np.float32]],
    ) -> None:
        """`model` has its initial weights, which the exchanges copy as their snapshots."""
        super().__init__(plan, corpus)
        assert plan.rank_schedule is not None
        self._schedule, self._mpi_job, row_count = plan.rank_schedule, mpi_job, self._row_count
        self._is_dense = change_flags is None
        self._flags = np.ones((3, row_count), np.uint8) if change_flags is None else change_flags
        self._deferred_flags: ChangeFlags | None = None  # for an exchange during the next segment
        self._pool = ThreadPool(plan.thread_count + 1)  # one more waits for the training
        scales = get_merge_scales(self._schedule.compute_merge_intervals(row_count))
        self._exchanges = {
            i: Exchange(mpi_job, matrix[:row_count], scales[i], self._pool, plan.thread_count)
            for i, matrix in enumerate(
                (model.input_weights, model.output_weights, model.hs_weights)
            )
            if matrix is not None
        }
        self._round_count = 0

    def open_run(self, is_checkpointed: bool) -> ThreadPool:
        self._is_checkpointed = is_checkpointed
        return self._pool

    def gather_traffic(self) -> dict[str, int]:
        sent = self._mpi_job.gather(sum(each.bytes_sent for each in self._exchanges.values()))
        return {"ranks": len(sent), "rounds": self._round_count, "bytes_sent": sum(sent)}

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        self._is_last_epoch = epoch == self._plan.epoch_count - 1
        rounds = self._schedule.list_rounds(epoch, self._block_count, self._row_count)
        self._round_stops, self._round_row_counts = rounds.astype(np.int64).T.copy()

    def choose_segment_stop(self, start: int, target_block_count: int) -> int:
        index = self._round_stops.searchsorted(start, "right")
        block_count = _MAX_SEGMENT_BLOCKS * self._plan.thread_count
        if not self._plan.settings.deterministic:  # where segments stop changes the result
            block_count = min(block_count, *self._mpi_job.gather(target_block_count))
        stop = min(int(self._round_stops[index]), start + block_count)
        ends_round = stop == self._round_stops[index]
        self._due_row_count = int(self._round_row_counts[index]) if ends_round else 0
        return stop

    def _exchange_rows(
        self, flags: ChangeFlags, start_row: int, bits: int, *, is_final: bool = False
    ) -> None:
        for i, exchange in self._exchanges.items():
            exchange.merge_rows(flags[i], start_row, bits, is_final=is_final)

    def run_segment(self, run_workers: Callable[[Poll], EpochStats], poll: Poll) -> EpochStats:
        """Exchange the last round's rarer rows while this one trains. Only this thread may call
        MPI."""
        flags, self._deferred_flags = self._deferred_flags, None
        if flags is None:
            return run_workers(poll)
        training = self._pool.submit(run_workers, lambda: None)
        with self._mpi_job.overlap_transfers(training):
            self._exchange_rows(flags, BLOCKING_SYNC_ROWS, COARSE_BITS)
        while wait([training], POLL_INTERVAL_SECONDS).not_done:
            poll()
        return training.result()

    def end_segment(
        self, stats: EpochStats, should_pause: bool, write_back: Callable[[], None] | None
    ) -> EpochStats | None:
        """A sync point needs every row merged. A deterministic run waits until that is due."""
        row_count, is_deterministic = self._due_row_count, self._plan.settings.deterministic
        should_pause = self._mpi_job.barrier(should_pause or self._mpi_job.stop_event.is_set())
        if write_back or (should_pause and not is_deterministic):
            row_count = self._row_count
        if not row_count:
            return None
        flags, is_complete = self._flags[:, :row_count].copy(), row_count == self._row_count
        self._flags[:, :row_count] = self._is_dense
        if is_deterministic:  # whether it pauses must not change the result
            self._exchange_rows(flags, 0, FINE_BITS, is_final=is_complete)
        elif write_back or (should_pause and (self._is_checkpointed or self._is_last_epoch)):
            self._exchange_rows(flags, 0, FINE_BITS, is_final=True)
        else:
            self._exchange_rows(flags[:, :BLOCKING_SYNC_ROWS], 0, FINE_BITS)
            has_more = row_count > BLOCKING_SYNC_ROWS
            self._deferred_flags = flags[:, BLOCKING_SYNC_ROWS:] if has_more else None
        self._round_count += 1
        if write_back:  # every rank computes the same one, so nothing is sent
            write_back()
            self._exchanges[0].update_snapshot()
        if not (should_pause and is_complete):
            return None
        self._mpi_job.stop_event.clear()
        return EpochStats().add(*self._mpi_job.gather(stats))
