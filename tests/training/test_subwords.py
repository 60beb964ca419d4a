"""Training with character n-grams."""

import os
import signal
import subprocess
import sys
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from oracles import FASTTEXT_MODEL, GENSIM_DATA, RECORDED, make_fasttext_corpus
from support import (
    MODES,
    W2V_COMMAND,
    build_signal_command,
    get_error_message,
    run_cli,
    write_source,
)

import w2vcli
from w2vcli.corpus.distributions import compute_keep_probabilities
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.data.model import Model
from w2vcli.errors import SettingError
from w2vcli.formats.checkpoint import parse_checkpoint
from w2vcli.progress import SILENT
from w2vcli.settings import TrainSettings
from w2vcli.training.engines.write_back import WriteBack
from w2vcli.training.subwords import flatten_spectrum

STEMS = ["kirja", "työmaa", "собака", "planet", "日本語話", "zebrum"]
ENDINGS = ["".join(letters) for letters in product("aeiou", "lnst")]
SMALL_OPTIONS = {"size": 16, "bucket": 50_000, "subwords": True, "threads": 1, "sample": 0}
FLAGS = ["--subwords", "-size", "16", "--bucket", "50000", "-sample", "0"]


def generate_inflected_lines(word_count, stems=STEMS, seed=0):
    """Each line has the forms of one stem. No form ends in `xy`."""
    rng = np.random.default_rng(seed)
    return "".join(
        " ".join(stems[stem] + ENDINGS[i] for i in rng.integers(len(ENDINGS), size=10)) + "\n"
        for stem in rng.integers(len(stems), size=word_count // 10)
    )


def train_text(text, **options):
    Path("corpus.txt").write_text(text)
    return w2vcli.train("corpus.txt", **options)


def assert_oov_neighbors_match_stem(vectors, stems=STEMS):
    for stem in stems:
        assert stem + "xy" not in vectors
        assert all(word.startswith(stem) for word, _ in vectors.similar(stem + "xy", 10)), stem


def make_random_model(settings):
    with encode_corpus(
        write_source(generate_inflected_lines(3000) + "aaaaaaa b " * 5), settings, 1, SILENT
    ) as corpus:
        model = Model.allocate(corpus.vocabulary, settings)
    rng = np.random.default_rng(0)
    for matrix in (*model.matrices, model.ngrams.shared_rows[1:]):
        matrix[:, : model.size] = rng.normal(size=(len(matrix), model.size))
    return model


@pytest.mark.parametrize("thread_count", [1, 3])
def test_write_back_matches_numpy(oracle, thread_count):
    settings = TrainSettings(subwords=True, size=21, bucket=3000)
    model, rng = make_random_model(settings), np.random.default_rng(1)
    ngram_counts = np.zeros((len(model.input_weights), settings.bucket))
    calls = [(word.decode(), 3, 6, settings.bucket) for word in model.words[1:]]
    for row, hashes in enumerate(oracle.open("gensim").call_each("ft_ngram_hashes", calls), 1):
        np.add.at(ngram_counts[row], hashes, 1)
    bag_sizes, is_shared = 1 + ngram_counts.sum(axis=1, keepdims=True), ngram_counts.sum(axis=0) > 1
    buckets = model.ngrams.shared.list_buckets()
    assert sorted(buckets) == np.flatnonzero(is_shared).tolist()

    keep_probabilities = compute_keep_probabilities(model.vocabulary, settings.sample)
    plan = SimpleNamespace(
        settings=settings, thread_count=thread_count, keep_probabilities=keep_probabilities
    )
    write_back = WriteBack(model, plan, None, block_count=1)
    rows = model.ngrams.shared_rows[1:, :21]
    vectors_before, rows_before = model.vectors.copy(), rows.copy()
    word_deltas = 0.3 + rng.normal(size=model.vectors.shape)
    model.vectors[:] += word_deltas
    _, run_write_back = write_back.find_next(0)
    run_write_back()

    delta_sums = ngram_counts[:, buckets].T @ word_deltas
    squared_norm_sums = ngram_counts[:, buckets].T @ (word_deltas**2).sum(axis=1)
    ngram_deltas = (
        delta_sums * np.minimum(1, squared_norm_sums / (delta_sums**2).sum(axis=1))[:, None]
    )
    private_row_counts = bag_sizes - ngram_counts[:, buckets].sum(axis=1, keepdims=True)
    expected = (
        0.4 * private_row_counts * word_deltas + ngram_counts[:, buckets] @ ngram_deltas
    ) / bag_sizes
    # The tolerances allow for deltas stored as bfloat16.
    np.testing.assert_allclose(rows - rows_before, ngram_deltas, rtol=0.01, atol=0.04)
    np.testing.assert_allclose(model.vectors - vectors_before, expected, rtol=0.01, atol=0.02)
    assert not model.input_weights[:, 21:].any()


def test_flattening_changes_no_prediction():
    settings = TrainSettings(subwords=True, size=8, bucket=3000, hs=True)
    model = make_random_model(settings)
    model.vectors[:, 0] *= 10
    inputs = np.concatenate([model.input_weights, model.ngrams.shared_rows])
    scores = inputs @ np.concatenate(model.matrices[1:]).T
    condition_number = np.linalg.cond(model.vectors)
    flatten_spectrum(model, settings, thread_count=2)
    inputs = np.concatenate([model.input_weights, model.ngrams.shared_rows])
    np.testing.assert_allclose(inputs @ np.concatenate(model.matrices[1:]).T, scores, atol=1e-3)
    assert np.linalg.cond(model.vectors) < 0.8 * condition_number


@pytest.mark.parametrize("mode", MODES)
def test_oov_vectors_are_learned_and_saved(mode):
    files = {"output": "v.bin", "save_model": "model.bin", "checkpoint": "run.ck"}
    vectors = train_text(generate_inflected_lines(40_000), **SMALL_OPTIONS, **mode, **files)
    assert_oov_neighbors_match_stem(vectors)
    np.testing.assert_array_equal(w2vcli.load("v.bin").matrix, vectors.matrix)
    words = [*vectors.words[1:], *(stem + "xy" for stem in STEMS)]
    for stored in (w2vcli.load("model.bin"), w2vcli.load("run.ck")):
        np.testing.assert_allclose(stored[words], vectors[words], atol=1e-5)


@pytest.mark.live_oracle  # trained weights depend on the processor, so no recording would match
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "settings", [SMALL_OPTIONS, {"size": 8, "sample": 0}], ids=["subwords", "words"]
)
def test_gensim_reads_a_trained_model(oracle, mode, settings):
    vectors = train_text(
        generate_inflected_lines(40_000), **settings, **mode, save_model="model.bin"
    )
    words = vectors.words[1:] + [stem + "xy" for stem in STEMS if "subwords" in settings]
    expected = oracle.open("gensim_fasttext_vectors", "model.bin").get_vectors(words)
    np.testing.assert_allclose(vectors[words], expected, atol=1e-5 * ("subwords" in settings))


