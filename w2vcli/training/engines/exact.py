"""The engine that follows word2vec.c to the bit."""

from typing import Any

import numpy as np

from w2vcli._native import exact
from w2vcli.corpus.distributions import compute_keep_thresholds
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import Model
from w2vcli.system.mpi import MpiJob
from w2vcli.training.engines.base import Engine
from w2vcli.training.plan import RunPlan
from w2vcli.training.starts import Start


class ExactEngine(Engine):
    def __init__(
        self, plan: RunPlan, corpus: EncodedCorpus, model: Model, start: Start, _: MpiJob | None
    ) -> None:
        super().__init__(plan, corpus, model, compute_keep_thresholds(plan.keep_probabilities))
        native = exact.Plan(
            self._run,
            threads=plan.thread_count,
            subsamples=bool(np.float32(plan.settings.sample) > 0),
            exponent=plan.settings.ns_exponent,
        )
        self._workers = [exact.Worker(native, i) for i in range(plan.thread_count)]
        self._initialize_weights(start, native.randomize_rows)

    def _run_worker(self, thread_index: int) -> dict[str, Any]:
        return self._workers[thread_index].run()
