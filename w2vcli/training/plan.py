"""Decide a run's engine, threads, synchronization, storage and learning rates, once."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.fast import list_instruction_sets
from w2vcli._native.words import BLOCK_TOKENS
from w2vcli.corpus.distributions import compute_keep_probabilities
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import Model
from w2vcli.settings import TrainSettings
from w2vcli.system.mpi import MpiJob
from w2vcli.training.learning_rates import RowRates
from w2vcli.training.starts import Start
from w2vcli.training.sync_schedule import SyncSchedule, make_rank_schedule, make_thread_schedule

# Each hogwild thread trains its own copy of the most frequent rows. Eight times as many would be up
# to a tenth faster, but cost a third of a point of accuracy on text, and over a point on a graph.
HOT_ROW_COUNT = 512

# Threads that each see only a little text pull the model in different directions, and would save
# no noticeable time.
MIN_WORDS_PER_THREAD = 1_000_000

# Converting costs more than it saves while a model is mostly in the caches. CBOW computes less for
# each row, so it gains sooner, above all when its rows pass between cores on different dies.
MIN_FLOAT16_BYTES = {"cbow": 2**25, "skip-gram": 2**27}
_MIN_FLOAT16_RATE = 0.2  # of the default learning rate; smaller steps are lost in the rounding


@dataclass(frozen=True)
class Resources:
    """What a run may use, and what its caller needs from it."""

    thread_count: int
    instruction_set: str
    counting_bytes: int | None = None  # --memory
    mpi_job: MpiJob | None = None
    needs_output_weights: bool = True  # if not, float16 storage never converts them back

    def agree_on_threads(self) -> Resources:
        """All ranks must train with one thread count, since their segments follow from it."""
        counts = self.mpi_job.gather(self.thread_count) if self.mpi_job else [self.thread_count]
        return replace(self, thread_count=min(counts))


@dataclass(frozen=True, eq=False)
class RunPlan:
    settings: TrainSettings
    start_kind: str
    has_warmup_epoch: bool  # it fits the output weights first, and leaves the input weights alone
    instruction_set: str
    thread_count: int
    thread_sync: Literal["none", "hogwild", "synchronous"]
    thread_schedule: SyncSchedule
    rank_schedule: SyncSchedule | None
    storage: Literal["float32", "float16"]
    keeps_output_weights: bool
    hot_row_count: int
    copied_row_count: int  # of each matrix, for all threads and the MPI exchange
    keep_probabilities: NDArray[np.float32]  # [vocabulary rows]
    rates: RowRates

    @property
    def epoch_count(self) -> int:
        return self.settings.epochs + self.has_warmup_epoch

    def describe(self) -> dict[str, object]:
        return {
            "start": self.start_kind,
            "warmup_epoch": self.has_warmup_epoch,
            "engine": self.settings.engine,
            "thread_sync": self.thread_sync,
            "storage": self.storage,
        }

    def format_summary(self) -> str:
        return (
            f"training with {self.thread_count} thread(s) on {self.instruction_set}: "
            + ", ".join(f"{name} {value}" for name, value in self.describe().items())
        )


def _should_use_float16(model: Model, settings: TrainSettings, instruction_set: str) -> bool:
    return (
        len(model.matrices) == 2
        and not (settings.subwords or model.pretrained_only_words)  # write-backs read float32
        and 2 * model.input_weights.nbytes >= MIN_FLOAT16_BYTES[settings.model_name]
        and settings.learning_rate >= _MIN_FLOAT16_RATE * settings.default_learning_rate
        and instruction_set in list_instruction_sets(use_float16=True)
    )


def make_plan(corpus: EncodedCorpus, start: Start, model: Model, resources: Resources) -> RunPlan:
    """A pure function: it reads the sizes and counts of its arguments, and changes nothing."""
    settings, row_count, block_count = (
        start.settings,
        len(corpus.vocabulary),
        corpus.ids.block_count,
    )
    is_fast, mpi_job = settings.engine == "fast", resources.mpi_job
    # An exact thread drops the sentence that crosses the end of its shard, so no shard may be tiny.
    useful_count = corpus.known_word_count * settings.epochs // MIN_WORDS_PER_THREAD
    max_thread_count = useful_count // (mpi_job.size if mpi_job else 1) if is_fast else block_count
    thread_count = max(min(resources.thread_count, max_thread_count), 1)
    is_synchronous = settings.deterministic and thread_count > 1
    schedule = make_thread_schedule(thread_count)
    has_hot_rows = is_fast and thread_count > 1 and not is_synchronous
    hot_row_count = min(HOT_ROW_COUNT, row_count) if has_hot_rows else 0
    rows_per_thread = 2 * hot_row_count  # a copy and its snapshot
    if is_synchronous:
        rows_per_thread = min(schedule.cycle_blocks // thread_count * BLOCK_TOKENS, row_count)
    # Pretrained rows must keep their bytes, and the MPI exchange reads float32.
    allows_float16 = is_fast and not start.has_pretrained_rows and not mpi_job
    is_float16 = allows_float16 and _should_use_float16(model, settings, resources.instruction_set)
    keep = compute_keep_probabilities(corpus.vocabulary, settings.sample)
    return RunPlan(
        settings,
        start.kind,
        start.has_warmup_epoch,
        resources.instruction_set if is_fast else "portable",
        thread_count,
        "synchronous" if is_synchronous else "hogwild" if thread_count > 1 else "none",
        schedule,
        make_rank_schedule(block_count * settings.epochs, mpi_job.size, thread_count, row_count)
        if mpi_job
        else None,
        "float16" if is_float16 else "float32",
        resources.needs_output_weights or not is_float16,
        hot_row_count,
        thread_count * rows_per_thread + (row_count if mpi_job else 0),
        keep,
        start.compute_rates(corpus.vocabulary, keep),
    )
