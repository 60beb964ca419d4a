"""similar, analogy and plot, against gensim."""

import json
import os
import pty
import subprocess
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from oracles import FASTTEXT_MODEL, list_gensim_files, write_word2vec
from support import get_error_message, run_cli, start_cli

from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import UnknownWordError
from w2vcli.vectors.querying import group_arguments, make_query

VECTORS = "vectors.bin"
VOCABULARY = ["police", "war", "peace", "man", "he", "woman", *(f"w{row}" for row in range(2000))]


@pytest.fixture(autouse=True)
def vector_file(working_directory):
    write_word2vec(VECTORS, VOCABULARY, np.random.default_rng(0).normal(size=(len(VOCABULARY), 10)))


@pytest.fixture
def most_similar(oracle, vector_file):
    """gensim's method, with the arguments (positive, negative, topn)."""
    return partial(oracle.open("gensim_word2vec", VECTORS, binary=True).call, "most_similar")


def parse_rows(result):
    return [line.split("\t") for line in result.stdout.decode().splitlines()]


def assert_same_neighbors(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    assert [float(c) for _, c in actual] == pytest.approx([c for _, c in expected], abs=2e-6)


def test_neighbors_match_gensim(most_similar):
    rows = parse_rows(run_cli("similar", VECTORS, "police", "war  peace", "-k", "7"))
    assert [row[0] for row in rows] == ["police"] * 7 + ["war peace"] * 7
    expected = most_similar("police", [], 7) + most_similar(["war", "peace"], [], 7)
    assert_same_neighbors([row[1:] for row in rows], expected)
    results = json.loads(run_cli("analogy", VECTORS, "man", "he", "woman", "--json").stdout)
    assert_same_neighbors(
        [(a["word"], a["cosine"]) for a in results], most_similar(["he", "woman"], ["man"])
    )


def test_batch_continues_after_an_unknown_word():
    result = run_cli(
        "similar", VECTORS, "-k", "1", input=b"\xef\xbb\xbfwar\r\nPolise\r\n\r\nman", status=1
    )
    assert [row[0] for row in parse_rows(result)] == ["war", "man"]
    assert result.stderr.startswith(
        b"w2v: 'Polise' is not among the vectors; did you mean 'police'"
    )
    result = run_cli("analogy", VECTORS, "-k", "1", input=b"man he\nman he woman\n", status=1)
    assert len(parse_rows(result)) == len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        (b"12346", "check that this ID occurs"),
        (b"-12345", "check that this ID occurs"),
        (b"12345.0", "check that this ID occurs"),
        (b"b12345", r"did you mean 'a12345'\?$"),
        (b"9876x", "check its spelling"),
    ],
)
def test_numeric_ids_are_excluded_from_suggestions(word, hint):
    vectors = VectorSet([b"12345", b"a12345", b"9876"], np.ones((3, 2), np.float32))
    with pytest.raises(UnknownWordError, match=f"is not among the vectors; {hint}"):
        vectors.get_row(word)


def test_a_terminal_gets_a_prompt():
    master_fd, slave_fd = pty.openpty()
    os.write(master_fd, b"zzzzzz\nwar\nEXIT\n")
    result = run_cli("similar", VECTORS, stdin=slave_fd)
    assert len(parse_rows(result)) == 10
    assert result.stderr.count(b"word> ") == 3


def test_prompt_has_editing_and_history_when_stdout_is_piped():
    master_fd, slave_fd = pty.openpty()
    options = {"stdin": slave_fd, "stderr": slave_fd, "stdout": subprocess.PIPE}
    environment = os.environ | {"TERM": "xterm", "INPUTRC": os.devnull}
    with start_cli("similar", VECTORS, "-k", "1", env=environment, **options) as process:
        os.close(slave_fd)
        for keys in (b"ar\x01w\n", b"\x1b[A\n", b"\xff\n", b"EXIT\n"):  # Ctrl-A, then Up
            output = b""
            while b"word> " not in output:
                output += os.read(master_fd, 1024)
            os.write(master_fd, keys)
        assert [line.split(b"\t")[0] for line in process.stdout] == [b"war", b"war"]
        assert process.wait() == 0
    os.close(master_fd)


def test_signed_sum_matches_gensim_from_arguments_and_stdin(most_similar):
    expected = most_similar(["he", "woman"], ["man"])
    parts = ["he", "-", "man", "+", "woman"]
    for result in (
        run_cli("similar", VECTORS, *parts),
        run_cli("analogy", VECTORS, input=" ".join(parts).encode()),
    ):
        assert {row[0] for row in parse_rows(result)} == {"he - man + woman"}
        assert_same_neighbors([row[1:] for row in parse_rows(result)], expected)


WORDS = [b"a", b"b", b"c", b"-", b"e-mail", b"a_b", b"a_b_c", b"b c", b"c_-_a"]
PHRASES = VectorSet(WORDS, np.eye(len(WORDS), dtype=np.float32))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-", {"-": 1}),
        ("e-mail - a", {"e-mail": 1, "a": -1}),
        ("a - -", {"a": 1, "-": -1}),
        ("- a -", {"-": 2, "a": 1}),
        ("a \N{MINUS SIGN} c", {"a": 1, "c": -1}),
        ("a  b", {"a_b": 1}),
        ("a + b", {"a": 1, "b": 1}),
        ("b c", {"b c": 1}),
        ("c - a", {"c_-_a": 1}),
        ("c a b c a b", {"c": 1, "a_b_c": 1, "a_b": 1}),
        ("b - c a b + a", {"b": 1, "c": -1, "a_b": -1, "a": 1}),
    ],
)
def test_make_query_parses_phrases_and_signs(text, expected):
    vector = make_query(PHRASES, [text.encode()]).compute_vector(predict=False)
    assert {WORDS[row].decode(): vector[row] for row in np.flatnonzero(vector)} == expected


