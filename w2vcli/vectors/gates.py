"""Quality gates: minimum scores, minimum coverage, and regression against a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from w2vcli.errors import GateError, W2VError, warn
from w2vcli.settings import MIN_COVERAGE, RELATIVE_TOLERANCE
from w2vcli.vectors.sampling_error import (
    SIGNIFICANCE_LEVEL,
    Estimate,
    Interval,
    Values,
    compute_mean_interval,
    estimate_mean,
    estimate_skewed_mean,
)

_FLAG_BY_METRIC = {
    "accuracy": "--min-accuracy",
    "spearman": "--min-spearman",
    "hit_rate": "--min-hit-rate",
    "neighbour_overlap": "--min-overlap",
}
_EPSILON = 1e-12  # so that a decrease of exactly the tolerance passes


@dataclass(frozen=True, eq=False)
class Score:
    """A model's result on the test set named `test`. `covered` of `total` items were usable."""

    test: str
    covered: int
    total: int
    # The metric that must be able to detect a useless model. If None, any metric suffices.
    power_metric: ClassVar[str | None] = None

    @property
    def coverage(self) -> float:
        return self.covered / self.total

    @property
    def metrics(self) -> dict[str, float | None]:
        """The value of each metric, or None if too few items were covered to define it."""
        raise NotImplementedError

    @property
    def intervals(self) -> dict[str, Interval | None]:
        """The 95% confidence interval of each metric, or None if the metric is undefined."""
        raise NotImplementedError

    def estimate_comparable_metrics(self, other: Any) -> dict[str, Estimate]:
        """Return the metrics on a scale that is common to `other`, another model's score on the
        same test set. On that scale, omitting an item never raises a metric."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class RankingScore(Score):
    """Means of per-item metrics in 0..1, where an uncovered item counts as 0.

    Items may be correlated within a cluster. Every model must index the clusters alike."""

    weights: Values  # the number of items in each cluster, covered or not
    sums: Mapping[str, Values]  # by metric name, the sum over the items of each cluster
    # By metric name, a random ranking's mean on a covered item. A baseline gates only these.
    chance: Mapping[str, float]

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: estimate_mean(sums, self.weights).value for name, sums in self.sums.items()}

    @property
    def intervals(self) -> dict[str, Interval | None]:
        return {name: compute_mean_interval(sums, self.weights) for name, sums in self.sums.items()}

    def estimate_comparable_metrics(self, other: RankingScore) -> dict[str, Estimate]:
        return {
            name: estimate_skewed_mean(self.sums[name], self.weights, chance * self.coverage)
            for name, chance in self.chance.items()
        }


def _require_power(score: Score, old: Score) -> None:
    """Raise `W2VError` if the absence of a significant decrease is no evidence of quality."""
    new_estimates = score.estimate_comparable_metrics(old)
    old_estimates = old.estimate_comparable_metrics(score)
    metrics = [score.power_metric] if score.power_metric else list(new_estimates)
    for metric in metrics:
        new, baseline = new_estimates[metric], old_estimates[metric]
        # Testing `new` rejects a useless model whose decrease narrowly misses significance. A
        # significant increase allows a good model to replace a useless baseline.
        if new.is_significant and (
            baseline.is_significant or new.subtract(baseline).is_significant
        ):
            return
    metric = metrics[0]
    new, baseline = new_estimates[metric], old_estimates[metric]
    raise W2VError(
        f"{score.test}: the test is too small for --baseline to detect a useless model: {metric} "
        f"is {new.value:.4f} and the baseline's is {baseline.value:.4f} (answering "
        f"{score.covered:,} against {old.covered:,}), which are not both significantly above "
        f"chance ({baseline.chance:.4f}); use a larger test with more distinct words, or set "
        "--tolerance"
    )


@dataclass(frozen=True)
class Gate:
    minimums: Mapping[str, float | None] = field(default_factory=dict)  # by metric name
    min_coverage: float | None = None  # if set, it also applies to tests with no other gate
    tolerance: float | None = None  # an absolute decrease; None selects the significance test

    def check_scores(
        self, scores: Sequence[Score], baseline: Sequence[Score] | None = None
    ) -> None:
        """Raise one `GateError` that lists every failure. `baseline` is parallel to `scores`.

        With no failure and no `tolerance`, raise `W2VError` if a test is too small to compare."""
        failures = []
        for index, score in enumerate(scores):
            old = None if baseline is None else baseline[index]
            failures += [f"{score.test}: {failure}" for failure in self._iter_failures(score, old)]
        if failures:
            raise GateError("; ".join(failures))
        if baseline is not None and self.tolerance is None:
            for score, old in zip(scores, baseline, strict=True):
                _require_power(score, old)

    def _iter_failures(self, score: Score, old: Score | None) -> Iterator[str]:
        counts = f"{score.covered:,} of {score.total:,}"
        is_gated = old is not None or self.min_coverage is not None
        for metric, value in score.metrics.items():
            if (minimum := self.minimums.get(metric)) is None:
                continue
            is_gated = True
            detail = f"on {counts}, which misses {_FLAG_BY_METRIC[metric]} {minimum:g}"
            if value is None:
                yield f"{metric} is undefined {detail}"
            elif not value >= minimum:
                yield f"{metric} is {value:.4f} {detail} by {minimum - value:.4g}"
        minimum = MIN_COVERAGE if self.min_coverage is None else self.min_coverage
        if is_gated and not score.coverage >= minimum:
            yield (
                f"coverage is {score.coverage:.4f} ({counts}), which misses --min-coverage "
                f"{minimum:g} by {minimum - score.coverage:.4g}"
            )
        if old is not None:
            yield from self._iter_regressions(score, old)

    def _iter_regressions(self, score: Score, old: Score) -> Iterator[str]:
        new_estimates = score.estimate_comparable_metrics(old)
        old_estimates = old.estimate_comparable_metrics(score)
        tolerance, old_maximum = self.tolerance, max(e.value for e in old_estimates.values())
        if tolerance is not None and score.covered and 0 <= old_maximum <= tolerance:
            warn(
                f"{score.test}: the baseline scores within --tolerance {tolerance:g} of 0, so "
                "an untrained model could pass; lower --tolerance"
            )
        for metric, new in new_estimates.items():
            baseline = old_estimates[metric]
            decrease = baseline.subtract(new)
            detail = (
                f"{metric} is {new.value:.4f} against the baseline's {baseline.value:.4f} "
                f"(answering {score.covered:,} against {old.covered:,}), which is "
                f"{decrease.value:.4f} lower"
            )
            if tolerance is not None:
                if not decrease.value <= tolerance + _EPSILON:
                    excess = decrease.value - tolerance
                    yield f"{detail} and misses --tolerance {tolerance:g} by {excess:.4g}"
            elif (
                decrease.is_significant
                and decrease.value > RELATIVE_TOLERANCE * abs(baseline.value) + _EPSILON
            ):
                yield (
                    f"{detail}, a significant decrease (p < {SIGNIFICANCE_LEVEL:g}) of more than "
                    f"{RELATIVE_TOLERANCE:.0%}"
                )
