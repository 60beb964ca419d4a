"""Splitting input into complete lines."""

import pytest
from support import write_source

from w2vcli.errors import W2VError
from w2vcli.files import inputs
from w2vcli.files.inputs import iter_complete_lines, read_lines


def test_overlong_line_is_an_error_and_is_never_yielded():
    blocks = []
    with pytest.raises(W2VError, match=r"^words:4: the line exceeds the limit of 5 bytes"):
        blocks.extend(iter_complete_lines("words", [b"a\r", b"\nb\r\n\nlong", b"er", b"\n"], 5))
    assert b"".join(blocks) == b"a\nb\n\n"


def test_line_at_the_limit_is_accepted():
    assert list(iter_complete_lines("words", [b"12345", b"\n678"], 5)) == [b"12345\n", b"678\n"]


def test_read_lines_names_the_file(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 1000)
    (source,) = write_source(b"a b\n" + b"c" * 70_000 + b"\n", "queries.txt")
    with pytest.raises(W2VError, match=r"^queries\.txt:2: .* 65,536 bytes"):
        list(read_lines(source))
