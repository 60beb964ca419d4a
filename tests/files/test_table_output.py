"""Output is escaped for spreadsheets and terminals, and is verbatim for pipes and TSV files."""

import csv
import gzip
import io
import os
import pty
import re
import struct
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_cli, start_cli

from w2vcli.errors import W2VError
from w2vcli.files.inputs import find_file
from w2vcli.files.outputs import Target, open_outputs
from w2vcli.files.table_output import convert_table_to_csv, escape_controls, format_csv_rows
from w2vcli.formats.phrases import Phrase, format_phrases, read_phrases
from w2vcli.formats.word_list import read_word_lines

FORMULAS = ["=1+1,2", "+A1", "-2+3", "@SUM(A1)", "\uff1d1", "'=1", '=HYPERLINK("x")']
WORDS = [*FORMULAS, "-0.25", "'s", 'say"', "a;=1", "naïve"]
CONTROLS = "\x1b]0;title\x07\x9b2J\u202e\u2066\x7f".encode() + b"\x9b"
ESCAPED = rb"\x1b]0;title\x07\x9b2J\u202e\u2066\x7f\x9b"


def parse_csv(data):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True))


@pytest.fixture
def formula_word_files():
    Path("c").write_text((" ".join(WORDS) + "\n") * 3, encoding="utf-8")
    rows = "".join(f"{word} {row - 5} 1\n" for row, word in enumerate(["a", "b", *WORDS]))
    Path("v.txt").write_text(f"{len(WORDS) + 2} 2\n{rows}", encoding="utf-8")


@pytest.mark.parametrize(
    "command",
    [
        "similar v.txt a -k 20 -o",
        "analogy v.txt a b naïve -k 20 -o",
        "vocab c --min-count 1 -o",
        "vocab c --min-count 1 --table -o",
        "pairs c -o",
        "smooth c -n 1 -o",
        "phrases c --min-count 1 --threshold 0.1 --save-phrases",
    ],
)
def test_csv_output_matches_tsv_with_formulas_escaped(formula_word_files, command):
    run_cli(*command.split(), "t.tsv")
    run_cli(*command.split(), "t.csv.gz")
    text = Path("t.tsv").read_text(encoding="utf-8")
    verbatim = [line.split("\t" if "\t" in text else " ") for line in text.splitlines()]
    assert set(FORMULAS) <= {cell for row in verbatim for cell in row}
    expected = [["'" * (cell in FORMULAS) + cell for cell in row] for row in verbatim]
    assert parse_csv(gzip.decompress(Path("t.csv.gz").read_bytes())) == expected


def make_cell_strategy(extra_characters=""):
    return st.text("=+-@'\",;1.ea\x01é\uff0b" + extra_characters, min_size=1, max_size=5).map(
        str.encode
    )


@given(st.lists(st.tuples(make_cell_strategy(" \r\t\n"), make_cell_strategy(" \r\t\n"))))
def test_any_cell_is_valid_csv_and_not_a_formula(rows):
    parsed_rows = parse_csv(b"".join(format_csv_rows(rows)))
    for parsed_row, row in zip(parsed_rows, rows, strict=True):
        for cell, word in zip(parsed_row, row, strict=True):
            assert cell.encode() in (word, b"'" + word)
            if cell.lstrip().startswith(tuple("=+-@\uff0b")):
                assert float(cell) <= 0


@given(st.lists(st.tuples(make_cell_strategy(" \r"), make_cell_strategy(" \r"))), st.integers(1, 9))
def test_csv_conversion_ignores_chunk_boundaries(rows, size):
    text = b"".join(b"%s\t%s\n" % row for row in rows)
    chunks = [memoryview(text)[start : start + size] for start in range(0, len(text), size)]
    assert b"".join(convert_table_to_csv(chunks)) == b"".join(format_csv_rows(rows))


