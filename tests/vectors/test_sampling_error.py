"""Standard errors and confidence intervals, against SciPy and simulation."""

import json

import numpy as np
import pytest
from oracles import write_evaluation_sample
from scipy import stats
from support import run_cli

from w2vcli.vectors.sampling_error import (
    SIGNIFICANCE_LEVEL,
    compute_mean_interval,
    compute_spearman_interval,
    estimate_mean,
    estimate_spearman,
)


@pytest.mark.parametrize("cluster_size", [1, 7])
@pytest.mark.parametrize("hit_count", [0, 1, 17, 50])
def test_interval_of_uniform_clusters_matches_wilson(hit_count, cluster_size):
    weights = np.full(50, float(cluster_size))
    actual = compute_mean_interval(weights * (np.arange(50) < hit_count), weights)
    assert actual == pytest.approx(stats.binomtest(hit_count, 50).proportion_ci(method="wilson"))


def test_interval_of_unequal_clusters_has_nominal_coverage():
    rng, contained_count = np.random.default_rng(0), 0
    for _ in range(2000):
        weights = rng.geometric(0.1, 400)
        sums = rng.binomial(weights, rng.beta(0.2, 0.8, 400))
        low, high = compute_mean_interval(np.float64(sums), np.float64(weights))
        contained_count += low <= 0.2 <= high
    assert contained_count / 2000 == pytest.approx(0.95, abs=0.015)


def test_paired_test_of_independent_hits_matches_mcnemar():
    indices, weights = np.arange(100), np.ones(100)
    for loss_count, gain_count in np.ndindex(40, 15):
        old = estimate_mean(weights * (indices < loss_count), weights)
        new = estimate_mean(weights * (indices >= 100 - gain_count), weights)
        is_expected = loss_count > gain_count and (
            stats.chisquare([loss_count, gain_count]).pvalue / 2 < SIGNIFICANCE_LEVEL
        )
        assert old.subtract(new).is_significant == is_expected


@pytest.mark.parametrize("decimals", [0, 9])  # with and without ties
def test_spearman_influence_matches_the_jackknife(decimals):
    rng = np.random.default_rng(0)
    x = rng.normal(size=330)
    x, y = x.round(decimals), (x + rng.normal(size=330)).round(decimals)
    estimate = estimate_spearman(x, y, np.arange(330) < 300)
    x, y = x[:300], y[:300]
    assert estimate.value == pytest.approx(stats.spearmanr(x, y)[0])
    omitted = np.array([stats.spearmanr(np.delete(x, n), np.delete(y, n))[0] for n in range(300)])
    assert estimate.influence == pytest.approx([*(omitted.mean() - omitted), *[0] * 30], abs=3e-4)


def test_spearman_interval_matches_the_bootstrap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = x + rng.normal(size=500)
    samples = [stats.spearmanr(x[rows], y[rows])[0] for rows in rng.integers(500, size=(500, 500))]
    actual = compute_spearman_interval(stats.spearmanr(x, y)[0], 500)
    assert actual == pytest.approx(np.quantile(samples, [0.025, 0.975]), abs=0.01)
    assert compute_spearman_interval(1, 3) == compute_spearman_interval(-1, 2) == (-1, 1)


def test_tsv_and_json_report_the_same_interval():
    vectors, _, pairs = write_evaluation_sample()
    flags = ["eval", vectors, "--similarity", pairs]
    (report,) = json.loads(run_cli(*flags, "--json").stdout)["similarity"]
    header, row = (line.split("\t") for line in run_cli(*flags).stdout.decode().splitlines())
    low, high = report["spearman_interval"]
    assert low < report["spearman"] < high
    assert header == ["test", "measure", "score", "answered", "total", "coverage", "low", "high"]
    assert row[-2:] == [f"{low:.4f}", f"{high:.4f}"]
