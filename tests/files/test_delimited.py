"""Delimited text, against the `csv` module."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import get_error_message, read_field, run_cli, write_source

from w2vcli._native.delimited import Records
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import W2VError
from w2vcli.files import inputs
from w2vcli.files.tables import delimited
from w2vcli.formats.ratings import read_ratings
from w2vcli.formats.word_list import read_word_rows
from w2vcli.settings import TableFormat

ROWS = st.lists(st.lists(st.text('ab,;\t"\\\n', max_size=5), min_size=1, max_size=4), max_size=6)


@given(ROWS, st.sampled_from(",;\t"), st.sampled_from(["double", "backslash"]), st.integers(0, 99))
def test_records_match_the_csv_module(rows, delimiter, quoting, split_offset):
    options = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}
    file = io.StringIO()
    options = options if quoting == "backslash" else {}
    csv.writer(file, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    text, expected = file.getvalue().encode(), [[cell.encode() for cell in row] for row in rows]
    first = Records(text[:split_offset], delimiter.encode(), quoting)
    second = Records(text[first.byte_count :], delimiter.encode(), quoting)
    assert [*first, *second] == expected
    assert first.get_line(len(first)) + second.get_line(len(second)) == text.count(b"\n")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("id::text\n1::a:b, c\n2::d\n", {"delimiter": "::"}, "a:b, c|d"),
        ('id::text\n1::"A" b\n2::c\n', {"delimiter": "::"}, '"A" b|c'),
        ('id || text\n1 || "a||b"\n', {"delimiter": " || "}, "a||b"),
        ('  id   text \n 1    "a b" \n22  c\n', {"delimiter": " "}, "a b|c"),
        ("id\ttext\n1\ta,b\n", {"delimiter": "\\t"}, "a,b"),
        ("id§text\n1§¢\n", {"delimiter": "§"}, "¢"),
        ('id,text\n1,"she said \\"no, thanks\\" \\\\"\n2,b\n', {}, 'she said "no, thanks" \\|b'),
        ('id,text\n1,"C:\\"\n2,b\n', {}, "C:\\|b"),
        ('id,text\n1, "a"\n2, "b" c\n3, "d\n', {}, 'a|"b" c|"d'),
        ('id,text\n1,"a" b\n', {"quoting": "none"}, '"a" b'),
        ('id\ttext\n1\t"a\n2\t5"\n', {"quoting": "none"}, '"a|5"'),
        ('id\ttext\n1\t"a\n2\t5"\n', {"quoting": "double"}, "a 2\t5"),
        ('id\ttext\n1\t"a\nb"\n', {}, "a b"),
        ('id,text\n1,a\n\ufeff"ID","TEXT"\n2,text\nid,b\n', {}, "a|text|b"),
        ("Exported,2024\nBy,me\n\nid,text\n1,a\n", {}, "a"),
        ("id\x01text\n1\x01a, b\n", {}, "a, b"),
        ("id,text\n1,\\N\n2,NULL\n3,NA\n4,2.0\n", {}, "||NA|2.0"),
        ("id,text\n1,\"['red', \"\"it's\"\"]\"\n2,[]\n3,['a' '\\xe9']\n", {}, "red it's||a é"),
        ('id\ttext\n1\t["\\ud83d\\ude00","a\\/b"]\n2\t[1, 2]\n', {}, "😀 a/b|1 2"),
        ("id,text\n1,[deleted]\n2,[1]\n", {}, "[deleted]|[1]"),
    ],
)
def test_layouts(text, options, expected):
    lines = read_field(text, table_format=TableFormat(**options)).splitlines()
    assert "|".join(lines) == expected


@pytest.mark.parametrize(
    "text",
    ['"3","Rates","a b"\n"4","Chips","c"\n', "3\tx,y\ta b\n\n4\tx,y\tc\n", "3;1,5;a b\n4;2;c\n"],
)
def test_no_header_numbers_the_columns(text):
    assert read_field(text, "3", table_format=TableFormat(no_header=True)) == "a b\nc\n"
    with pytest.raises(W2VError, match="--no-header"):
        read_field(text, "3")


def test_numeric_names_that_cannot_be_indices():
    assert read_field("id,2024\n1,a\n", "2024") == read_field(",0,1\n0,x,a\n", "1") == "a\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('id\ttext\n1\t"best\n2\tplain\n3\t5"\n', {}, "table:2: a quoted field spans lines"),
        ("id,text\n1,a\ntext,id\nb,2\n", {}, "table:3: is a second header"),
        ("id,text,x\n1,a,2\nid,body,x\n", {}, "table:3: is a second header"),
        ("id::text\n1::a\n", {}, "give their --delimiter"),
        ("id,kind\n1,\n2,text\n", {}, "the fields are id, kind"),
        ("1;2,5\n3;4,5\n", {"no_header": True}, "may be ';' or ','; give --delimiter"),
        ("text\n" + "[1 2]\n" * 100 + "[1 ... 9]\n", {}, "'[1 ... 9]' is not a list"),
        ("text\n", {"delimiter": '"'}, "is invalid"),
    ],
)
def test_ambiguous_table_error_includes_hint(text, options, message):
    with pytest.raises(W2VError, match=re.escape(message)):
        read_field(text, table_format=TableFormat(**options))


def test_quoting_never_changes_in_mid_file(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 13)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 40)
    tail = "2\tb\n" * 20 + '3\t"c" d\n'
    with pytest.raises(W2VError, match=r"table:23: .* --quoting"):
        read_field('id\ttext\n1\t"a"\n' + tail)
    assert read_field('id\ttext\n1\t5" a\n' + tail).splitlines()[-1] == '"c" d'


def test_movielens_file_formats():
    Path("u.data").write_text("61\t205\t5\t880000300\n61\t310\t3\t880000100\n")
    Path("ratings.dat").write_text("1::20::5::978000200\n1::10::3::978000100\n")
    flags = ["--no-header", "--key", 1, "--item", 2, "--time", 4]
    assert run_cli("sessions", "u.data", *flags).stdout == b"310 205\n"
    assert run_cli("sessions", "ratings.dat", "--delimiter", "::", *flags).stdout == b"10 20\n"
    assert "needs --field" in get_error_message("vocab", "u.data", "--no-header", status=2)


def test_similarity_sets_and_word_lists_use_the_same_reader():
    (source,) = write_source('cat::"big::dog"::9\ncat::sky::1\n')
    ratings = read_ratings(source, TableFormat("::", no_header=True))
    assert ratings == [("cat", "big::dog", 9), ("cat", "sky", 1)]
    vectors = VectorSet([b"a,b", b"=c", b"new_york", b"7"], np.eye(4, dtype=np.float32))
    (source,) = write_source('\ufeff1,"a,b",\r\n2,"\'=c",\r\n3,new york,\r\n', "stock.csv")
    assert read_word_rows(source, vectors.row_index).tolist() == [0, 1, 2]
    with pytest.raises(W2VError, match="2 columns have known words"):
        read_word_rows(write_source("id,word\n7,new york\n", "stock.csv")[0], vectors.row_index)
