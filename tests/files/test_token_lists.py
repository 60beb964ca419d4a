"""Token lists yield the same text as the equivalent file."""

import re
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli.corpus.counting import count_vocabulary
from w2vcli.errors import W2VError
from w2vcli.files.text_chunks import read_corpus
from w2vcli.files.token_lists import make_corpus_sources
from w2vcli.progress import SILENT
from w2vcli.settings import VocabularySettings

ROWS = [["a", "naïve"], [], ["語", "b" * 40]]
TEXT = f"a naïve\n\n語 {'b' * 40}\n".encode()
WORDS = st.text(st.characters(codec="utf-8", exclude_characters=" \t\n\v\f\r\0"), min_size=1)


def read_corpus_text(corpus, **options):
    return b"".join(read_corpus(make_corpus_sources(corpus, **options), SILENT))


@given(st.lists(st.lists(WORDS)))
def test_lists_are_joined(rows):
    assert read_corpus_text(rows) == "".join(" ".join(row) + "\n" for row in rows).encode()


@pytest.mark.parametrize("row_type", [list, tuple, iter, np.array])
def test_generator_accepts_any_row_type(row_type):
    assert read_corpus_text(row_type(row) for row in ROWS) == TEXT


def test_many_chunks():
    assert read_corpus_text(ROWS * 50_000) == TEXT * 50_000


def test_arrays_and_columns():
    assert read_corpus_text(np.array([["a", "b"], ["c", "é"]])) == "a b\nc é\n".encode()
    assert read_corpus_text([list(np.array(["a", "é"]))]) == "a é\n".encode()
    for dtype in (object, "string"):
        column = pandas.Series([None, "a b", None, "c"], dtype=dtype).str.split()
        assert read_corpus_text(column) == b"\na b\n\nc\n"
    with pytest.raises(W2VError, match="give the column"):
        read_corpus_text(pandas.DataFrame({"tokens": ROWS}))


def test_strings_are_paths():
    Path("my corpus").write_bytes(TEXT)
    assert read_corpus_text("my corpus") == read_corpus_text(Path("my corpus")) == TEXT
    assert read_corpus_text(iter(["my corpus", Path("my corpus")])) == TEXT * 2


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([["a"], ["b", "New York"]], "in list 1, the token 'New York' contains whitespace"),
        ([["é\n"]], r"'é\n' contains whitespace"),
        ([["a", 7]], "the token 7 is of type int"),
        ([["a", None]], "the token None is of type NoneType"),
        ([["a\0"]], "contains a NUL"),
        ([["\ud83d"]], "surrogate"),
        ([["a"], "b c"], "item 1 is 'b c', not a list"),
        ([{"text": "a"}], "item 0 is {'text': 'a'}, not a list"),
        ([1, 2], "item 0 is 1, not a list"),
        (["the cat sat.", "on the mat"], "if these are sentences"),
        (["long " * 2000], "if these are sentences"),
        (np.array(["the", "cat"]), "'the': there is no such file"),
        (["missing.txt"], "missing.txt: cannot read"),
    ],
)
def test_error_describes_invalid_corpus(corpus, message):
    with pytest.raises(W2VError, match=re.escape(message)):
        read_corpus_text(corpus)


def test_unsegmented_text_is_rejected():
    sentence = "今天天气很好所以我们一起去公园散步。"
    settings = VocabularySettings(min_count=1)
    with pytest.raises(W2VError, match="tokenize --segment"):
        count_vocabulary(make_corpus_sources([[sentence]] * 9), settings)
    assert len(count_vocabulary(make_corpus_sources([list(sentence)] * 9), settings)) == 18
