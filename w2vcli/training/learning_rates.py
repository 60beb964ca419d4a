"""The fast engine's learning rate for each row, and the scales of its merges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import BLOCK_TOKENS, WordTable
from w2vcli.corpus.distributions import compute_negative_probabilities
from w2vcli.settings import TrainSettings

# Rows of similar counts share a multiplier, 64 at a time, so that the table stays in the cache.
GROUP_SHIFT = 6

# A row's extra rate has halved once its word takes about this many steps in the run. It was chosen
# by the scores and the loss on the benchmark corpus.
_HALF_BOOST_STEPS = 500
_RARE_FRACTION, _MIN_STEPS = 1 / 8, 100  # see _compute_rare_count
_MIN_INPUT_RATE = 0.25  # chosen by the scores on graphs
# Of the Gaussian prior on input rows. Sampled negatives leave noise in the directions that the data
# does not fix, and only the prior removes it. Chosen by the scores and the overlap between seeds.
_PRIOR_PRECISION = 8
# A copy of a row has mostly converged after this many steps, so that summing the copies overshoots.
_CONVERGENCE_STEPS = 4
# Keeps a merge of many workers from summing them all, which is how training diverges.
_MAX_EXTRA_SCALE = 5
# With subwords: the fraction of the rate that an input row gets in CBOW, and a rare word's
# multiplier. They were chosen by the scores and the loss on the benchmark corpus.
_SUBWORD_INPUT_RATE = 0.55
_SUBWORD_MULTIPLIER, _SUBWORD_HALF_BOOST_STEPS = 3, 1000


class RowRates(NamedTuple):
    """For the input rows. Each array has an entry for every 2^`group_shift` rows."""

    input_rate: float  # a fraction of the learning rate, for all rows
    multipliers: NDArray[np.float32]
    weight_decays: NDArray[np.float32]
    group_shift: int


def get_initial_rates(settings: TrainSettings) -> tuple[float, float]:
    """Return the output rows' learning rate, and the input rows' as a fraction of it.

    With subwords, every word that shares its n-grams also moves an input row, and CBOW's output
    rows would lag. They get up to twice the rate, which gains two points of accuracy."""
    alpha = settings.learning_rate
    if not (settings.subwords and settings.cbow and not settings.hs):
        return alpha, 1
    output_alpha = max(alpha, 2 * min(alpha, settings.default_learning_rate))
    return output_alpha, _SUBWORD_INPUT_RATE * alpha / output_alpha


def _compute_rare_count(kept_counts: NDArray[np.float64], epochs: int) -> float:
    """Return the count below which a row lags: behind the typical token's row, or because the run
    is short. Most words of a text are below it, and hardly any nodes of a graph."""
    typical_count = float(np.exp(np.average(np.log(kept_counts), weights=kept_counts)))
    return max(_RARE_FRACTION * typical_count, _MIN_STEPS / epochs)


def compute_input_rate(kept_counts: NDArray[np.float64], settings: TrainSettings) -> float:
    """CBOW adds the whole error to every word of the window, not each word's part of it. Rare words
    need that long step. Where under half of the words are rare, it mostly adds noise."""
    rare_fraction = np.mean(kept_counts < _compute_rare_count(kept_counts, settings.epochs))
    return float(np.clip(2 * rare_fraction, _MIN_INPUT_RATE, 1)) if settings.cbow else 1


def _get_group_counts(kept_counts: NDArray[np.float64], group_size: int) -> NDArray[np.float64]:
    """Return the count of each group's first row. Row 0, `</s>`, takes that of row 1."""
    return np.concatenate([kept_counts[:1], kept_counts])[::group_size]


def compute_multipliers(
    kept_counts: NDArray[np.float64],
    settings: TrainSettings,
    group_shift: int = GROUP_SHIFT,
) -> NDArray[np.float32]:
    """At word2vec.c's rate, a word that occurs a few hundred times in the run does not converge.
    Its input row gets up to five times the rate in skip-gram and twice in CBOW, unless the user has
    already raised it. The other words keep word2vec.c's rate."""
    limit = _SUBWORD_MULTIPLIER if settings.subwords else 2 if settings.cbow else 5
    limit = 1 if settings.hs else limit
    extra = np.clip(limit * settings.default_learning_rate / settings.learning_rate, 1, limit) - 1
    step_count = _SUBWORD_HALF_BOOST_STEPS if settings.subwords else _HALF_BOOST_STEPS
    rare_count = _compute_rare_count(kept_counts, settings.epochs)
    half_count = min(step_count / settings.epochs, rare_count)
    counts = _get_group_counts(kept_counts, 1 << group_shift)
    return np.asarray(1 + extra / (1 + counts / half_count), np.float32)


