"""The digests are of word2vec.c r42's own output, built with -O2 -ffp-contract=off."""

import json
import subprocess
import sysconfig
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import golden_corpus
import numpy as np
import pytest
from support import (
    MODES,
    ROOT,
    compute_huffman_paths,
    generate_zipf_lines,
    get_error_message,
    open_engine,
    run_cli,
    write_source,
)

from w2vcli._native.text import PairWriter
from w2vcli._native.words import BLOCK_TOKENS, WordTable
from w2vcli.data.model import TrainingState
from w2vcli.progress import SILENT
from w2vcli.settings import TrainSettings
from w2vcli.training.starts import Start

GOLDEN_CASES = [
    line.split("\t") for line in (ROOT / "tests/data/word2vec-r42.tsv").read_text().splitlines()[1:]
]
EXACT_FLAGS = ["--engine", "exact", "-threads", "1"]
WORD2VEC = Path(sysconfig.get_path("scripts"), "word2vec")


def compute_digest(path):
    return sha256(Path(path).read_bytes()).hexdigest()


@pytest.mark.parametrize("row", GOLDEN_CASES, ids=lambda row: f"{row[0]} {row[1]}")
def test_output_matches_golden_digests_of_word2vec_c(row):
    corpus_spec, flags, vectors_digest, vocabulary_digest = row
    seed, length, shape = corpus_spec.split()
    write_source(golden_corpus.generate_corpus(int(seed), int(length), shape == "flat"), "c")
    run_cli(
        "train", "-train", "c", "-output", "v", "-save-vocab", "w", *EXACT_FLAGS, *flags.split()
    )
    assert (compute_digest("v"), compute_digest("w")) == (vectors_digest, vocabulary_digest)


def test_save_vocab_drops_unterminated_last_word_like_word2vec_c():
    assert run_cli(
        "train", "-", "-save-vocab", "-", "-min-count", "1", *EXACT_FLAGS, input=b"a b\nb c"
    ).stdout == (b"</s> 1\nb 2\na 1\n")


def test_only_last_file_drops_unterminated_word():
    first_text, second_text = "a b c d\n" * 50 + "a b", "d c b a\n" * 50 + "a b"
    for name, text in (
        ("1", first_text),
        ("2", second_text),
        ("both", f"{first_text}\n{second_text}"),
    ):
        Path(name).write_text(text)
    flags = ["-o", "-", "-sample", "0", *EXACT_FLAGS]
    assert run_cli("train", "1", "2", *flags).stdout == run_cli("train", "both", *flags).stdout


def test_corpus_of_one_unterminated_sentence_is_an_error():
    message = get_error_message("train", "-", "-o", "v", *EXACT_FLAGS, input=b"a b c " * 300)
    assert "drops a last sentence" in message


@pytest.mark.parametrize("flags", ["-alpha 50", "-alpha 50 -cbow 0 -hs 1 -negative 0"])
def test_divergence_is_an_error(corpus, flags):
    assert "diverged" in get_error_message("train", corpus, "-o", "v", *EXACT_FLAGS, *flags.split())


def test_flags_absent_from_word2vec_c_change_output(corpus):
    options = [[], ["--seed", "1"], ["--fixed-window"], ["--ns-exponent", "-0.5"]]
    results = {
        run_cli("train", corpus, "-o", "-", *EXACT_FLAGS, *flags).stdout for flags in options
    }
    assert len(results) == len(options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("engine_name", "threads"), [("fast", 1), ("exact", 1), ("exact", 16)])
