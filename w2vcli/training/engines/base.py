"""What all engines do: drive their threads through an epoch, one segment of blocks at a time."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.training_run import Run
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import EpochStats, Model, TrainingState
from w2vcli.progress import Progress
from w2vcli.system.threads import ThreadPool, for_each_range
from w2vcli.training.local_sync import POLL_INTERVAL_SECONDS
from w2vcli.training.plan import RunPlan
from w2vcli.training.starts import Start

_SEGMENT_SECONDS = 0.25  # the latency of a requested sync point
_MAX_SEGMENT_GROWTH = 8


class Engine(ABC):
    def __init__(
        self,
        plan: RunPlan,
        corpus: EncodedCorpus,
        model: Model,
        keep_thresholds: NDArray[np.unsignedinteger],
    ) -> None:
        """`keep_thresholds` has the largest random number that keeps each row's word."""
        self.plan, self.model, self._corpus = plan, model, corpus
        token_infos = np.stack([corpus.rows, keep_thresholds.take(corpus.rows, mode="clip")], 1)
        ids = corpus.ids
        self._run = Run(plan.settings, model, ids.fileno(), ids.block_offsets, token_infos)

    def _initialize_weights(self, start: Start, randomize: Callable[[int, int], None]) -> None:
        matrix, thread_count = self.model.input_weights, self.plan.thread_count
        start.initialize_weights(
            self.model,
            lambda: for_each_range(randomize, len(matrix), matrix.strides[0], thread_count),
            thread_count,
        )

    @abstractmethod
    def _run_worker(self, thread_index: int) -> dict[str, Any]:
        """Train one thread's part of the segment, and return the fields of its `EpochStats`."""

    def _start_segment(self, epoch: int, start: int, target_block_count: int) -> int:
        """Return the block at which the segment stops."""
        self._run.start_segment(epoch, start, self._corpus.ids.block_count)
        return self._corpus.ids.block_count

    def _end_segment(self, stats: EpochStats, should_pause: bool) -> EpochStats | None:
        """Return the statistics since the last sync point if this is one, and otherwise None."""
        return stats if should_pause else None

    def gather_traffic(self) -> dict[str, int] | None:
        return None

    def train(
        self,
        state: TrainingState,
        progress: Progress,
        should_pause: Callable[[], bool] | None = None,
    ) -> Generator[TrainingState]:
        """Yield at each sync point, when no thread runs and the model is consistent: after each
        epoch, and soon after `should_pause` returns True. A state is valid until the next one."""
        ids, word_count = self._corpus.ids, self._corpus.known_word_count
        thread_count, block_count = self.plan.thread_count, ids.block_count
        progress.start("training", word_count * self.plan.epoch_count, "words")

        def poll() -> bool:
            trained_blocks = len(epochs) * block_count + self._run.get_claimed_block_count()
            progress.status(self._format_status(epochs))
            progress.advance_to(word_count * trained_blocks // block_count)
            return should_pause is not None and should_pause()

        epochs, block, partial, stats = list(state.epochs), state.block, state.partial, EpochStats()
        target_block_count = thread_count if should_pause else block_count
        with ThreadPool(thread_count) as pool, ids.wrap_errors():
            try:
                while len(epochs) < self.plan.epoch_count:
                    start, start_time = block, time.monotonic()
                    block = self._start_segment(len(epochs), start, target_block_count)
                    stats = stats.add(self._run_segment(pool, poll))
                    if should_pause:
                        growth = _SEGMENT_SECONDS / (time.monotonic() - start_time + 1e-6)
                        growth = min(growth, _MAX_SEGMENT_GROWTH)
                        target_block_count = max(int((block - start) * growth), thread_count)
                    must_pause = block == block_count or not np.isfinite(stats.loss)
                    if (synced := self._end_segment(stats, poll() or must_pause)) is not None:
                        partial, stats = partial.add(synced), EpochStats()
                        if block == block_count:
                            epochs.append(partial)
                            block, partial = 0, EpochStats()
                        yield TrainingState(epochs, block, partial)
            finally:
                self._run.stop()

    def _format_status(self, epochs: list[EpochStats]) -> str:
        epoch_count = self.plan.settings.epochs
        number = min(len(epochs) + 1 - self.plan.has_warmup_epoch, epoch_count)
        loss = self._run.get_recent_loss() or (epochs and epochs[-1].mean_loss)
        label = f"epoch {number}/{epoch_count}" if number else "warm-up"
        return f"{label}, loss {loss:.3f}" if loss else label

    def _run_segment(self, pool: ThreadPool, poll: Callable[[], object]) -> EpochStats:
        futures = [pool.submit(self._run_worker, i) for i in range(self.plan.thread_count)]
        while True:
            done, pending = wait(futures, POLL_INTERVAL_SECONDS, FIRST_EXCEPTION)
            stats = [EpochStats(**future.result()) for future in futures if future in done]
            if not pending:
                return EpochStats().add(*stats)
            poll()
