"""How a run begins and ends. The subclasses are `ResumedStart` and warm_start.py's `WarmStart`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable
from w2vcli.corpus.counting import choose_vocabulary
from w2vcli.corpus.encoded import EncodedCorpus, VocabularyChooser
from w2vcli.data.model import Model, TrainingState
from w2vcli.data.rare_counts import RareCounts
from w2vcli.formats.checkpoint import Checkpoint
from w2vcli.settings import TrainSettings
from w2vcli.training.learning_rates import RowRates, compute_fresh_rates
from w2vcli.training.rare_words import GrowingVocabulary
from w2vcli.training.subwords import UpdateScales, flatten_spectrum, scale_initial_rows


class Start:
    """A run from random weights. `fixed_vocabulary` replaces the corpus's own."""

    kind = "fresh"
    state = TrainingState()
    has_warmup_epoch = has_pretrained_rows = False
    digest: str | None = None  # of the pretrained model

    def __init__(
        self,
        settings: TrainSettings,
        fixed_vocabulary: WordTable | None = None,
        is_checkpointed: bool = False,
    ) -> None:
        self.settings, self.fixed_vocabulary = settings, fixed_vocabulary
        # Only a checkpoint keeps the counts of the words under --min-count.
        self._growing = GrowingVocabulary(WordTable(), RareCounts())
        self.choose_vocabulary: VocabularyChooser = (
            self._growing.choose_vocabulary if is_checkpointed else choose_vocabulary
        )

    def make_model(self, corpus: EncodedCorpus) -> Model:
        model = Model.allocate(corpus.vocabulary, self.settings)
        return replace(model, rare_counts=self._growing.rare_counts)

    def adopt_model(self, model: Model) -> None:
        """Prepare to finish a checkpoint's `model`, in place of `make_model`."""

    def compute_rates(self, vocabulary: WordTable, keep: NDArray[np.float32]) -> RowRates:
        """`keep` is each word's probability of surviving subsampling."""
        return compute_fresh_rates(
            np.asarray(vocabulary.get_counts())[1:] * keep[1:], self.settings
        )

    def initialize_weights(
        self, model: Model, randomize: Callable[[], None], thread_count: int
    ) -> None:
        randomize()
        if self.settings.subwords:
            scale_initial_rows(model)

    def compute_update_scales(self, model: Model, corpus: EncodedCorpus) -> UpdateScales | None:
        return None

    def finish(
        self, model: Model, corpus: EncodedCorpus, keep: NDArray[np.float32], thread_count: int
    ) -> None:
        """Adjust the weights after the last epoch."""
        if self.settings.subwords:
            flatten_spectrum(model, self.settings, thread_count)


class ResumedStart(Start):
    """A run from a checkpoint, which ends as its `original` start would have."""

    kind = "resumed"

    def __init__(self, saved: Checkpoint, original: Start) -> None:
        vocabulary = original.fixed_vocabulary
        if not saved.can_replay_start:
            original, vocabulary = Start(saved.settings), saved.model.vocabulary
        elif saved.settings.max_vocab:  # the ranking of words is not part of the format
            vocabulary = vocabulary or saved.model.vocabulary
        self.settings, self.fixed_vocabulary = original.settings, vocabulary
        self.choose_vocabulary, self.digest = original.choose_vocabulary, original.digest
        self.has_pretrained_rows = original.has_pretrained_rows
        self.state, self.has_warmup_epoch = saved.state, saved.fingerprint.warmup_epoch
        self._model, self._original = saved.model, original

    def make_model(self, corpus: EncodedCorpus) -> Model:
        self._original.adopt_model(self._model)
        return self._model

    def compute_rates(self, vocabulary: WordTable, keep: NDArray[np.float32]) -> RowRates:
        return self._original.compute_rates(vocabulary, keep)

    def initialize_weights(
        self, model: Model, randomize: Callable[[], None], thread_count: int
    ) -> None:
        pass

    def compute_update_scales(self, model: Model, corpus: EncodedCorpus) -> UpdateScales | None:
        return self._original.compute_update_scales(model, corpus)

    def finish(
        self, model: Model, corpus: EncodedCorpus, keep: NDArray[np.float32], thread_count: int
    ) -> None:
        self._original.finish(model, corpus, keep, thread_count)
