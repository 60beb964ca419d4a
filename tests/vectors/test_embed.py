"""`w2v embed`, against gensim."""

import gzip
import io
import json
import random
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import FASTTEXT_MODEL, list_gensim_files, open_word2vec
from support import generate_zipf_lines, get_error_message, list_files, run_cli, write_source

from w2vcli.cli.commands.embed import embed
from w2vcli.cli.commands.train import train
from w2vcli.data.vector_set import VectorSet
from w2vcli.data.zipf import estimate_counts
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files.inputs import find_file
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.formats.vector_writer import format_vectors
from w2vcli.vectors import embedding
from w2vcli.vectors.embedding import LINE_END, Embedder, Tokens, read_tokens

WORDS = [b"</s>", b"a", b"b", "naïve".encode(), b"a-rather-long-word", b"zero"]
MATRIX = np.random.default_rng(0).normal(size=(6, 11)).astype(np.float32)
MATRIX[-1] = 0
VECTORS = VectorSet(WORDS, MATRIX)
UNITS = MATRIX[:-1] / np.linalg.norm(MATRIX[:-1], axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def vector_file(working_directory):
    Path("v.bin").write_bytes(b"".join(format_vectors(VECTORS, "binary")))


def invoke_command(command, *args):
    result = CliRunner().invoke(command, [*map(str, args), "-q"], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def compute_means(vectors, text, get_weight=lambda word: 1):
    """Return each line's weighted mean of unit vectors. A zero vector counts as unknown."""
    pairs = zip(vectors.words, vectors.matrix.astype(float), strict=True)
    units = {word: row / np.linalg.norm(row) for word, row in pairs if row.any()}
    means = []
    for line in io.BytesIO(text):
        known = [word for word in line.split() if word in units]
        total = sum(
            (get_weight(word) * units[word] for word in known), np.zeros(vectors.matrix.shape[1])
        )
        means.append(total / (sum(map(get_weight, known)) or 1))
    return np.reshape(means, (len(means), vectors.matrix.shape[1]))


def test_compute_means_matches_gensim_get_mean_vector(oracle):
    rng = random.Random(0)
    weights = {word: rng.random() for word in [*WORDS, b"unknown"]}
    lines = [rng.choices(list(weights), k=rng.randint(1, 9)) for _ in range(60)]
    # gensim returns NaN for a zero vector, whereas fastText skips it.
    gensim = open_word2vec(oracle, [word.decode() for word in WORDS[:-1]], MATRIX[:-1])
    calls = [([word.decode() for word in line], [weights[word] for word in line]) for line in lines]
    actual = compute_means(VECTORS, b"\n".join(map(b" ".join, lines)), weights.get)
    np.testing.assert_allclose(actual, gensim.call_each("get_mean_vector", calls), atol=1e-6)


def embed_text(text, vectors=VECTORS, weighting="mean", threads=1):
    tokens = read_tokens(write_source(text), threads) if isinstance(text, bytes) else text
    embedder = Embedder(vectors, weighting)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", W2VWarning)
        blocks = list(embedder.embed_lines(tokens, "text", threads))
    return np.concatenate([np.empty((0, embedder.dim), np.float32), *blocks])


FRAGMENTS = [
    *WORDS,
    b"unknown",
    b"\xff",
    b"x" * 1001,
    b" ",
    b" ",
    b"\t",
    b"\n",
    b"\r\n",
    b"\r",
    b"\f",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60))
def test_any_text_gives_the_mean_of_each_line(fragments):
    text = b"a\n" * bool(fragments) + b"".join(fragments)  # so it has LF, and no byte-order mark
    np.testing.assert_allclose(embed_text(text), compute_means(VECTORS, text), atol=1e-6)


@given(
    st.lists(st.sampled_from([0, 1, 2, 3, 5, LINE_END]), max_size=80), st.lists(st.integers(0, 80))
)
def test_rows_do_not_depend_on_chunk_boundaries(ids, split_points):
    ids = np.array([*ids, LINE_END], np.uint32)
    parts = [Tokens(WORDS, part) for part in np.split(ids, sorted(split_points))]
    np.testing.assert_array_equal(embed_text(parts, threads=2), embed_text([Tokens(WORDS, ids)]))


def test_a_huge_line_is_one_row_and_loses_no_precision():
    rows = embed_text(b"b\n" + b"a a b " * 600_000 + b"\nb", threads=2)
    np.testing.assert_allclose(rows, [UNITS[2], (2 * UNITS[1] + UNITS[2]) / 3, UNITS[2]], atol=1e-7)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_rows_do_not_depend_on_vector_norms(scale):
    scaled = VectorSet(WORDS, MATRIX * np.float32(scale))
    np.testing.assert_allclose(embed_text(b"a b", scaled), embed_text(b"a b"), atol=1e-6)


def test_block_size_is_bounded_for_short_lines():
    tokens = read_tokens(write_source(b"a\n" * 300_000), 1)
    sizes = [block.nbytes for block in Embedder(VECTORS, "mean").embed_lines(tokens, "text", 1)]
    assert sum(sizes) == 300_000 * MATRIX[0].nbytes
    assert max(sizes) < 2**22


@pytest.mark.parametrize("threads", [1, 2])
def test_oov_words_get_subword_vectors(threads, monkeypatch):
    def get_oov_vector(word):
        return np.float32(len(word) > 2) * np.cos(np.arange(11, dtype=np.float32) * sum(word))

    monkeypatch.setattr(embedding, "_MAX_JOB_VALUES", 50)
    text = b"a w0\nw0\r w1\n" + generate_zipf_lines(2000).encode()
    oov_words = sorted(set(text.split()) - set(WORDS))
    extended = VectorSet(WORDS + oov_words, np.vstack([MATRIX, *map(get_oov_vector, oov_words)]))
    rows = embed_text(
        text, VectorSet(WORDS, MATRIX, get_oov_vector=get_oov_vector), threads=threads
    )
    np.testing.assert_allclose(rows, compute_means(extended, text), atol=1e-6)


@pytest.mark.parametrize("model", [FASTTEXT_MODEL, *list_gensim_files("lee_fasttext_new.bin")])
def test_fasttext_model_covers_oov_words(oracle, model):
    lines = ["the governmental naïveté", "zzz", "of the"]
    Path("text").write_text("\n".join(lines), encoding="utf-8")
    invoke_command(embed, model, "text", "-o", "rows.npy")
    gensim = oracle.open("gensim_fasttext_vectors", model)
    expected = gensim.call_each("get_sentence_vector", ([line.split()] for line in lines))
    np.testing.assert_allclose(np.load("rows.npy"), expected, atol=1e-6)


def test_each_record_gives_one_row():
    records = [{"text": "a\nb"}, {}, {"text": None}, {"text": ["b", "a"]}, {"text": "b\r\n"}]
    Path("t.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    invoke_command(embed, "v.bin", "t.jsonl", "--field", "text", "-o", "rows.npy")
    np.testing.assert_array_equal(np.load("rows.npy"), embed_text(b"a b\n\n\nb a\nb"))


@pytest.mark.parametrize("model", ["run.ck", "trained.bin"])
def test_sif_weights_use_counts_or_else_ranks(corpus, model):
    invoke_command(
        train, corpus, "-size", 5, "-iter", 1, "-o", "trained.bin", "--checkpoint", "run.ck"
    )
    invoke_command(embed, model, corpus, "--weights", "sif", "-o", "rows.npy")
    vectors, counts = read_vectors(find_file("trained.bin")), Counter(corpus.read_bytes().split())
    words = vectors.words[1:]
    if model == "trained.bin":
        counts = dict(zip(words, estimate_counts(len(words)).tolist(), strict=True))
    total = sum(counts[word] for word in words)
    expected = compute_means(
        vectors, corpus.read_bytes(), lambda word: 1e-3 / (1e-3 + counts.get(word, 0) / total)
    )
    np.testing.assert_allclose(np.load("rows.npy"), expected, atol=1e-6)


def test_all_output_formats_contain_the_same_rows():
    Path("1").write_bytes(b"a b\n\nb")
    Path("2").write_bytes(b"")
    Path("3").write_bytes(gzip.compress("naïve a\r\n".encode("utf-16")))
    for name in ("r.npy", "r.npy.gz", "r.tsv", "r.csv.gz"):
        invoke_command(embed, "v.bin", 1, 2, 3, "-o", name)
    rows = np.load("r.npy")
    np.testing.assert_allclose(
        rows, compute_means(VECTORS, "a b\n\nb\nnaïve a".encode()), atol=1e-6
    )
    piped_result = run_cli("embed", "v.bin", "-", 2, 3, "--to", "npy", input=b"a b\n\nb")
    assert (
        piped_result.stdout
        == gzip.decompress(Path("r.npy.gz").read_bytes())
        == Path("r.npy").read_bytes()
    )
    assert piped_result.stderr.decode().splitlines() == [
        "w2v: warning: standard input and 2 more: 1 of 4 line(s) have no known word, so their rows "
        "are zeros; the first is line 2"
    ]
    np.testing.assert_array_equal(np.loadtxt("r.tsv", "f", delimiter="\t"), rows)
    np.testing.assert_array_equal(np.loadtxt("r.csv.gz", "f", delimiter=","), rows)
    invoke_command(embed, "v.bin", 3, "-o", "short", "--precision", 2)
    assert Path("short").read_text() == "\t".join(f"{value:.2f}" for value in rows[-1]) + "\n"


def test_no_lines_give_no_rows():
    invoke_command(embed, "v.bin", write_source(b"")[0].path, "-o", "r.npy")
    assert np.load("r.npy").shape == (0, 11)


def test_encoding_applies_only_to_the_text():
    Path("text").write_bytes("naïve".encode("latin-1"))
    invoke_command(embed, "v.bin", "text", "--encoding", "latin-1", "-o", "r.npy")
    np.testing.assert_allclose(np.load("r.npy"), UNITS[3:4], atol=1e-6)


def test_cr_ends_lines_only_in_a_file_without_lf():
    assert (len(embed_text(b"a\rb\r")), len(embed_text(b"a\rb\r\n"))) == (2, 1)


def test_a_failure_leaves_no_file_and_no_input_is_replaced():
    Path("text").write_bytes(b"a b\n" * 600_000 + b"\0")
    with pytest.raises(W2VError, match="NUL"):
        invoke_command(embed, "v.bin", "text", "-o", "r.npy")
    assert list_files() == ["text", "v.bin"]
    np.save("v.npy", MATRIX)
    Path("v.words.txt").write_bytes(b"\n".join(WORDS))
    with pytest.raises(W2VError, match="is also an input"):
        invoke_command(embed, "v.npy", "text", "-o", "v.words.txt")
    assert "both come from standard input" in get_error_message(
        "embed", "-", "-", status=2, input=b""
    )


def test_untokenized_text_gets_a_warning():
    def embed_file(line):
        Path("text").write_text(line * 50)
        tokens = read_tokens([find_file("text")], 1)
        return list(Embedder(VECTORS, "mean").embed_lines(tokens, "text", 1))

    with pytest.warns(W2VWarning, match="50% of its first words, such as 'B,'"):
        embed_file("a B, b NAÏVE.\n")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        embed_file("a Unknown, b unseen\n")
