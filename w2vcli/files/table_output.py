"""Escape output, so that a word cannot run as a spreadsheet formula or control a terminal."""

import codecs
import re
from collections.abc import Iterable, Iterator

Chunks = Iterable[bytes | memoryview]
Row = tuple[bytes, ...]

# C0 without tab and line feed, C1, the line separators and the bidirectional controls.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")

# The start of a cell that a spreadsheet would evaluate; the last four signs are full-width forms.
# Leading apostrophes also match, so that escaping with an apostrophe is reversible.
_FORMULA = re.compile(rb"['\x00-\x08\x0b\x0c\x0e-\x20]*(?:[-=+@\t\r\n]|\xef\xbc[\x8b\x8d\x9d\xa0])")
_NEGATIVE_NUMBER = re.compile(rb"-\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_NEEDS_QUOTES = re.compile(rb'[",;\t\r\n]')  # spreadsheets may split at ; and tab as well
# A TSV cell that may need escaping or quoting. The regex skips all other cells in bulk.
_SPECIAL_CELL = re.compile(
    rb"""(?<![^\t\n])(?:[-=+@'\xef\x00-\x08\x0b-\x20]|[^\t\n",;\r]*[",;\r])[^\t\n]*"""
)


def escape_controls(chunks: Chunks) -> Iterator[bytes]:
    """Yield valid UTF-8, with control characters and invalid bytes backslash-escaped."""
    for text in codecs.iterdecode(map(bytes, chunks), "utf-8", "backslashreplace"):
        yield _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text).encode()


def has_csv_name(path: str) -> bool:
    return bool(re.search(r"\.(?i:csv)(\.(gz|bz2|xz|zst))?\Z", path))


def _escape_cell(cell: bytes) -> bytes:
    if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        cell = b"'" + cell
    return b'"%s"' % cell.replace(b'"', b'""') if _NEEDS_QUOTES.search(cell) else cell


def format_csv_rows(rows: Iterable[Row]) -> Iterator[bytes]:
    return (b",".join(map(_escape_cell, row)) + b"\n" for row in rows)


def convert_table_to_csv(chunks: Chunks, separator: bytes = b"\t") -> Iterator[bytes]:
    """A chunk may end in the middle of a line."""

    def convert_lines(lines: bytes) -> bytes:
        lines = lines.replace(separator, b"\t")
        return _SPECIAL_CELL.sub(lambda match: _escape_cell(match[0]), lines).replace(b"\t", b",")

    pending: list[bytes] = []
    for chunk in chunks:
        lines, newline, rest = bytes(chunk).rpartition(b"\n")
        if newline:
            yield convert_lines(b"".join([*pending, lines, newline]))
            pending.clear()
        pending.append(rest)
    yield convert_lines(b"".join(pending))


def restore_word(cell: bytes) -> bytes:
    """Remove the apostrophe that keeps a CSV cell from running as a formula."""
    return cell[1:] if cell.startswith(b"'") and _FORMULA.match(cell) else cell