def compute_weight_decays(
    kept_counts: NDArray[np.float64], settings: TrainSettings
) -> NDArray[np.float32]:
    """Return each group's L2 penalty per occurrence.

    The run's total falls in proportion past the default epochs. A long run averages out its own
    noise, and decay would pull a log's rare items to their cluster's center, above the popular
    ones. With subwords there is none, since it would reach the shared n-grams and cost accuracy."""
    precision = _PRIOR_PRECISION * min(TrainSettings.epochs / settings.epochs, 1) ** 2
    counts = _get_group_counts(kept_counts, 1 << GROUP_SHIFT)
    return np.asarray(precision * (not settings.subwords) / counts.clip(1), np.float32)


def compute_fresh_rates(kept_counts: NDArray[np.float64], settings: TrainSettings) -> RowRates:
    """`kept_counts` has each word's expected count after subsampling, without `</s>`."""
    return RowRates(
        compute_input_rate(kept_counts, settings),
        compute_multipliers(kept_counts, settings),
        compute_weight_decays(kept_counts, settings),
        GROUP_SHIFT,
    )


def _estimate_steps_per_block(
    vocabulary: WordTable, keep: NDArray[np.float32], settings: TrainSettings
) -> NDArray[np.float64]:
    """Return [3, rows]: about how far a block moves each input, output and Huffman row, where 1 is
    one occurrence of a word at the default settings."""
    counts = np.asarray(vocabulary.get_counts())
    inputs = counts * keep / counts.sum()
    # A negative's gradient is smaller than a positive's, and node k is on about 1/k of the paths.
    outputs = np.maximum(
        inputs, compute_negative_probabilities(vocabulary, settings.ns_exponent) / 2
    )
    nodes = np.minimum(1.5 / np.arange(1, len(counts) + 1), 1)
    # The defaults have 6 terms in a prediction and 6 context words. A path has about 12 nodes.
    terms = (1 + settings.negative + 12 * settings.hs) / 6 * (settings.window + 1) / 6
    step = max(terms, 1) * max(get_initial_rates(settings)[0] / settings.default_learning_rate, 1)
    return np.asarray(np.stack([inputs, outputs, nodes]) * (BLOCK_TOKENS * step), np.float64)


def compute_merge_scales(
    vocabulary: WordTable,
    keep: NDArray[np.float32],
    settings: TrainSettings,
    rates: RowRates,
    intervals: NDArray[np.float64],
) -> NDArray[np.float32]:
    """Return [3, rows]: how far a merge may move each row when the workers' deltas agree, as a
    multiple of their mean. Each worker trains `intervals[row]` blocks between its merges.

    A frequent row has converged in every copy, so the mean is about right, and at 2 it would
    oscillate. A row with few steps needs the sum: with the mean for all rows, skip-gram on 16
    workers loses three points of accuracy. But rows that make up most of the text converge
    together, however few steps each one gets."""
    steps, rate = _estimate_steps_per_block(vocabulary, keep, settings), rates.input_rate
    typical = (steps**2).sum(axis=1, keepdims=True) / steps.sum(axis=1, keepdims=True)
    extra = (1 - steps / typical).clip(0) * _CONVERGENCE_STEPS / (steps * intervals + 1e-9)
    min_scale = 1 if settings.cbow else 1.5  # CBOW's steps are large already
    scales = min_scale + extra.clip(max=_MAX_EXTRA_SCALE)
    # An input row with a lower rate may not have converged, however frequent it is.
    scales[0] *= (_CONVERGENCE_STEPS / (steps[0] * intervals + 1e-9)).clip(rate, 1) / rate
    return np.asarray(scales, np.float32)