def test_word_that_occurs_once_learns_from_its_ngrams():
    text = generate_inflected_lines(40_000) + "".join(f"{stem}xy and\n" for stem in STEMS)
    vectors = train_text(text, **SMALL_OPTIONS, min_count=1)
    for stem in STEMS:
        assert vectors.similar(stem + "xy", 1, within=vectors.words[:121])[0][0].startswith(stem)


def test_save_model_without_subwords_or_output_has_no_ngrams(corpus):
    flags = ["train", corpus, "-size", "8", "-threads", "1"]
    run_cli(*flags, "--save-model", "model.bin")
    run_cli(*flags, "-o", "v.bin")
    model = w2vcli.load("model.bin")
    np.testing.assert_array_equal(model.matrix, w2vcli.load("v.bin").matrix)
    assert model.get("unseen") is None


@pytest.mark.parametrize("thread_count", ["1", "2"])
def test_run_stopped_between_write_backs_resumes_to_the_same_bytes(thread_count):
    Path("corpus.txt").write_text(generate_inflected_lines(100_000) * 5)
    flags = ["train", "corpus.txt", *FLAGS, "--deterministic", "-threads", thread_count]
    run_cli(*flags, "--save-model", "uninterrupted.bin")
    flags += ["--save-model", "model.bin", "--checkpoint", "run.ck", "--resume", "-v"]
    for fraction in (0.1, 0.6):
        run_cli(
            *flags, program=build_signal_command(signal.SIGTERM, fraction), status=-signal.SIGTERM
        )
        saved = parse_checkpoint("run.ck", iter([Path("run.ck").read_bytes()]))
        assert len(saved.state.epochs) < 5
    for _ in range(2):  # the second run resumes a finished checkpoint
        assert f"training with {thread_count}".encode() in run_cli(*flags).stderr
        assert Path("model.bin").read_bytes() == Path("uninterrupted.bin").read_bytes()
        os.remove("model.bin")