@given(st.lists(st.tuples(make_cell_strategy(), make_cell_strategy())))
def test_csv_words_round_trip(rows):
    Path("t.csv").write_bytes(b"first,second\n" + b"".join(format_csv_rows(rows)))
    text = b"".join(read_word_lines(find_file("t.csv"), b"first(,)"))
    assert text == b"first second\n" + b"".join(b"%s %s\n" % row for row in rows)


def test_negative_numbers_are_not_escaped():
    assert b"".join(convert_table_to_csv([b"-0.25\t-3\t-1.5e-07\t2\n"])) == b"-0.25,-3,-1.5e-07,2\n"


def test_a_word_with_a_tab_is_one_cell():
    rows = [word + b" " + struct.pack("<2f", 1, 0) + b"\n" for word in (b"a", b"b\t=1")]
    Path("v.bin").write_bytes(b"2 2\n" + b"".join(rows))
    run_cli("similar", "v.bin", "a", "-o", "NEAR.CSV")
    assert parse_csv(Path("NEAR.CSV").read_bytes()) == [["a", "b\t=1", "1.000000"]]


@pytest.mark.parametrize(
    ("write_suffix", "read_suffix"), [("csv", "csv"), ("csv", "txt"), ("tsv", "csv")]
)
def test_phrases_round_trip_with_any_suffix(write_suffix, read_suffix):
    phrases = [Phrase(word.encode(), b"caf\xe9", 1.5) for word in WORDS]
    with open_outputs([Target.for_table(f"p.{write_suffix}")]) as outputs:
        outputs[f"p.{write_suffix}"].write_table(format_phrases(phrases))
    os.rename(f"p.{write_suffix}", f"p.{read_suffix}")
    assert list(read_phrases(find_file(f"p.{read_suffix}"))) == phrases


@pytest.mark.parametrize("delimiter", [",", ", ", ";"])
def test_phrases_are_read_from_spreadsheet_export(delimiter):
    text = '"First",Second,Score,Count\r\n"new",york,2.5,7\r\n,,,\r\nlas,vegas,,\r\n'
    Path("p.csv").write_text(text.replace(",", delimiter))
    expected = [Phrase(b"new", b"york", 2.5), Phrase(b"las", b"vegas", float("inf"))]
    assert list(read_phrases(find_file("p.csv"))) == expected
    Path("p.csv").write_text(f"{text}los,angeles,,7\n".replace(",", delimiter))
    with pytest.raises(W2VError, match=r"p\.csv:5: expected two words and a score"):
        list(read_phrases(find_file("p.csv")))


def test_vocabulary_round_trips_through_csv(formula_word_files):
    run_cli("vocab", "c", "--min-count", "1", "-o", "v.csv")
    merged = run_cli("vocab", "--merge", "v.csv", "--min-count", "1").stdout
    assert merged == run_cli("vocab", "c", "--min-count", "1").stdout


@pytest.mark.parametrize("command", ["similar v.txt a", "pairs c", "convert v.txt -o - --to text"])
def test_terminal_output_is_escaped_and_piped_output_is_verbatim(command):
    Path("c").write_bytes(b"a %s\n" % CONTROLS)
    Path("v.txt").write_bytes(b"2 2\na 1 0\n%s 1 1\n" % CONTROLS)
    controller, terminal = pty.openpty()
    displayed = b""
    with start_cli(*command.split(), stdout=terminal), suppress(OSError):
        os.close(terminal)
        while data := os.read(controller, 1000):
            displayed += data
    os.close(controller)
    piped = run_cli(*command.split()).stdout
    assert CONTROLS in piped
    assert re.sub(rb"\r\n", b"\n", displayed) == piped.replace(CONTROLS, ESCAPED)


def test_terminal_escaping_ignores_chunk_boundaries():
    text = "語\tمی\u200cروم 👩\u200d🔬\u00a0\n".encode()
    chunks = [bytes([byte]) for byte in text + CONTROLS + b"\r\xe8"]
    assert b"".join(escape_controls(chunks)) == text + ESCAPED + rb"\r\xe8"
