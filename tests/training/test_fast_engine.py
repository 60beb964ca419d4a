"""The fast engine's updates. With a tiny alpha an epoch's delta is a sum of independent terms, so
it can be compared with the gradient of word2vec's objective, in any order of the updates."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import chisquare
from support import (
    compute_huffman_paths,
    generate_zipf_lines,
    list_word_counts,
    open_fast_engine,
    write_source,
)

from w2vcli._native.fast import list_instruction_sets
from w2vcli._native.words import BLOCK_TOKENS
from w2vcli.corpus.counting import count_vocabulary
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.data.model import TrainingState
from w2vcli.progress import SILENT
from w2vcli.settings import MAX_EPOCHS, TrainSettings
from w2vcli.system.instruction_sets import choose_instruction_set
from w2vcli.training import learning_rates
from w2vcli.training.learning_rates import compute_multipliers, compute_weight_decays
from w2vcli.training.plan import Resources
from w2vcli.training.run import build_engine
from w2vcli.training.starts import Start

# With MAX_EPOCHS, the learning rate is almost constant during the first epoch.
PROBE_SETTINGS = {"epochs": MAX_EPOCHS, "min_count": 1, "sample": 0}


def train_one_epoch(engine):
    with closing(engine.train(TrainingState(), SILENT)) as sync_points:
        return next(sync_points).epochs[-1]


def iter_predictions(text, row_by_word, settings):
    """Yield (input rows, predicted row) with a full window, as word2vec.c forms them."""
    for line in text.splitlines():
        ids = [row_by_word[word] for word in line.encode().split() if word in row_by_word]
        for index, center in enumerate(ids):
            context = (
                ids[max(index - settings.window, 0) : index] + ids[index + 1 :][: settings.window]
            )
            groups = [context] if settings.cbow else [[word] for word in context]
            yield from ((group, center) for group in groups if group)


def compute_expected_deltas(
    text, vocabulary, settings, input_rate, input_rows, output_rows, node_rows
):
    """Return the expected deltas [3, rows, dim] divided by alpha, and the expected loss."""
    words, counts = zip(*list_word_counts(vocabulary), strict=True)
    unigram = np.array([0, *counts[1:]]) ** 0.75
    negative_counts = settings.negative * unigram / unigram.sum()
    paths = compute_huffman_paths(counts)
    deltas, loss = np.zeros((3, *input_rows.shape)), 0
    for group, center in iter_predictions(
        text, {word: row for row, word in enumerate(words)}, settings
    ):
        hidden = input_rows[group].mean(axis=0)
        # [output or Huffman matrix, rows]: the expected uses of each row with labels 1 and 0.
        positives, negatives = np.zeros((2, 2, len(words)))
        if settings.negative:
            negatives[0] = negative_counts
            positives[0, center], negatives[0, center] = 1, 0
        for node, bit in paths[center] if settings.hs else ():
            (negatives if bit else positives)[1, node] = 1
        outputs = np.stack([output_rows, node_rows])
        sigmoid = expit(outputs @ hidden)
        gradients = positives * (1 - sigmoid) - negatives * sigmoid
        loss -= (positives * np.log(sigmoid) + negatives * np.log(1 - sigmoid)).sum()
        deltas[1:] += gradients[..., None] * hidden
        np.add.at(deltas[0], group, input_rate * np.einsum("mr,mrd->d", gradients, outputs))
    return deltas, loss


@pytest.mark.parametrize("simd", list_instruction_sets())
@pytest.mark.parametrize("cbow", [True, False])
@pytest.mark.parametrize(
    ("hs", "negative", "window"), [(1, 0, 3), (1, 0, 40), (0, 60, 1), (1, 60, 2)]
)
def test_epoch_follows_the_gradient(monkeypatch, simd, cbow, hs, negative, window):
    monkeypatch.setenv("W2V_SIMD", simd)
    monkeypatch.setattr(learning_rates, "compute_input_rate", lambda *_: 0.75)
    text = generate_zipf_lines(1500, type_count=40)
    settings = TrainSettings(
        **PROBE_SETTINGS | {"min_count": 10},
        size=20,
        window=window,
        fixed_window=True,
        cbow=cbow,
        hs=hs,
        negative=negative,
    )
    vocabulary = count_vocabulary(write_source(text), settings)
    initial_weights = np.random.default_rng(0).normal(0, 0.3, (3, len(vocabulary), 20)).astype("f")
    expected, loss = compute_expected_deltas(text, vocabulary, settings, 0.75, *initial_weights)
    # Small enough for the terms to be independent, and large enough to survive rounding.
    alpha = 0.003 * np.linalg.norm(initial_weights) / np.linalg.norm(expected)
    seeds, deltas, losses = range(8), np.zeros_like(expected), []
    for seed in seeds:  # the mean of several runs has little noise from the negatives
        with open_fast_engine(text, replace(settings, alpha=alpha, seed=seed)) as engine:
            matrices = [
                engine.model.input_weights,
                engine.model.output_weights,
                engine.model.hs_weights,
            ]
            matrix_indices = [index for index, matrix in enumerate(matrices) if matrix is not None]
            for index in matrix_indices:
                matrices[index][:, :20] = initial_weights[index]
            losses.append(train_one_epoch(engine).loss)
        deltas[matrix_indices] += [
            (matrices[index][:, :20] - initial_weights[index]) / alpha for index in matrix_indices
        ]
    for index in matrix_indices:
        error = deltas[index] / len(seeds) - expected[index]
        assert np.linalg.norm(error) < 0.04 * np.linalg.norm(expected[index])
    assert np.mean(losses) == pytest.approx(loss, rel=0.01)


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("line_length", [10, 100_000])
@pytest.mark.parametrize("deterministic", [False, True])
def test_every_token_is_trained_once_per_epoch(monkeypatch, threads, line_length, deterministic):
    monkeypatch.setattr(learning_rates, "_HALF_BOOST_STEPS", 1e-9)  # every multiplier is 1
    words = [f"w{number}" for number in range(100_000)]
    lines = (words[index : index + line_length] for index in range(0, len(words), line_length))
    # x fills the first block and is every negative, so no negative equals its positive.
    x_count = BLOCK_TOKENS // 2
    text = "x\n" * x_count + "\n".join(" ".join(line) for line in lines)  # no trailing newline
    settings = TrainSettings(**PROBE_SETTINGS, size=1, window=1, cbow=False, alpha=1e-6)
    settings = replace(settings, ns_exponent=10, deterministic=deterministic)
    # Only the words at a line or block boundary have one context word.
    chunk_length = min(line_length, BLOCK_TOKENS)
    context_counts = np.full(len(words), 2)
    context_counts[::chunk_length] = context_counts[chunk_length - 1 :: chunk_length] = 1
    context_counts[-1] = 1
    with (
        open_fast_engine(text, settings, threads) as engine,
        closing(engine.train(TrainingState(), SILENT)) as sync_points,
    ):
        assert engine.plan.thread_count == threads
        engine.model.input_weights[:, 0], engine.model.output_weights[:, 0] = 0, 1
        for epoch_number in (1, 2):
            epoch = next(sync_points).epochs[-1]
            assert epoch.words == epoch.kept == x_count + len(words)
            # Each context word moves a center by alpha/2 times (1 positive - 5 negatives).
            expected = -2e-6 * epoch_number * context_counts
            np.testing.assert_allclose(engine.model.input_weights[2:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
def test_negatives_follow_the_unigram_distribution(exponent):
    # Every lane has a word to predict in nearly every batch of this one long line.
    text = generate_zipf_lines(400_000, type_count=200).replace("\n", " ")
    settings = TrainSettings(
        **PROBE_SETTINGS, size=1, window=1, negative=6, alpha=1e-9, ns_exponent=exponent
    )
    with open_fast_engine(text, settings) as engine:
        engine.model.input_weights[:, 0] = 1
        train_one_epoch(engine)
    counts = np.asarray(engine.model.vocabulary.get_counts(), float)[1:]
    assert engine.model.output_weights[0, 0] == 0, "</s> must never be sampled as a negative"
    # A row gains alpha/2 when it is predicted. When it is sampled as a negative, it loses alpha/2
    # for each of the 8 lanes that is not predicting it.
    negative_updates = counts - engine.model.output_weights[1:, 0] / 0.5e-9
    sample_counts = negative_updates / 8 / (1 - counts / counts.sum())
    assert sample_counts.sum() == pytest.approx(6 * counts.sum() / 8, rel=0.01)
    expected = counts**exponent / (counts**exponent).sum() * sample_counts.sum()
    assert chisquare(sample_counts, expected).pvalue > 0.001


@pytest.mark.parametrize("window", [1, 2, 5, 8, 9, 20])
@pytest.mark.parametrize("fixed_window", [False, True])
def test_skip_gram_batch_weights_each_pair_by_its_probability(window, fixed_window):
    # Without a random batch offset, every line would start in the same lane.
    length, line_count = 48, 4000
    text = (" ".join(f"w{index}" for index in range(length)) + "\n") * line_count
    settings = TrainSettings(
        **PROBE_SETTINGS,
        size=length,
        window=window,
        fixed_window=fixed_window,
        cbow=False,
        alpha=1e-9,
    )
    pair_weights = np.zeros((length, length))
    # Every negative is the frequent word x, so the other rows count only their positives.
    sources, settings = write_source(text + "x\n" * 20_000), replace(settings, ns_exponent=10)
    resources = Resources(1, choose_instruction_set())
    with encode_corpus(sources, settings, 1, SILENT, None) as corpus:
        for seed in range(10):
            engine = build_engine(corpus, Start(replace(settings, seed=seed)), resources)
            engine.model.input_weights[2:, :length] = np.eye(length)
            train_one_epoch(engine)
            pair_weights += engine.model.output_weights[2:, :length] / 0.5e-9 / line_count / 10
    distance = abs(np.subtract.outer(range(length), range(length)))
    probability = np.where(distance > 0, np.maximum(window + 1 - distance, 0) / window, 0)
    np.testing.assert_allclose(
        pair_weights, probability > 0 if fixed_window else probability, atol=0.07
    )


@pytest.mark.parametrize("window", [1, 5, 16, 50, 10_000])
@pytest.mark.parametrize("lengths", [[1, 2, 300, 1, 9, 17, 1], [12], [4096]])
def test_each_word_in_fixed_window_receives_error_once(monkeypatch, window, lengths):
    monkeypatch.setattr(learning_rates, "compute_input_rate", lambda *_: 1)
    rng = np.random.default_rng(window)
    lines = [rng.integers(3000, size=length) for length in lengths]
    lines *= 9000 // sum(lengths)
    text = "".join(" ".join(f"w{word}" for word in line) + "\n" for line in lines)
    settings = TrainSettings(
        **PROBE_SETTINGS, size=1, window=window, fixed_window=True, hs=1, negative=0, alpha=1e-9
    )
    with open_fast_engine(text, settings) as engine:
        engine.model.input_weights[:, 0], engine.model.hs_weights[:, 0] = 0, 1
        train_one_epoch(engine)
    words, counts = zip(*list_word_counts(engine.model.vocabulary), strict=True)
    row_by_word = {word: row for row, word in enumerate(words)}
    # Every score is 0, so each branch of a center's Huffman path adds +-alpha/2 to its error.
    errors = np.array(
        [sum(1 - 2 * bit for _, bit in path) for path in compute_huffman_paths(counts)]
    )
    expected = np.zeros(len(words))
    for line in lines:
        ids = [row_by_word[b"w%d" % word] for word in line]
        window_sums = np.convolve(errors[ids], np.ones(2 * window + 1))[window:-window]
        np.add.at(expected, ids, window_sums - errors[ids])
    np.testing.assert_allclose(
        engine.model.input_weights[:, 0] / 0.5e-9, expected, rtol=1e-3, atol=0.05
    )


@pytest.mark.parametrize("window", [1, 2, 5, 8])
def test_pair_frequency_decreases_linearly_with_distance(window):
    length, line_count = 2 * window + 1, 20_000
    text = (" ".join(f"w{index}" for index in range(length)) + "\n") * line_count
    settings = TrainSettings(
        **PROBE_SETTINGS, size=length, window=window, cbow=False, hs=1, negative=0, alpha=1e-9
    )
    with open_fast_engine(text, settings) as engine:
        # Input rows are unit vectors, so a node's delta counts its pairs with each input word.
        engine.model.input_weights[1:, :length] = np.eye(length)
        train_one_epoch(engine)
    paths = compute_huffman_paths(list(engine.model.vocabulary.get_counts()))
    distance = abs(np.subtract.outer(range(length), range(length)))
    probability = np.where(distance > 0, np.maximum(window + 1 - distance, 0) / window, 0)
    expected = np.zeros((length + 1, length))
    for center, path in enumerate(paths[1:]):
        for node, bit in path:
            expected[node] += (1 - 2 * bit) * probability[center]
    np.testing.assert_allclose(
        engine.model.hs_weights[:, :length] / 0.5e-9 / line_count, expected, atol=0.06
    )


def test_subsampling_matches_keep_probabilities():
    settings = TrainSettings(**PROBE_SETTINGS | {"sample": 1e-3}, size=1)
    with open_fast_engine(generate_zipf_lines(300_000), settings) as engine:
        epoch = train_one_epoch(engine)
    counts = np.asarray(engine.model.vocabulary.get_counts(), float)
    threshold = 1e-3 * counts.sum()
    keep_probabilities = np.minimum(
        (np.sqrt(counts[1:] / threshold) + 1) * threshold / counts[1:], 1
    )
    deviation = np.sqrt((counts[1:] * keep_probabilities * (1 - keep_probabilities)).sum())
    assert abs(epoch.kept - (counts[1:] * keep_probabilities).sum()) < 4 * deviation


def test_initial_rows_are_all_different_at_size_128():
    text = " ".join(f"w{number}" for number in range(5000))
    with open_fast_engine(text, TrainSettings(min_count=1, size=128)) as engine:
        assert len(np.unique(engine.model.vectors, axis=0)) == 5001
        assert abs(engine.model.vectors.mean()) < 1e-3


@pytest.mark.parametrize(
    ("cbow", "alpha", "max_multiplier"), [(False, None, 5), (True, None, 2), (False, 0.125, 1)]
)
def test_only_rare_words_get_higher_learning_rate(cbow, alpha, max_multiplier):
    counts = np.repeat([1e7, 1], 640)
    multipliers = compute_multipliers(counts, TrainSettings(cbow=cbow, alpha=alpha))
    assert [multipliers[0], multipliers[-1]] == pytest.approx([1, max_multiplier], rel=0.01)


@pytest.mark.parametrize(("epochs", "total_decay"), [(1, 8), (5, 40), (50, 4)])
def test_every_row_gets_the_same_weight_decay_in_a_run(epochs, total_decay):
    counts = np.array([9000.0, 300, 7])
    decays = compute_weight_decays(counts.repeat(64)[1:], TrainSettings(epochs=epochs))
    assert decays * counts * epochs == pytest.approx([total_decay] * 3)
