"""End-to-end training runs through the library."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import entr, log_expit
from support import (
    MODES,
    compute_cluster_purity,
    compute_huffman_paths,
    generate_cluster_lines,
    generate_zipf_lines,
    list_word_counts,
    train_model,
    write_source,
)

from w2vcli._native.fast import list_instruction_sets
from w2vcli.corpus.counting import read_vocabulary
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.settings import TrainSettings
from w2vcli.system import resources
from w2vcli.training import plan


def compute_loss_ratio(model, settings):
    """Return the model's expected loss on `generate_cluster_lines`, divided by the minimum loss.

    Both losses are exact sums over the distribution that generates the corpus, so neither samples
    words, windows or negatives. In CBOW the hidden vector is the mean of a cluster's input rows."""
    words, counts = zip(*list_word_counts(model.vocabulary), strict=True)
    _, clusters = np.unique([word.split(b"_")[0] for word in words[1:]], return_inverse=True)
    # [clusters, words]: the probability of each center word, given a context from the cluster.
    centers = np.eye(clusters.max() + 1)[:, clusters] / np.bincount(clusters)[:, None]
    objectives = []  # (output rows, expected uses with label 1, expected uses with label 0)
    if settings.negative:
        negatives = settings.negative / len(clusters) * (1 - centers)  # never the center itself
        objectives.append((model.output_weights[1:], centers, negatives))
    if settings.hs:
        branches = np.zeros((2, len(centers), len(words)))
        for index, path in enumerate(compute_huffman_paths(counts)[1:]):
            for node, bit in path:
                branches[bit, clusters[index], node] += centers[clusters[index], index]
        objectives.append((model.hs_weights, *branches))
    loss = min_loss = 0
    for outputs, positives, negatives in objectives:
        min_loss += (entr(positives) + entr(negatives) - entr(positives + negatives)).sum()
        for cluster, (positive, negative) in enumerate(zip(positives, negatives, strict=True)):
            inputs = model.input_weights[1:][clusters == cluster]
            scores = (inputs.mean(axis=0, keepdims=True) if settings.cbow else inputs) @ outputs.T
            loss -= np.mean(log_expit(scores) @ positive + log_expit(-scores) @ negative)
    return loss / min_loss


@pytest.fixture(scope="module")
def cluster_text():
    return generate_cluster_lines(20, 20, 15, 60_000)


@pytest.fixture(scope="module")
def thirty_word_text():
    return generate_cluster_lines(3, 10, 100, 50_000)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("simd", list_instruction_sets())
def test_planted_clusters_are_recovered(monkeypatch, cluster_text, mode, simd):
    monkeypatch.setenv("W2V_SIMD", simd)
    result = train_model(write_source(cluster_text), TrainSettings(size=37, **mode))
    assert result.plan.instruction_set == simd
    assert compute_cluster_purity(result.model, 20) > 0.99
    assert result.epochs[-1].mean_loss < result.epochs[0].mean_loss


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("threads", "deterministic"), [(1, False), (32, False), (2, True), (32, True)]
)
def test_thirty_words_with_a_wide_window_are_recovered(
    monkeypatch, thirty_word_text, mode, threads, deterministic
):
    monkeypatch.setattr(plan, "MIN_WORDS_PER_THREAD", 1)
    sources = write_source(thirty_word_text)
    settings = TrainSettings(size=32, sample=0, window=50, deterministic=deterministic, **mode)
    result = train_model(sources, settings, threads=threads)
    assert result.plan.thread_count == threads
    assert compute_cluster_purity(result.model, 10) > 0.99