def test_both_engines_report_the_closed_form_loss(mode, engine_name, threads):
    # The lines are identical and fill 16 blocks, so each of 16 shards starts at a line's start.
    length, window = 15, 3
    sources = write_source((" ".join(f"w{i}" for i in range(length)) + "\n") * BLOCK_TOKENS)
    settings = TrainSettings(**mode, size=1, window=window, fixed_window=True, sample=0, epochs=1)
    settings = replace(settings, engine=engine_name, alpha=1e-12)  # too small to change a weight
    scores = np.linspace(-2.1, 1.9, length + 1)  # of the Huffman nodes; the last is of every word
    with open_engine(sources, Start(settings), threads) as engine:
        assert engine.plan.thread_count == threads
        model = engine.model
        model.input_weights[:, 0] = 1
        if settings.hs:
            model.hs_weights[:, 0] = scores
        if settings.negative:
            model.output_weights[:, 0] = scores[-1]
        (stats,) = list(engine.train(TrainingState(), SILENT))[-1].epochs
    if engine_name == "exact":  # word2vec.c's sigmoid table
        scores = np.floor((scores + 6) * 83) / 1000 * 12 - 6
    losses = np.logaddexp(0, [-scores, scores])  # for a branch bit of 0 (label 1), and of 1

    indices = np.arange(length)
    context_counts = np.minimum(indices, window) + np.minimum(indices[::-1], window)
    # An exact thread drops the last line of its shard.
    line_count = stats.kept // length
    assert BLOCK_TOKENS - threads <= line_count <= BLOCK_TOKENS
    prediction_counts = line_count * (np.ones(length) if settings.cbow else context_counts)
    assert stats.predictions == prediction_counts.sum()
    expected_loss = term_count = 0
    if settings.hs:
        paths = compute_huffman_paths(model.vocabulary.get_counts())[1:]
        term_count = prediction_counts @ [len(path) for path in paths]
        expected_loss = prediction_counts @ [
            sum(losses[bit, node] for node, bit in path) for path in paths
        ]
    # Only this count is random: a negative that equals its positive, 1 in `length`, is skipped.
    negative_count = stats.weight - term_count - bool(settings.negative) * stats.predictions
    sample_count = settings.negative * stats.predictions
    assert negative_count == pytest.approx(sample_count * (1 - 1 / length), rel=0.01)
    if settings.negative:
        expected_loss += losses[:, -1] @ [stats.predictions, negative_count]
    assert stats.loss == pytest.approx(expected_loss, rel=1e-4)


@pytest.mark.parametrize(
    "counts",
    [[0, 5, 5], [7, 10**12, 3, 1, 1], [10**6, *(10**9 // rank**2 + 1 for rank in range(1, 3000))]],
    ids=["no </s>", "rows too rare for a slot", "steep distribution"],
)
def test_unigram_table_matches_word2vec_c_in_every_slot(counts):
    table = WordTable()
    for row, count in enumerate(counts):
        table.add(b"%d" % row if row else b"</s>", count)
    writer = PairWriter(table, negative=1, exponent=0.75, seed=0)
    weights = [count**0.75 for count in counts]
    cumulative_probabilities = np.cumsum(np.array(weights) / np.cumsum(weights)[-1])
    # The table is sorted by row, so each row's first and last slot determine all the others.
    first_slot = 0
    for row, probability in enumerate(cumulative_probabilities):
        last_slot = max(first_slot, int(probability * 10**8) - 5)
        while last_slot / 10**8 <= probability:
            last_slot += 1
        last_slot = 10**8 - 1 if row == len(counts) - 1 else min(last_slot, 10**8 - 1)
        if first_slot <= last_slot:
            assert writer.get_slot_row(first_slot) == writer.get_slot_row(last_slot) == row
        first_slot = last_slot + 1


@pytest.mark.parametrize(
    "flags",
    [
        "-cbow 1 -size 200 -window 8 -negative 25 -sample 1e-4 -threads 20 -binary 1 -iter 15",
        "-cbow 1 -size 200 -window 8 -negative 25 -hs 0 -sample 1e-4 -threads 20 -classes 500",
        "-size 500 -window 10 -negative 10 -sample 1e-5 -threads 40 -iter 3 -min-count 10",
    ],
)
def test_word2vec_script_accepts_flags_of_original_demos(flags):
    write_source(
        " " + generate_zipf_lines(50_000, type_count=200).replace("\n", " ").strip(), "text8"
    )
    subprocess.check_call([WORD2VEC, "-train", "text8", "-output", "out", *flags.split()])
    assert Path("out").read_bytes().split()[0] == (b"</s>" if "-classes" in flags else b"201")


def test_word2vec_script_writes_text_for_any_extension(corpus):
    flags = ["-train", corpus, "-threads", "1", "--report", "r"]
    subprocess.check_call([WORD2VEC, *flags, "-output", "v.bin"])
    assert json.loads(Path("r").read_text())["settings"]["engine"] == "fast"
    assert Path("v.bin").read_bytes() == run_cli("train", *flags, "-output", "-").stdout
