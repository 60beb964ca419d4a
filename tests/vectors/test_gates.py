"""Quality gates and their error messages."""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pytest
from oracles import write_evaluation_sample
from support import get_error_message, run_cli, write_source

from w2vcli.cli.commands.eval import evaluate
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import GateError, W2VError, W2VWarning
from w2vcli.formats.ratings import Rating
from w2vcli.vectors.evaluation import AnalogyScore, Evaluation
from w2vcli.vectors.gates import Gate
from w2vcli.vectors.held_out import HeldOutScore, count_pairs


def make_analogy_scores(covered, correct, total=1000):
    indices = np.arange(total)
    is_correct, is_covered = np.isin(indices, covered[:correct]), np.isin(indices, covered)
    return [AnalogyScore("q", len(covered), total, is_correct, is_covered, indices)]


def make_held_out_scores(hit_rate, mrr, cluster_count=1000, total=1000):
    """The first clusters score 1 and the others 0, so two models differ only by their means."""
    weights = np.full(cluster_count, total / cluster_count)
    means = {"hit_rate": hit_rate, "mrr": mrr, "popular_hit_rate": hit_rate / 2}
    sums = {
        name: weights * (np.arange(cluster_count) < round(mean * cluster_count))
        for name, mean in means.items()
    }
    return [HeldOutScore("h", total, total, weights, sums, {"hit_rate": 0.01, "mrr": 0.003})]


def test_error_lists_every_failure_with_its_margin():
    gate = Gate({"accuracy": 0.5, "hit_rate": 0.25})
    gate.check_scores(make_analogy_scores(range(100), 50) + make_held_out_scores(0.25, 0.1))
    with pytest.raises(GateError) as raised:
        gate.check_scores(make_analogy_scores(range(50), 20) + make_held_out_scores(0.2, 0.1))
    assert str(raised.value).split("; ") == [
        "q: accuracy is 0.4000 on 50 of 1,000, which misses --min-accuracy 0.5 by 0.1",
        "q: coverage is 0.0500 (50 of 1,000), which misses --min-coverage 0.1 by 0.05",
        "h: hit_rate is 0.2000 on 1,000 of 1,000, which misses --min-hit-rate 0.25 by 0.05",
    ]


def test_coverage_is_checked_where_there_is_a_gate():
    scores = make_analogy_scores(range(2), 2)
    Gate().check_scores(scores)
    Gate({"hit_rate": 0.1}).check_scores(scores + make_held_out_scores(0.2, 0.1))
    Gate({"accuracy": 0.3}, min_coverage=0).check_scores(scores)
    for gate, baseline in ((Gate({"accuracy": 0}), None), (Gate({}, 0.1), None), (Gate(), scores)):
        with pytest.raises(GateError, match="--min-coverage"):
            gate.check_scores(scores, baseline)


def test_tolerance_is_absolute_and_applies_to_each_metric():
    gate = Gate(tolerance=0.02)
    gate.check_scores(make_held_out_scores(0.28, 0.18), make_held_out_scores(0.3, 0.2))
    Gate(tolerance=0).check_scores(make_held_out_scores(0.3, 0.2), make_held_out_scores(0.3, 0.2))
    with pytest.raises(GateError, match=r"^h: mrr is 0.1500 .* 0.2000 .* 0.02 by 0.03$"):
        gate.check_scores(make_held_out_scores(0.4, 0.15), make_held_out_scores(0.3, 0.2))
    with pytest.warns(W2VWarning, match="an untrained model could pass"):
        gate.check_scores(make_held_out_scores(0, 0), make_held_out_scores(0.015, 0.01))


def test_default_gate_requires_a_significant_decrease_of_more_than_five_percent():
    baseline = make_held_out_scores(0.4, 0.2)
    Gate().check_scores(make_held_out_scores(0.38, 0.19), baseline)
    with pytest.raises(GateError, match=r"^h: mrr is 0.1890 [^;]* significant .* more than 5%$"):
        Gate().check_scores(make_held_out_scores(0.38, 0.189), baseline)
    with pytest.raises(GateError, match=r"^h: hit_rate is 0.3600 [^;]*$"):
        Gate().check_scores(make_held_out_scores(0.36, 0.2), baseline)
    # The same 40 misses are not significant when they share 4 first words.
    Gate().check_scores(make_held_out_scores(0.36, 0.2, 100), make_held_out_scores(0.4, 0.2, 100))


