"""Shrink a warm start's updates toward the pretrained rows.

Training treats the new text as all the evidence for a word. Afterwards each row keeps the fraction
of its delta that the new counts justify against the old ones."""

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.vector_set import Matrix
from w2vcli.settings import TrainSettings
from w2vcli.system.threads import for_each_range

# The occurrences in which a row converges along a direction of median curvature, at the default
# learning rate and epochs. A word with fewer moves almost freely. CBOW needs more, since a word is
# only a part of each prediction. Both were chosen by the scores after a week of updates.
_PSEUDO_COUNTS = {"skip-gram": 100, "cbow": 250}
_MIN_KEPT_FRACTION = 0.1  # counts only grow, so a model updated for years would stop changing
_CURVATURE_SAMPLE_ROWS = 2**15  # the most frequent words have nearly all the weight


def compute_curvatures(
    other_matrix: Matrix, counts: NDArray[np.float64]
) -> tuple[NDArray[np.float64], Matrix]:
    """Return the loss's principal curvatures, relative to their median, and their directions as
    columns. A row is scored against `other_matrix`, so these are its principal components."""
    rows, counts = other_matrix[:_CURVATURE_SAMPLE_ROWS], counts[:_CURVATURE_SAMPLE_ROWS]
    weighted = rows * (counts / counts.sum()).astype(np.float32)[:, None]
    curvatures, directions = np.linalg.eigh((weighted.T @ rows).astype(np.float64))
    curvatures = curvatures[::-1][: len(rows)]  # fewer words than dimensions leave some flat
    median = max(float(np.median(curvatures)), np.finfo(np.float32).tiny)
    relative = np.pad(curvatures / median, (0, len(directions) - len(curvatures)))
    return relative.clip(1e-3), directions[:, ::-1].astype(np.float32)


def shrink_toward_pretrained(
    matrix: Matrix,
    rows: NDArray[np.int64],
    pretrained: Matrix,
    counts: tuple[NDArray[np.float64], NDArray[np.float64]],
    curvature: tuple[NDArray[np.float64], Matrix],
    rate: float,
    settings: TrainSettings,
    thread_count: int,
) -> None:
    """Move `matrix[rows]` toward `pretrained`, in place. `counts` are the rows' old and new counts,
    and `rate` is the fraction of the learning rate at which they were trained."""
    (curvatures, directions), (old_counts, new_counts) = curvature, counts
    pseudo = _PSEUDO_COUNTS[settings.model_name] / curvatures
    pseudo *= (
        TrainSettings.epochs
        * settings.default_learning_rate
        / settings.epochs
        / settings.learning_rate
    )
    min_fraction = _MIN_KEPT_FRACTION / rate / max(settings.init_weight, 1)

    def shrink_range(start: int, stop: int) -> None:
        span = slice(start, stop)
        evidence = new_counts[span, None] + pseudo
        fractions = evidence / (evidence + settings.init_weight * old_counts[span, None])
        deltas = (matrix[rows[span]] - pretrained[span]) @ directions
        deltas = deltas * fractions.clip(min_fraction).astype(np.float32)
        matrix[rows[span]] = pretrained[span] + deltas @ directions.T

    for_each_range(shrink_range, len(rows), 4 * matrix.shape[1], thread_count)
