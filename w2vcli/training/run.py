"""One training run: encode the corpus, make a plan, and train epoch by epoch."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from w2vcli.corpus.counting import describe_sources
from w2vcli.corpus.encoded import EncodedCorpus, encode_corpus
from w2vcli.data.model import EpochStats, Model, TrainingState
from w2vcli.files.inputs import Source
from w2vcli.progress import SILENT, Progress
from w2vcli.training.checkpointing import Checkpointer
from w2vcli.training.distributed.corpus import encode_shard
from w2vcli.training.engines.base import Engine
from w2vcli.training.engines.exact import ExactEngine
from w2vcli.training.engines.fast import FastEngine
from w2vcli.training.health_checks import check_coverage, check_loss, check_result
from w2vcli.training.plan import Resources, RunPlan, make_plan
from w2vcli.training.starts import Start

_ENGINES = {"exact": ExactEngine, "fast": FastEngine}


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    plan: RunPlan
    epochs: list[EpochStats]  # without a warm-up epoch
    corpus_counts: dict[str, int]
    seconds: float
    trained_word_count: int  # within `seconds`, so without what a checkpoint held
    mpi_traffic: dict[str, int] | None

    def describe(self) -> dict[str, object]:
        """Return the fields of the report."""
        return {
            "settings": self.plan.settings.describe(),
            "plan": self.plan.describe(),
            "instruction_set": self.plan.instruction_set,
            "threads": self.plan.thread_count,
            "mpi": self.mpi_traffic,
            "counts": {
                **self.corpus_counts,
                "rows": len(self.model.input_weights),
                "words_in_vocabulary": [epoch.words for epoch in self.epochs],
                "words_trained": [epoch.kept for epoch in self.epochs],
                "predictions": [epoch.predictions for epoch in self.epochs],
            },
            "training_seconds": self.seconds,
            "words_per_second": self.trained_word_count / self.seconds,
            "loss": [epoch.mean_loss for epoch in self.epochs],
        }


def build_engine(corpus: EncodedCorpus, start: Start, resources: Resources) -> Engine:
    """Return an engine whose model has its initial weights."""
    model = start.make_model(corpus)
    plan = make_plan(corpus, start, model, resources.agree_on_threads())
    return _ENGINES[plan.settings.engine](plan, corpus, model, start, resources.mpi_job)


def run_training(
    sources: Sequence[Source],
    start: Start,
    resources: Resources,
    checkpointer: Checkpointer,
    progress: Progress = SILENT,
) -> TrainingResult:
    settings, name, mpi_job = start.settings, describe_sources(sources), resources.mpi_job
    encode = partial(encode_shard, mpi_job) if mpi_job else encode_corpus
    with encode(
        sources,
        settings,
        resources.thread_count,
        progress,
        start.fixed_vocabulary,
        resources.counting_bytes,
        choose=start.choose_vocabulary,
    ) as corpus:
        check_coverage(len(corpus.known_counts), len(corpus.vocabulary) - 1, name)
        checkpointer.fingerprint_inputs(corpus, start.digest, progress)
        engine = build_engine(corpus, start, resources)
        plan = engine.plan
        checkpointer.record_plan(plan, corpus.ids.block_count, progress)
        progress.note(plan.format_summary())
        start_time = time.perf_counter()
        state = _train_epochs(engine, corpus, start, checkpointer, progress)
        seconds = time.perf_counter() - start_time
    epochs = list(state.epochs[-settings.epochs :])
    with checkpointer.restore_on_failure():
        check_result(engine.model, epochs, settings, name, resources.thread_count)
    counts = {
        "lines": int(corpus.counts[0]),
        "words": int(corpus.counts[1:].sum()),
        "distinct_words": corpus.distinct_word_count,
    }
    word_count = state.words - start.state.words
    return TrainingResult(
        engine.model, plan, epochs, counts, seconds, word_count, engine.gather_traffic()
    )


def _train_epochs(
    engine: Engine,
    corpus: EncodedCorpus,
    start: Start,
    checkpointer: Checkpointer,
    progress: Progress,
) -> TrainingState:
    plan, settings, state = engine.plan, start.settings, start.state
    sync_points = engine.train(state, progress, checkpointer.is_due)
    with checkpointer.defer_signals(), closing(sync_points):
        for state in sync_points:
            remaining = plan.epoch_count - len(state.epochs)
            with checkpointer.restore_on_failure():
                check_loss(state, settings, is_final=not remaining)
            if not state.block and remaining < settings.epochs:
                loss = state.epochs[-1].mean_loss
                progress.note(
                    f"epoch {settings.epochs - remaining} of {settings.epochs}: "
                    f"mean loss {'none' if loss is None else f'{loss:.4f}'}"
                )
            if not remaining:  # before the last save, so that a resumed run does not repeat it
                start.finish(engine.model, corpus, plan.keep_probabilities, plan.thread_count)
            checkpointer.save(engine.model, state, progress)
    return state