def test_one_frequent_word_does_not_mask_a_useless_model():
    (old,) = make_held_out_scores(0.2, 0.2)
    weights = np.append(1000, old.weights[1:])
    sums = {name: values * weights for name, values in old.sums.items()}
    old = replace(old, covered=1999, total=1999, weights=weights, sums=sums)
    Gate().check_scores([old], [old])
    with pytest.raises(GateError, match=r"hit_rate is 0.0000 against the baseline's 0.5998"):
        Gate().check_scores([replace(old, sums=dict.fromkeys(sums, np.zeros(1000)))], [old])


def test_metric_without_a_chance_level_is_not_gated():
    (old,) = make_held_out_scores(0.4, 0.2)
    new = replace(old, sums={**old.sums, "popular_hit_rate": np.zeros(1000)})
    assert (new.metrics["popular_hit_rate"], old.metrics["popular_hit_rate"]) == (0, 0.2)
    for gate in (Gate(), Gate(tolerance=0)):
        gate.check_scores([new], [old])


def test_too_small_a_test_is_an_error_without_a_tolerance():
    small, useless = make_held_out_scores(0.3, 0.2, 10), make_held_out_scores(0, 0, 10)
    for new in (small, useless):
        with pytest.raises(W2VError, match=r"^h: the test is too small .* --tolerance$") as raised:
            Gate().check_scores(new, small)
        assert not isinstance(raised.value, GateError)
    Gate(tolerance=0.02).check_scores(small, small)
    # Neither the decrease nor the new score is significant, although the baseline's score is.
    with pytest.raises(W2VError, match="too small"):
        Gate().check_scores(
            make_held_out_scores(0.04, 0.04, 100), make_held_out_scores(0.1, 0.1, 100)
        )
    Gate().check_scores(make_held_out_scores(0.3, 0.2), make_held_out_scores(0.01, 0.003))


@pytest.mark.parametrize("test_kind", ["held_out", "analogies", "ratings"])
def test_shuffled_rows_fail_and_equivalent_models_pass(test_kind):
    rng = np.random.default_rng(0)
    words, truth = [f"w{n}" for n in range(400)], rng.normal(size=(400, 16))
    truth /= np.linalg.norm(truth, axis=1, keepdims=True)
    a, b, c = rng.integers(400, size=(3, 900))
    if test_kind == "held_out":
        b = np.argsort(-truth @ truth.T)[a, rng.integers(1, 60, 900)]
        text = "".join(f"w{x} w{y}\n" for x, y in zip(a, b, strict=True))
        test_set = count_pairs(write_source(text))
    elif test_kind == "analogies":
        cosines = (truth[b] - truth[a] + truth[c]) @ truth.T
        cosines[np.arange(900), [a, b, c]] = -9
        rows = zip(a, b, c, cosines.argmax(axis=1), strict=True)
        test_set = [("q", {"s": [[words[n] for n in row] for row in rows]})]
    else:
        pairs = zip(a[:300], b[:300], strict=True)
        test_set = [("s", [Rating(words[x], words[y], truth[x] @ truth[y]) for x, y in pairs])]

    def score_noisy_model(rows):
        matrix = np.float32(truth + rng.normal(0, 0.1, truth.shape))[rows]
        vectors = VectorSet([word.encode() for word in words], matrix)
        return Evaluation(**{test_kind: test_set}).score_vectors(vectors, "v")

    failure_count = 0
    for _ in range(20):
        baseline = score_noisy_model(np.arange(400))
        with pytest.raises(GateError, match="significant decrease"):
            Gate().check_scores(score_noisy_model(rng.permutation(400)), baseline)
        try:
            Gate().check_scores(score_noisy_model(np.arange(400)), baseline)
        except GateError:
            failure_count += 1
    assert failure_count <= 1