@pytest.mark.parametrize(
    ("arguments", "is_one_sum"),
    [("a - b", True), ("a b - c", True), ("b a + c", True), ("b a - c", False), ("a b -", False)],
)
def test_word_list_with_a_hyphen_is_not_a_sum(arguments, is_one_sum):
    parts = arguments.encode().split()
    assert group_arguments(PHRASES, parts) == ([arguments.encode()] if is_one_sum else parts)


def test_all_equals_one_query_per_word(most_similar):
    all_result = run_cli("similar", VECTORS, "--all", "-k", "3")
    piped = run_cli("similar", VECTORS, "-k", "3", input="\n".join(VOCABULARY).encode())
    assert all_result.stdout == piped.stdout
    assert len(parse_rows(all_result)) == 3 * len(VOCABULARY)
    actual = [row[1:] for row in parse_rows(all_result) if row[0] == "war"]
    assert_same_neighbors(actual, most_similar("war", [], 3))
    assert "give no QUERY" in get_error_message("similar", VECTORS, "--all", "war", status=2)


def test_within_limits_the_results_but_not_the_queries():
    Path("v").write_text("</s> 1 0\na 1 0\nb 1 1\nnew_york 0 1\n=c -1 0\n")
    Path("list").write_bytes(b"\xef\xbb\xbf=c\r\n\r\nnew york \r\ngone\r\n</s>\r\n")
    result = run_cli("similar", "v", "--all", "--within", "list", "-k", "1", "-o", "out.csv")
    assert Path("out.csv").read_text("utf-8-sig").splitlines() == [
        "a,new_york,0.000000",
        "b,new_york,0.707107",
        "new_york,'=c,0.000000",
        "'=c,new_york,0.000000",
    ]
    assert result.stderr.count(b"\n") == result.stderr.count(b"'gone'") == 1
    assert "none of its 1" in get_error_message("similar", "v", "a", "--within", "-", input=b"x\n")
    assert "cannot both" in get_error_message("similar", "v", "--within", "-", status=2)


def test_skip_unknown_uses_the_known_words_with_one_warning(most_similar):
    lines = b"war zzz\nyyy\nyyy - man\n"
    result = run_cli("similar", VECTORS, "--skip-unknown", input=lines)
    assert_same_neighbors([row[1:] for row in parse_rows(result)], most_similar("war"))
    (warning,) = result.stderr.decode().splitlines()
    assert "3 unknown word(s), such as 'zzz', which left 2 " in warning
    result = run_cli(
        "analogy", VECTORS, "--skip-unknown", "-k1", input=b"man he zzz\nman he woman\n"
    )
    assert [row[0] for row in parse_rows(result)] == ["man he woman"]


@pytest.mark.parametrize("path", [FASTTEXT_MODEL, *list_gensim_files("toy-model.bin")])
def test_fasttext_model_predicts_and_covers_oov_words(oracle, path):
    model = oracle.open("gensim_fasttext_model", path)
    words = model.get("index_to_key")
    assert "anarchisms" not in words
    actual = [row[1:] for row in parse_rows(run_cli("similar", path, "anarchisms"))]
    expected = [
        pair for pair in model.call("most_similar", "anarchisms", [], 11) if pair[0] != "</s>"
    ]
    assert_same_neighbors(actual, expected[:10])

    hidden = model.get_vectors(["the", "of"]).mean(axis=0)
    scores = np.float32(model.get("syn1neg")) @ hidden + 0.5 * np.log(model.get("counts"))
    ranked = [(words[row], scores[row]) for row in np.argsort(-scores, kind="stable")]
    results = json.loads(
        run_cli("similar", path, "the of", "--predict", "--json", "-k", "3").stdout
    )
    expected = [pair for pair in ranked if pair[0] not in ("the", "of", "</s>")]
    assert_same_neighbors([(result["word"], result["score"]) for result in results], expected[:3])
    assert f"{VECTORS}: ranking by prediction" in get_error_message(
        "similar", VECTORS, "war", "--predict"
    )


def test_plot_accepts_the_queries_of_similar():
    Path("v").write_text("a 1 0 0\nb 1 1 0\nnew_york 0 1 0\nc 0 1 1\nd 0 0 1\n")
    Path("list").write_text("c\n")
    svg = run_cli(
        "plot", "v", "new york", "b - a", "x", "--within=list", "--skip-unknown", "-o", "-"
    )
    labels = ElementTree.fromstring(svg.stdout).iter("{http://www.w3.org/2000/svg}text")
    assert [label.text for label in labels] == ["new_york", "b - a", "c"]


def test_eos_token_is_never_a_result():
    Path("v").write_text("</s> 1 0\na 1 0\nzero 0 0\nb -1 1\n")
    assert parse_rows(run_cli("similar", "v", "a")) == [
        ["a", "zero", "0.000000"],
        ["a", "b", "-0.707107"],
    ]


def test_plot_renders_words_literally():
    words = ["$x$", "<b>", "a&b", "$\\frac{$", "語", "_under"]
    Path("v").write_text("".join(f"{w} {n} 1 {n % 3}\n" for n, w in enumerate(words)), "utf-8")
    svg = run_cli("plot", "v", "$x$", "-o", "-")
    assert not svg.stderr
    labels = ElementTree.fromstring(svg.stdout).iter("{http://www.w3.org/2000/svg}text")
    assert sorted(label.text for label in labels) == sorted(words)
    assert b"font lacks" in run_cli("plot", "v", "-o", "p.png").stderr
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
