"""Reject a model that learned nothing or diverged."""

import math

import numpy as np

from w2vcli.data.model import NORM_DIVISORS, EpochStats, Model, TrainingState
from w2vcli.data.vector_set import Matrix
from w2vcli.errors import W2VError, warn
from w2vcli.settings import TrainSettings
from w2vcli.system.threads import for_each_range

# Of an untrained model's loss. The margin covers the sampling error of a run that barely moved.
_MAX_LOSS_RATIO = 1.001
_MAX_WEIGHT = 1e4  # a healthy run's weights stay under 100
_UNTRAINED_WEIGHT = 1e-6  # output weights start at 0, and one normal step moves them past this


def _make_divergence_error(settings: TrainSettings, symptom: str, hint: str) -> W2VError:
    """`hint` applies unless the user raised the learning rate."""
    if settings.learning_rate > settings.default_learning_rate:
        hint = f"lower --alpha from {settings.learning_rate:g}"
    return W2VError(f"training diverged: {symptom}; {hint}")


def check_loss(state: TrainingState, settings: TrainSettings, is_final: bool) -> None:
    """An early epoch may overshoot and recover, so only the final loss must be under the limit."""
    latest = state.partial if state.block else state.epochs[-1]
    is_high = latest.loss > _MAX_LOSS_RATIO * latest.untrained_loss
    if not math.isfinite(latest.loss) or (is_final and is_high):
        prediction_count = max(latest.predictions, 1)
        raise _make_divergence_error(
            settings,
            f"the mean loss is {latest.loss / prediction_count:.5g} (limit "
            f"{latest.untrained_loss / prediction_count:.5g}, that of an untrained model)",
            "check that the words of a line are related, and use more text or a higher --iter",
        )


def check_coverage(present_count: int, word_count: int, location: str) -> None:
    if present_count < 2:
        raise W2VError(
            f"{location}: has {'only one' if present_count else 'no'} word of the vocabulary, so "
            "there is nothing to learn; check the corpus, --min-count, --max-vocab and "
            "--read-vocab"
        )
    if present_count < word_count:
        warn(
            f"{location}: lacks {word_count - present_count:,} of the {word_count:,} words in "
            "--read-vocab, so their vectors stay random"
        )


def _find_max_weight(matrix: Matrix, thread_count: int) -> float:
    """Return the largest absolute value, or NaN if there is one."""
    maxima: list[np.float32] = []

    def scan_range(start: int, stop: int) -> None:
        maxima.extend((matrix[start:stop].max(), -matrix[start:stop].min()))

    for_each_range(scan_range, len(matrix), matrix.strides[0], thread_count)
    return float(np.max(maxima))


def check_result(
    model: Model,
    epochs: list[EpochStats],
    settings: TrainSettings,
    location: str,
    thread_count: int = 1,
) -> None:
    if not any(epoch.predictions for epoch in epochs):
        is_subsampled = any(epoch.kept < epoch.words for epoch in epochs)
        if settings.drops_last_word and not any(epoch.kept for epoch in epochs):
            raise W2VError(
                f"{location}: the exact engine, like word2vec.c, drops a last sentence with no "
                "line end, and nothing else was trained; end the last line, or use --engine fast"
            )
        raise W2VError(
            f"{location}: no line has two words of the vocabulary"
            + " after subsampling" * is_subsampled
            + ", so there is nothing to learn; put whole sentences on each line"
            + " (`w2v sessions` makes them from an event log)"
            + ", or raise --sample" * is_subsampled
        )
    limit = _MAX_WEIGHT * float(np.max(model.extras.get(NORM_DIVISORS, 1)))
    for matrix in model.matrices:
        largest = _find_max_weight(matrix, thread_count)
        if not largest < limit:
            symptom = f"the largest absolute weight is {largest:.2g} (limit {limit:g})"
            raise _make_divergence_error(settings, symptom, "please report it")
        if largest < _UNTRAINED_WEIGHT:
            raise W2VError(
                f"training learned nothing: the largest absolute weight is {largest:.2g} (expected "
                f"at least {_UNTRAINED_WEIGHT:g}); "
                + (
                    f"raise --alpha from {settings.learning_rate:g}"
                    if settings.learning_rate < settings.default_learning_rate
                    else "use more text"
                )
            )