@pytest.mark.parametrize(("tolerance", "scale"), [(0.02, 1), (None, 10)])
def test_uncovered_analogies_count_as_incorrect(tolerance, scale):
    def make_scores(start, stop, correct):
        covered = range(start * scale, stop * scale)
        return make_analogy_scores(covered, correct * scale, 1000 * scale)

    gate = Gate(tolerance=tolerance)
    high_coverage, low_coverage = make_scores(0, 800, 320), make_scores(0, 200, 180)
    gate.check_scores(high_coverage, low_coverage)
    for worse in (low_coverage, make_scores(700, 1000, 280)):
        with pytest.raises(GateError, match="against the baseline's"):
            gate.check_scores(worse, high_coverage)
    # Questions that neither model covers do not dilute the decrease.
    with pytest.raises(GateError, match=r"0\.3000 against the baseline's 0\.4000"):
        gate.check_scores(make_scores(0, 100, 30), make_scores(0, 100, 40))


@pytest.mark.parametrize("tolerance", [0.02, None])
def test_omitting_hard_pairs_does_not_raise_the_score(tolerance):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 3, 300)
    errors = rng.normal(size=300)
    evaluation = Evaluation(
        ratings=[("s", [Rating("hub", f"w{n}", -truth[n]) for n in range(300)])]
    )

    def score_subset(indices, angles=None):
        angles = (np.clip(truth + errors, 0, 3) if angles is None else angles)[indices]
        matrix = np.float32([[1, 0], *zip(np.cos(angles), np.sin(angles), strict=True)])
        return evaluation.score_vectors(
            VectorSet([b"hub", *(b"w%d" % n for n in indices)], matrix), "v"
        )

    by_error, all_indices = np.argsort(abs(errors)), np.arange(300)
    full, easy = score_subset(all_indices), score_subset(by_error[:270])
    assert easy[0].metrics["spearman"] > full[0].metrics["spearman"] + 0.05
    Gate(tolerance=0).check_scores(full, full)
    Gate(tolerance=tolerance).check_scores(full, easy)
    for new, old in (
        (easy, full),
        (score_subset(by_error[:100]), score_subset(by_error[30:])),
        (score_subset(all_indices, rng.uniform(0, 3, 300)), score_subset(all_indices[:150])),
        (score_subset(all_indices, np.zeros(300)), full),
        ([replace(full[0], covered=0, is_covered=np.zeros(300, bool))], full),
    ):
        with pytest.raises(GateError, match=r"spearman is .* against the baseline's"):
            Gate(tolerance=tolerance).check_scores(new, old)


def test_truncated_model_fails_the_gates():
    vectors, _, pairs = write_evaluation_sample()
    run_cli("convert", vectors, "--limit", 100, "-o", "top.bin")
    flags = ["eval", "top.bin", "--similarity", pairs]
    assert "--min-coverage" in get_error_message(
        *flags, "--min-spearman", -1, "-o", "out", status=3
    )
    assert not Path("out").exists()
    flags += ["--baseline", vectors, "--min-coverage", 0]
    failed = run_cli(*flags, "--tolerance", 0.02, status=3)
    assert b"misses --tolerance 0.02 by" in failed.stderr
    assert failed.stdout.splitlines()[-1].startswith(b"baseline: ")
    assert "against the baseline's" in get_error_message(*flags, "-o", "out", status=3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "no test"),
        ("--baseline old", "no test"),
        ("--held-out h --min-accuracy 0.3", "needs --analogies"),
        ("--held-out h --min-spearman 0.3", "needs --similarity"),
        ("--held-out h --tolerance 0.1", "needs --baseline"),
        ("--analogies q --min-hit-rate 0.3", "needs --held-out"),
        ("--analogies q --predict", "needs --held-out"),
        ("--analogies q -k 5", "needs --held-out"),
    ],
)
def test_option_without_its_test_set_is_rejected(flags, message):
    with pytest.raises(click.UsageError, match=message):
        evaluate.main(["v", *flags.split()], standalone_mode=False)
