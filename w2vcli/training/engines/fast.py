"""The default engine."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from w2vcli._native import fast
from w2vcli.corpus.distributions import compute_negative_probabilities
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import EpochStats, Model, TrainingState
from w2vcli.progress import Progress
from w2vcli.system.mpi import MpiJob
from w2vcli.system.threads import ThreadPool
from w2vcli.training.distributed.rank_sync import RankSync, make_change_flags
from w2vcli.training.engines.base import Engine
from w2vcli.training.engines.float16 import Float16Storage
from w2vcli.training.engines.write_back import WriteBack
from w2vcli.training.learning_rates import compute_merge_scales, get_initial_rates
from w2vcli.training.local_sync import LocalSync
from w2vcli.training.plan import RunPlan
from w2vcli.training.starts import Start
from w2vcli.training.sync_schedule import slice_rounds


class FastEngine(Engine):
    def __init__(
        self,
        plan: RunPlan,
        corpus: EncodedCorpus,
        model: Model,
        start: Start,
        mpi_job: MpiJob | None,
    ) -> None:
        settings, vocabulary, keep = plan.settings, corpus.vocabulary, plan.keep_probabilities
        model.require_training_memory(settings, plan.copied_row_count)
        thresholds = (keep.astype(np.float64) * (2**32 - 1)).astype(np.uint32)
        super().__init__(plan, corpus, model, thresholds)
        get_scales = partial(compute_merge_scales, vocabulary, keep, settings, plan.rates)
        merge_scales = None
        if plan.thread_sync == "synchronous":
            intervals = plan.thread_schedule.compute_merge_intervals(len(vocabulary))
            merge_scales = get_scales(intervals / plan.thread_count)
        change_flags = make_change_flags(plan, corpus, mpi_job.size) if mpi_job else None
        self._native = fast.Plan(
            self._run,
            instruction_set=plan.instruction_set,
            use_float16=plan.storage == "float16",
            unigram=compute_negative_probabilities(vocabulary, settings.ns_exponent),
            lr_multipliers=plan.rates.multipliers,
            weight_decays=plan.rates.weight_decays,
            multiplier_shift=plan.rates.group_shift,
            worker_count=plan.thread_count,
            hot_row_count=plan.hot_row_count,
            merge_scales=merge_scales,
            rank=mpi_job.rank if mpi_job else 0,
            changed=change_flags,
        )
        self._initialize_weights(start, self._native.randomize_rows)
        self._write_back: WriteBack | None = None
        if settings.subwords:
            block_count = corpus.ids.block_count * settings.epochs
            scales = start.compute_update_scales(model, corpus)
            rank_count = mpi_job.size if mpi_job else 1
            self._write_back = WriteBack(model, plan, scales, block_count, rank_count)
        self._sync = LocalSync(plan, corpus)
        if mpi_job:
            self._sync = RankSync(plan, corpus, model, mpi_job, change_flags, get_scales)
        self._epoch: int | None = None
        self._pending_write_back: Callable[[], None] | None = None

    def gather_traffic(self) -> dict[str, int] | None:
        return self._sync.gather_traffic()

    def train(
        self,
        state: TrainingState,
        progress: Progress,
        should_pause: Callable[[], bool] | None = None,
    ) -> Generator[TrainingState]:
        """Without `should_pause` nothing is saved, so the model is consistent only at the end."""
        plan, is_checkpointed = self.plan, should_pause is not None
        sync_points = super().train(state, progress, should_pause)
        with self._sync.open_run(is_checkpointed), closing(sync_points):
            if plan.storage == "float32" or len(state.epochs) == plan.epoch_count:
                yield from sync_points
                return
            storage = Float16Storage(self.model, self._native, plan.thread_count)
            storage.convert_to_float16()
            for state in sync_points:
                is_last = len(state.epochs) == plan.epoch_count
                if is_checkpointed or is_last:
                    storage.convert_to_float32(is_checkpointed or plan.keeps_output_weights)
                if is_last and not (is_checkpointed or plan.keeps_output_weights):
                    self.model = replace(self.model, output_weights=None, hs_weights=None)
                yield state
                if is_checkpointed and not is_last:
                    storage.convert_to_float16()

    def _run_worker(self, thread_index: int) -> dict[str, Any]:
        return self._native.run_worker(thread_index)

    def _start_segment(self, epoch: int, start: int, target_block_count: int) -> int:
        settings, block_count = self.plan.settings, self._corpus.ids.block_count
        if epoch != self._epoch:
            self._epoch = epoch
            self._native.shuffle_blocks(epoch)
            self._sync.start_epoch(epoch)
        stop = self._sync.choose_segment_stop(start, target_block_count)
        finished_count = epoch - self.plan.has_warmup_epoch  # -1 in a warm-up epoch
        if self._write_back:
            offset = finished_count * block_count
            due_block, run_write_back = self._write_back.find_next(offset + start)
            self._pending_write_back = run_write_back if due_block <= offset + stop else None
            stop = min(stop, due_block - offset)
        self._run.start_segment(epoch, start, stop)
        rounds = slice_rounds(self._sync.thread_rounds, start, stop)
        if finished_count < 0:
            self._native.prepare_segment(rounds, settings.default_learning_rate, 1, 0, 0)
        else:
            alpha, input_ratio = get_initial_rates(settings)
            input_rate = input_ratio * self.plan.rates.input_rate
            self._native.prepare_segment(rounds, alpha, settings.epochs, finished_count, input_rate)
        return stop

    def _run_segment(self, pool: ThreadPool, poll: Callable[[], object]) -> EpochStats:
        return self._sync.run_segment(partial(super()._run_segment, pool), poll)

    def _end_segment(self, stats: EpochStats, should_pause: bool) -> EpochStats | None:
        return self._sync.end_segment(stats, should_pause, self._pending_write_back)