def test_ranks_train_one_model_with_subwords():
    lines = sorted(generate_inflected_lines(100_000).splitlines(keepends=True))
    Path("corpus.txt").write_text("".join(lines))
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2"]
    command = ["train", "corpus.txt", *FLAGS, "--mpi", "--save-model", "model.bin"]
    subprocess.run([*mpiexec, *W2V_COMMAND, *command], check=True, timeout=120)
    assert_oov_neighbors_match_stem(w2vcli.load("model.bin"))


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("init_from", ["run.ck", "model.bin", "v.bin"])
def test_warm_start_keeps_pretrained_ngrams_and_learns_new_ones(init_from, freeze):
    files = {"output": "v.bin", "save_model": "model.bin", "checkpoint": "run.ck"}
    train_text(generate_inflected_lines(40_000, STEMS[:4]), **SMALL_OPTIONS, **files)
    old = w2vcli.load(init_from)
    options = SMALL_OPTIONS if init_from == "v.bin" else {"threads": 1, "sample": 0}
    new = train_text(
        generate_inflected_lines(40_000, STEMS[2:]), **options, init_from=init_from, freeze=freeze
    )
    assert new.report["settings"]["bucket"] == 50_000
    assert_oov_neighbors_match_stem(new)
    unchanged_words = [
        word for word in old.words[1:] if freeze or word.startswith(tuple(STEMS[:2]))
    ]
    np.testing.assert_array_equal(new[unchanged_words], old[unchanged_words])
    if freeze and init_from != "v.bin":
        np.testing.assert_allclose(new["kirjaxy"], old["kirjaxy"], atol=0.1)


@pytest.mark.parametrize(
    ("model", "bucket"),
    [
        (FASTTEXT_MODEL, 100),
        pytest.param(GENSIM_DATA / "lee_fasttext_new.bin", 1000, marks=pytest.mark.live_oracle),
    ],
)
def test_warm_start_from_a_fasttext_model(model, bucket):
    old, is_recorded = w2vcli.load(model), model == FASTTEXT_MODEL
    text = (
        make_fasttext_corpus() if is_recorded else model.with_name("lee_background.cor").read_text()
    )
    new = train_text(text, init_from=model, epochs=1)
    inherited = {"bucket": bucket, "subwords": True, "cbow": False, "ns_exponent": 0.5}
    assert inherited.items() <= new.report["settings"].items()
    for word in ("government", "governmentally"):
        assert new.similarity(word, old[word]) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maxn": 5}, "maxn needs subwords"),
        ({"subwords": True, "minn": 7}, "is above"),
        ({"subwords": True, "minn": 0}, "out of range"),
        ({"subwords": True, "bucket": 0}, "out of range"),
        ({"subwords": True, "engine": "exact"}, "needs the fast engine"),
        ({"subwords": True, "add_context": True}, "does not go with"),
    ],
)
def test_invalid_subword_settings_are_rejected(corpus, options, message):
    with pytest.raises(SettingError, match=message):
        w2vcli.train(corpus, **options)


def test_save_model_path_must_differ_from_output_path(old_output):
    get_error_message("train", "corpus.txt", "-o", "v.bin", "--save-model", "v.bin", status=2)


@pytest.mark.parametrize("command", [["convert"], ["align", RECORDED / "cbow.bin"]])
def test_commands_that_write_vectors_warn_of_omitted_ngrams(command):
    result = run_cli(*command, FASTTEXT_MODEL, "-o", "v.vec")
    assert b"n-gram rows are left out" in result.stderr
