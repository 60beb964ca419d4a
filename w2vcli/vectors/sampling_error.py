"""Standard errors, significance tests and confidence intervals for clustered test items."""

from math import sqrt, tanh
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# One-sided and per metric, so that a gate on several metrics rarely fails by chance.
SIGNIFICANCE_LEVEL = 0.005
_CRITICAL_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL)
_INTERVAL_Z = NormalDist().inv_cdf(0.975)

Values = NDArray[np.float64]
Interval = tuple[float, float]


class Estimate(NamedTuple):
    """A metric's `value`, and the `statistic` that its significance tests use."""

    value: float
    statistic: float  # `value`, or a reweighted version of it with less variance
    influence: Values  # each cluster's first-order contribution to the error of `statistic`
    cluster_count: int
    chance: float = 0  # the expected value for a model that ignores its queries

    def subtract(self, other: Self) -> Estimate:
        """Return the paired difference. Both estimates must index their clusters alike."""
        return Estimate(
            self.value - other.value,
            self.statistic - other.statistic,
            self.influence - other.influence,
            max(self.cluster_count, other.cluster_count),
        )

    @property
    def is_significant(self) -> bool:
        """Whether `statistic` is significantly above `chance`."""
        excess = self.statistic - self.chance
        # The second term gives the variance under the null hypothesis, as in McNemar's test.
        # Without it, a few clusters that agree would have zero variance.
        variance = np.square(self.influence).sum() + excess**2 / max(self.cluster_count, 1)
        return excess > _CRITICAL_Z * sqrt(variance)


def estimate_mean(sums: Values, weights: Values, chance: float = 0) -> Estimate:
    """Estimate the mean over items, where cluster i has `weights[i]` items that total `sums[i]`."""
    total = float(weights.sum()) or 1
    mean = float(sums.sum()) / total
    influence = (sums - mean * weights) / total
    return Estimate(mean, mean, influence, int(np.count_nonzero(weights)), chance)


def estimate_skewed_mean(sums: Values, weights: Values, chance: float) -> Estimate:
    """Like `estimate_mean`, but the statistic weights a cluster by the square root of its size.

    Otherwise the most frequent words would dominate the variance at any sample size."""
    scale = np.sqrt(weights.clip(min=1))
    estimate = estimate_mean(sums / scale, weights / scale, chance)
    return estimate._replace(value=estimate_mean(sums, weights).value)


def compute_mean_interval(sums: Values, weights: Values) -> Interval:
    """Return the 95% Wilson interval, at the effective sample size, of a mean of values in 0..1."""
    mean, _, influence, cluster_count, _ = estimate_mean(sums, weights)
    if not cluster_count:
        return 0, 1
    variance = float(np.square(influence).sum())
    # With no observed variance, assume that the items of a cluster are fully correlated.
    size = float(weights.sum() ** 2 / np.square(weights).sum())
    if variance > 1e-24 and 0 < mean < 1:
        size = mean * (1 - mean) / variance
    ratio = _INTERVAL_Z**2 / size
    center, radius = mean + ratio / 2, sqrt(ratio * (max(mean * (1 - mean), 0) + ratio / 4))
    low, high = (center - radius) / (1 + ratio), (center + radius) / (1 + ratio)
    return min(max(low, 0), mean), max(min(high, 1), mean)  # rounding must not exclude the mean


def _sum_lower_values(keys: NDArray[np.floating], values: Values) -> Values:
    """For each key, sum the values of the lower keys and half the values of the equal keys."""
    _, groups = np.unique(keys, return_inverse=True)
    sums = np.bincount(groups, values)
    return np.asarray((np.cumsum(sums) - sums / 2)[groups], np.float64)


def estimate_spearman(
    first: NDArray[np.floating], second: NDArray[np.floating], mask: NDArray[np.bool_]
) -> Estimate | None:
    """Estimate the correlation of the items in `mask`, or return None if it is undefined."""
    count = int(np.count_nonzero(mask))
    ranks = [_sum_lower_values(values[mask], np.ones(count)) for values in (first, second)]
    if not all(len(set(values)) > 1 for values in ranks):
        return None
    correlation = float(np.corrcoef(ranks[0], ranks[1])[0, 1])
    x, y = ((values - values.mean()) / values.std() for values in ranks)
    # Pearson's influence function, plus the effect of each item on the ranks of the others.
    terms = x * y - correlation * (x**2 + y**2) / 2
    terms -= _sum_lower_values(x, y - correlation * x) / ranks[0].std()
    terms -= _sum_lower_values(y, x - correlation * y) / ranks[1].std()
    influence = np.zeros(len(mask))
    influence[mask] = (terms - terms.mean()) / count
    return Estimate(correlation, correlation, influence, count)


def compute_spearman_interval(correlation: float, count: int) -> Interval:
    """Return the 95% interval by Fisher's transformation, with Bonett and Wright's variance."""
    radius = tanh(_INTERVAL_Z * sqrt((1 + correlation**2 / 2) / (count - 3))) if count > 3 else 1
    if radius == 1:
        return -1, 1
    product = correlation * radius  # tanh's addition formula is also defined at -1 and 1
    return (correlation - radius) / (1 - product), (correlation + radius) / (1 + product)
