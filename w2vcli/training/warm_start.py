"""Start from a pretrained model, and end in that model's vector space."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.data.model import NORM_DIVISORS, Model
from w2vcli.data.subwords import get_subwords
from w2vcli.data.vector_set import Matrix, normalize_rows
from w2vcli.errors import warn
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import TrainSettings
from w2vcli.system.threads import split_row_ranges
from w2vcli.training import subwords
from w2vcli.training.learning_rates import RowRates, compute_input_rate, compute_multipliers
from w2vcli.training.pretrained import PretrainedModel
from w2vcli.training.rare_words import GrowingVocabulary, look_up_counts
from w2vcli.training.shrinkage import compute_curvatures, shrink_toward_pretrained
from w2vcli.training.starts import Start

# (min, max) median L2 norm of frequent words' vectors at the default learning rate. Pretrained
# vectors outside this range are rescaled: below it, SGD updates overwhelm them; above it, new
# words do not converge.
_TYPICAL_NORM_RANGE = (2, 14)
_MIN_RESCALED_NORM = 2.7  # the median norm after rescaling is between this and twice this
_MAX_NORM_RATIO = 4  # to the median; one step against a longer row would overwrite an output row
_NEW_ROW_SCALE = 1 / 8  # a new word's few occurrences might never undo its random initialization
# A vector file's corpus is assumed to be at least this many times the new text, as in a weekly run.
_MIN_HISTORY_RATIO = 7
_COUNT_TOLERANCE = 0.3  # about the relative noise in the count of a word seen a dozen times


def _compute_stable_order(
    old_rows: NDArray[np.uint32], old_counts: NDArray[np.uint64], counts: NDArray[np.uint64]
) -> NDArray[np.uint32]:
    """Return `</s>`, then the rows by falling count. `old_rows` keep their order until a count is
    far from what its rank implies, so that the top K words change little between updates."""
    old_rows, old_counts = old_rows[old_rows != 0], old_counts[old_rows != 0]
    keys, ranks = counts.astype(np.float64), np.full(len(counts), len(old_rows))
    implied = np.sort(old_counts)[::-1] * (keys[old_rows].sum() / max(float(old_counts.sum()), 1))
    is_stable = abs(keys[old_rows] - implied) <= _COUNT_TOLERANCE * implied
    keys[old_rows[is_stable]], keys[0] = implied[is_stable], np.inf
    ranks[old_rows] = np.arange(len(old_rows))
    return np.lexsort((ranks, -keys)).astype(np.uint32)


class WarmStart(Start):
    kind = "warm"
    has_pretrained_rows = True

    def __init__(
        self,
        pretrained: PretrainedModel,
        settings: TrainSettings,
        fixed_vocabulary: WordTable | None = None,
        is_checkpointed: bool = False,
        progress: Progress = SILENT,
    ) -> None:
        self.settings, self.fixed_vocabulary = settings, fixed_vocabulary
        self.has_warmup_epoch = not pretrained.has_output_weights_for(settings)
        self.digest = pretrained.compute_digest() if is_checkpointed else None
        self._pretrained, self._progress = pretrained, progress
        self._growing = GrowingVocabulary(pretrained.word_table, pretrained.rare_counts)
        self.choose_vocabulary = self._growing.choose_vocabulary

    def _drop_excluded_words(self, vocabulary: WordTable, max_row_count: int) -> WordTable:
        old = self._pretrained
        self._pretrained, dropped = old.drop_excluded_words(vocabulary, max_row_count)
        self._progress.note(f"dropping {len(dropped) - 1:,} words of {old.name}")
        return dropped

    def adopt_model(self, model: Model) -> None:
        if self.fixed_vocabulary is not None or self.settings.max_vocab:
            self._drop_excluded_words(model.vocabulary, len(model.input_weights))

    def _compute_norm_divisors(self) -> NDArray[np.float32] | None:
        """Return a power of two for each pretrained row that brings it under the norm limit.

        Output weights that are reused were fitted to the rows as they are, so they decide."""
        if not self.has_warmup_epoch or not len(norms := self._pretrained.compute_norms()):
            return self._pretrained.norm_divisors
        matrix = self._pretrained.vectors.matrix
        row_norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))
        excess = row_norms / (_MAX_NORM_RATIO * float(np.median(norms)))
        if excess.max() <= 1:
            return None
        return np.asarray(np.exp2(np.ceil(np.log2(excess.clip(1)))), np.float32)

    def _choose_scale(self) -> float:
        """Return a power of two, so that a row that is not trained keeps its bytes."""
        old = self._pretrained
        if old.scale is not None or not len(norms := old.compute_norms()):
            return old.scale or 1
        norm, (min_norm, max_norm) = float(np.median(norms)), _TYPICAL_NORM_RANGE
        if min_norm <= norm <= max_norm:
            return 1
        return math.pow(2, np.clip(math.ceil(math.log2(_MIN_RESCALED_NORM / norm)), -60, 60))

    def make_model(self, corpus: EncodedCorpus) -> Model:
        """Return a model with a row for every old and new word, and no weights yet."""
        vocabulary, max_vocab = corpus.vocabulary, self.settings.max_vocab
        if self.fixed_vocabulary is not None:
            self._drop_excluded_words(vocabulary, len(vocabulary))
        elif max_vocab:
            self._growing.add_rare_words(self._drop_excluded_words(vocabulary, 1 + max_vocab))
        old = self._pretrained
        rows, old_counts = old.find_rows(vocabulary), old.row_counts
        if np.isin(rows, (0, NO_WORD)).all():
            warn(f"{old.name}: shares no word with the corpus, so training starts from nothing")
        is_absent = rows == NO_WORD
        model = Model.allocate(vocabulary, self.settings, [*compress(old.vectors.words, is_absent)])
        counts = corpus.row_counts + look_up_counts(old.word_table, vocabulary)
        counts += old.rare_counts.get_counts(old.rare_counts.hash_words(vocabulary))
        total_counts, rows = np.append(counts, old_counts[is_absent]), self._find_model_rows(model)
        if (divisors := self._compute_norm_divisors()) is not None:
            model.extras[NORM_DIVISORS] = np.ones(len(model.input_weights), np.float32)
            model.extras[NORM_DIVISORS][rows] = divisors
        return replace(
            model,
            total_counts=total_counts,
            order=_compute_stable_order(rows, old_counts, total_counts),
            rare_counts=self._growing.rare_counts,
            scale=self._choose_scale(),
        )

    def _find_model_rows(self, model: Model) -> NDArray[np.uint32]:
        """Return the row in `model` of each pretrained row."""
        rows = self._pretrained.find_rows(model.vocabulary)
        rows[rows == NO_WORD] = np.arange(len(model.vocabulary), len(model.input_weights))
        return rows

    def _pair_matrices(self, model: Model) -> list[tuple[Matrix, Matrix, np.float32]]:
        """Return (new, pretrained, scale between them) for each matrix that is pretrained."""
        old = self._pretrained.vectors
        pairs = [(model.vectors, old.matrix, np.float32(model.scale))]
        if (output := model.context_vectors) is not None and old.predictor is not None:
            pairs.append((output, old.predictor.output_weights, np.float32(1 / model.scale)))
        return pairs

    def initialize_weights(
        self, model: Model, randomize: Callable[[], None], thread_count: int
    ) -> None:
        randomize()
        model.input_weights[: len(model.vocabulary)] *= np.float32(_NEW_ROW_SCALE)
        rows = self._find_model_rows(model)
        for matrix, old, scale in self._pair_matrices(model):
            for start, stop in split_row_ranges(len(rows), old.strides[0]):
                matrix[rows[start:stop]] = old[start:stop] * scale
        if NORM_DIVISORS in model.extras:
            model.vectors[:] /= model.extras[NORM_DIVISORS][:, None]
        if model.ngrams:
            is_old = np.zeros(len(model.input_weights), bool)
            is_old[rows] = True
            old_subwords = get_subwords(self._pretrained.vectors.get_oov_vector)
            subwords.initialize_from_pretrained(model, old_subwords, is_old, thread_count)

    def compute_update_scales(self, model: Model, corpus: EncodedCorpus) -> subwords.UpdateScales:
        old_counts, new_counts = np.zeros((2, len(model.input_weights)))
        old_counts[self._find_model_rows(model)] = self._pretrained.row_counts.clip(1)
        new_counts[: len(model.vocabulary)] = corpus.row_counts
        return subwords.compute_update_scales(model, old_counts, new_counts, self.settings)

    def _compute_input_rate(self, vocabulary: WordTable, keep: NDArray[np.float32]) -> float:
        """Return the input rate of a fresh run on all the text so far."""
        counts, old = np.asarray(vocabulary.get_counts(), np.float64), self._pretrained
        if old.vectors.counts is None:  # a log need not follow the Zipf estimate
            counts = counts + _MIN_HISTORY_RATIO * counts
        else:
            counts = counts + look_up_counts(old.word_table, vocabulary)
        return compute_input_rate((counts * keep)[1:], self.settings)

    def compute_rates(self, vocabulary: WordTable, keep: NDArray[np.float32]) -> RowRates:
        """Only new words get the higher rate of rare ones. The prior is the pretrained model, so
        there is no weight decay."""
        kept_counts = np.asarray(vocabulary.get_counts())[1:] * keep[1:]
        multipliers = compute_multipliers(kept_counts, self.settings, group_shift=0)
        rows = self._pretrained.find_rows(vocabulary)
        rate = 0 if self.settings.freeze else self._compute_input_rate(vocabulary, keep)
        multipliers[rows[rows != NO_WORD]] = rate
        return RowRates(1, multipliers, np.zeros_like(multipliers), group_shift=0)

    def finish(
        self, model: Model, corpus: EncodedCorpus, keep: NDArray[np.float32], thread_count: int
    ) -> None:
        """Shrink each old row's change by the ratio of its new count to its old one."""
        vocabulary, settings, pretrained = corpus.vocabulary, self.settings, self._pretrained
        rows = pretrained.find_rows(vocabulary)
        old_rows = np.flatnonzero((rows != NO_WORD) & (rows != 0))
        new_rows = rows[old_rows].astype(np.int64)
        pairs = self._pair_matrices(model)[: 1 if self.has_warmup_epoch else 2]
        trained_fractions = np.append(0, keep[1:].astype(np.float64))  # `</s>` is never trained
        new_counts = corpus.row_counts * trained_fractions
        output = model.vectors if model.context_vectors is None else model.context_vectors
        curvatures = [
            compute_curvatures(other[: len(vocabulary)], new_counts)
            for other in (output, model.vectors)[: len(pairs)]
            if settings.init_weight and not settings.freeze
        ]
        if NORM_DIVISORS in model.extras:
            model.vectors[:] *= model.extras[NORM_DIVISORS][:, None]
        if settings.freeze:
            for matrix, old, scale in pairs:
                matrix[new_rows] = old[old_rows] * scale
        elif settings.init_weight:
            old_counts = look_up_counts(pretrained.word_table, vocabulary) * trained_fractions
            if pretrained.vectors.counts is None:  # an estimate, which may be far too low
                min_total = _MIN_HISTORY_RATIO * new_counts.sum()
                old_counts *= max(min_total / max(old_counts.sum(), 1), 1)
                old_counts = np.maximum(old_counts, new_counts)
            rates = (self._compute_input_rate(vocabulary, keep), 1)[: len(pairs)]
            for (matrix, old, scale), curvature, rate in zip(pairs, curvatures, rates, strict=True):
                prior = old[old_rows] * scale
                # A row of zeros, such as an output row that was never trained, is no evidence.
                counts = old_counts[new_rows] * prior.any(axis=1), new_counts[new_rows]
                shrink_toward_pretrained(
                    matrix, new_rows, prior, counts, curvature, rate, settings, thread_count
                )
        self._restore_common_norm(model, new_rows if settings.freeze else new_rows[:0])

    def _restore_common_norm(self, model: Model, frozen_rows: NDArray[np.int64]) -> None:
        """Users of normalized vectors take dot products for cosines, so they stay normalized."""
        norms = self._pretrained.compute_norms()
        if len(norms) > 1 and norms.max() < 1.01 * norms.min():
            trained = np.setdiff1d(np.arange(1, len(model.vocabulary)), frozen_rows)
            norm = np.float32(np.median(norms) * model.scale)
            model.vectors[trained] = normalize_rows(model.vectors[trained]) * norm
