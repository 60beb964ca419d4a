"""Train subwords by treating the engine's input rows as a write-back cache of the words' bags.

A word's vector is the mean of its bag of rows, and a mean is linear. So the engine trains whole
words, and each write-back passes their accumulated deltas on to the n-grams."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.subwords import WriteBackPasses
from w2vcli.data.model import Model, allocate_aligned_zeros
from w2vcli.system.threads import for_each_range
from w2vcli.training.plan import RunPlan
from w2vcli.training.subwords import UpdateScales

# The fraction of a word's delta that a row of its bag gets; in fastText each gets all of it. Slower
# private rows leave more for the shared ones to learn, which helps rare words. In skip-gram the
# shared rows overshoot at the full step, which pays only in a short run. All three were chosen by
# the scores on the benchmark corpus and on parts of it.
_PRIVATE_RATE = 0.4
_MIN_SHARED_RATE = 0.5
_SHORT_RUN_TOKENS = 6_000_000

# A write-back's cost is proportional to the (word, n-gram) pairs. With this many trained tokens
# between two write-backs, they add about half to the time of a run at the default settings.
_TOKENS_PER_PAIR = 0.6
_OVERHEAD_PAIRS = 50_000
_MIN_BUDGET_PAIRS = 30_000_000  # about a second of work, which even a short run gets
_SUFFICIENT_WRITE_BACKS = 40
_MIN_BLOCKS_PER_THREAD = 4  # in a shorter segment, the threads would mostly wait for each other

# The input rows as of the last write-back. A key of `Model.extras`, so that checkpoints store it.
_SNAPSHOT = "bases"


class WriteBack:
    def __init__(
        self,
        model: Model,
        plan: RunPlan,
        scales: UpdateScales | None,
        block_count: int,
        rank_count: int = 1,
    ) -> None:
        """`model` has its initial weights. `block_count` is that of the whole run."""
        assert model.ngrams is not None
        self._model, self._thread_count, settings = model, plan.thread_count, plan.settings
        shared, (word_count, stride) = model.ngrams.shared, model.input_weights.shape
        self._ngram_count = shared.row_count
        kept_counts = np.asarray(model.vocabulary.get_counts()) * plan.keep_probabilities
        token_count = max(float(kept_counts[1:].sum(dtype=np.float64)) * settings.epochs, 1)
        shared_rate = np.clip(np.sqrt(_SHORT_RUN_TOKENS / token_count), _MIN_SHARED_RATE, 1)
        pair_count = len(shared.ngrams_by_word.entries) + word_count + _OVERHEAD_PAIRS
        self._schedule = self._compute_schedule(block_count, token_count / rank_count, pair_count)
        snapshot = allocate_aligned_zeros(word_count, stride)
        source = model.extras.get(_SNAPSHOT, model.vectors)

        def copy_rows(start: int, stop: int) -> None:
            snapshot[start:stop, : model.size] = source[start:stop]

        for_each_range(copy_rows, word_count, stride, plan.thread_count)
        model.extras[_SNAPSHOT] = snapshot[:, : model.size]

        scales = scales or UpdateScales(np.ones(word_count), np.ones(shared.row_count))
        # A word keeps the part of its delta that goes to private rows or that n-grams do not get.
        private_counts = shared.bag_sizes - shared.ngrams_by_word.lengths
        released = (1 - _PRIVATE_RATE) * private_counts + shared.ngrams_by_word.sum_values(
            scales.ngrams
        )
        weights = scales.words / shared.bag_sizes
        self._passes = WriteBackPasses(
            ngrams=shared.ngrams_by_word,
            words_by_ngram=shared.list_words_by_ngram(),
            vectors=model.input_weights,
            snapshots=snapshot,
            ngram_rows=model.ngrams.shared_rows,
            ngram_lr_scales=(scales.ngrams * (1 if settings.cbow else shared_rate)).astype(
                np.float32
            ),
            ngram_weights=weights.astype(np.float32),
            transfer_fractions=(weights * released).astype(np.float32),
            word_deltas=allocate_aligned_zeros(word_count, stride // 2),
            ngram_deltas=allocate_aligned_zeros(shared.row_count, stride // 2),
        )

    def _compute_schedule(
        self, block_count: int, token_count: float, pair_count: int
    ) -> NDArray[np.int64]:
        """Return the increasing block indices at which write-backs run; the last is `block_count`.

        It does not depend on timing, so saving a checkpoint does not change the result."""
        min_count = max(min(_MIN_BUDGET_PAIRS / pair_count, _SUFFICIENT_WRITE_BACKS), 2)
        count = max(token_count / (_TOKENS_PER_PAIR * pair_count), min_count)
        min_blocks = _MIN_BLOCKS_PER_THREAD * self._thread_count if self._thread_count > 1 else 1
        count = max(int(min(count, block_count // min_blocks)), 1)
        return np.linspace(0, block_count, count + 1)[1:].round().astype(np.int64)

    def find_next(self, block: int) -> tuple[int, Callable[[], None]]:
        """Return the first block after `block` at which a write-back is due, and its function."""
        due_block = int(self._schedule[self._schedule.searchsorted(block, "right")])
        return due_block, partial(self._write_back, is_last=due_block == self._schedule[-1])

    def _write_back(self, is_last: bool) -> None:
        passes, (word_count, stride) = self._passes, self._model.input_weights.shape
        for_each_range(passes.compute_word_deltas, word_count, stride, self._thread_count)
        for_each_range(passes.update_ngrams, self._ngram_count, stride, self._thread_count)
        for_each_range(passes.update_words, word_count, stride, self._thread_count)
        if is_last:  # the snapshot now equals the vectors
            del self._model.extras[_SNAPSHOT], self._passes