@pytest.mark.parametrize("cbow", [True, False])
@pytest.mark.parametrize("hs", [True, False])
def test_both_engines_approach_the_minimum_loss(cbow, hs):
    sources = write_source(generate_cluster_lines(20, 50, 15, 200_000))
    settings = TrainSettings(size=16, cbow=cbow, hs=hs, negative=0 if hs else 5)
    fast = train_model(sources, settings, threads=1)
    # With negative sampling the fast engine ends 3.4% (CBOW) and 4.4% above the minimum, and the
    # exact engine 2.1% and 1.4%. The seed changes these by about 0.1%.
    assert 1 < compute_loss_ratio(fast.model, settings) < (1.03 if hs else 1.05)
    for threads in (1, 16):
        exact = train_model(sources, replace(settings, engine="exact"), threads=threads)
        assert 1 < compute_loss_ratio(exact.model, settings) < 1.03
        assert exact.epochs[-1].predictions == pytest.approx(fast.epochs[-1].predictions, rel=0.02)


@pytest.fixture(scope="module")
def long_text():
    return generate_cluster_lines(100, 20, 15, 400_000) * 10


# Skip-gram with both objectives is omitted, because it would double the test's time.
@pytest.mark.parametrize("mode", MODES[:-1])
def test_many_threads_approach_the_minimum_loss(long_text, mode):
    sources = write_source(long_text)
    settings = TrainSettings(size=16, epochs=3, **mode)
    single_thread = train_model(sources, settings, threads=1)
    hogwild = train_model(sources, settings, threads=32)
    synchronous = train_model(sources, replace(settings, deterministic=True), threads=32)
    assert hogwild.epochs[-1].mean_loss < 1.05 * single_thread.epochs[-1].mean_loss
    # Synchronous threads report their loss on stale rows, so evaluate the final weights.
    for result in (hogwild, synchronous):
        assert result.plan.thread_count > 10
        assert compute_cluster_purity(result.model, 20) > 0.99
    assert 1 < compute_loss_ratio(synchronous.model, settings) < 1.1


def test_small_corpus_uses_one_thread():
    assert (
        train_model(
            write_source(generate_zipf_lines(5000)), TrainSettings(), threads=64
        ).plan.thread_count
        == 1
    )


@pytest.mark.parametrize("mode", MODES)
def test_maximum_settings_train(mode):
    sources = write_source(generate_zipf_lines(60, type_count=10).replace("\n", " "))
    for overrides in ({"size": 10_000}, {"window": 10_000}, {"negative": 1000}):
        settings = TrainSettings(**mode | overrides, min_count=1, sample=0, epochs=1)
        assert train_model(sources, settings).epochs[0].kept == 60


def test_fixed_vocabulary_sets_rows_but_not_epoch_length():
    settings = TrainSettings(min_count=1, sample=0, size=8)
    vocabulary = read_vocabulary(
        write_source("b 7000000000\nunseen 8\na 9000000000\n", "v"), settings
    )
    with pytest.warns(W2VWarning, match="lacks 1 of the 3 words"):
        result = train_model(write_source("a b other\n" * 100), settings, vocabulary=vocabulary)
    assert result.model.vocabulary.get_text().split() == [b"</s>", b"a", b"b", b"unseen"]
    assert [epoch.kept for epoch in result.epochs] == [200] * 5


def test_model_larger_than_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(resources, "get_available_memory", lambda: 10**6)
    with pytest.raises(W2VError, match=r"needs \d+ MB of memory but 1 MB is available"):
        train_model(write_source(generate_zipf_lines(20_000)), TrainSettings(size=1000))


@pytest.mark.parametrize(("cbow", "alpha"), [(False, 0.2), (True, 0.3)])
def test_high_learning_rate_matches_word2vec_c_loss(cbow, alpha):
    sources = write_source(
        generate_zipf_lines(200_000, type_count=5000) + generate_cluster_lines(50, 40, 15, 200_000)
    )
    fast, exact = (
        train_model(
            sources,
            TrainSettings(size=50, epochs=1, cbow=cbow, alpha=alpha, engine=engine),
            threads=1,
        ).epochs[0]
        for engine in ("fast", "exact")
    )
    assert fast.mean_loss < 1.05 * exact.mean_loss
