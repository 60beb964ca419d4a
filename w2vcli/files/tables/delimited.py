"""Read delimited text. A file's dialect is detected once, from its first megabyte.

The records are split natively: PyArrow is optional, takes only one-byte delimiters and reports no
line numbers, and the `csv` module holds the GIL."""

import codecs
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from w2vcli._native.delimited import Records
from w2vcli.errors import W2VError
from w2vcli.files.tables.blocks import MissingFieldError, split_blocks
from w2vcli.settings import TableFormat

DELIMITERS = (b"\t", b";", b",", b"|", b"\x01")  # the last is Hive's
NO_DELIMITER = b"\n"  # for a table of one column
_ALWAYS_QUOTED = (b",", b";", NO_DELIMITER)  # with other delimiters, many writers never quote
_HEAD_BYTES = 2**20
_HEAD_ROWS = 101
_MAX_SINGLE_COLUMN_TITLES = 3  # title lines are indistinguishable from its cells
_MAX_NAME_WORDS = 4  # a single column name with more words is probably prose


class Row(NamedTuple):
    line: int
    end_line: int  # the next row's `line`
    cells: list[str]  # stripped
    delimiter: bytes

    @property
    def width(self) -> int:
        """The cell count, excluding trailing empty cells."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    def find_columns(self, name: str) -> list[int]:
        """Prefer exact matches, and fall back to case-insensitive ones."""
        exact = [i for i, cell in enumerate(self.cells) if cell == name]
        return exact or [i for i, cell in enumerate(self.cells) if cell.lower() == name.lower()]


class Block(NamedTuple):
    records: Records
    line: int  # of the first record
    delimiter: bytes

    def get_row(self, index: int) -> Row:
        cells = (cell.removeprefix(codecs.BOM_UTF8).strip() for cell in self.records[index])
        start, stop = (self.line + self.records.get_line(i) for i in (index, index + 1))
        return Row(start, stop, [c.decode(errors="surrogateescape") for c in cells], self.delimiter)

    def iter_rows(self) -> Iterator[Row]:
        return map(self.get_row, range(len(self.records)))


def _has_quoted_rows(records: Records, text: bytes, delimiter: bytes) -> bool:
    """Return whether a quoted cell spans lines that are also complete rows without quoting."""
    if delimiter in _ALWAYS_QUOTED or records.get_line(len(records)) == len(records):
        return False
    lines = text[: records.byte_count].split(b"\n")
    return len({line.count(delimiter) for line in lines if line.strip()}) == 1


def _detect_quoting(head: bytes, delimiter: bytes, is_complete: bool) -> str:
    may_be_unquoted = delimiter not in _ALWAYS_QUOTED
    if may_be_unquoted and b'"' in head:
        cell_starts = (delimiter + b'"', delimiter + b' "', b'\n"')
        if not any(start in b"\n" + head for start in cell_starts):
            return "none"
    for quoting in ("double", "backslash"):
        records = Records(head, delimiter, quoting)
        is_unclosed = is_complete and records.byte_count < len(head)
        if not (records.has_bad_quote or is_unclosed):
            return quoting
    return "none" if may_be_unquoted else "double"


class DelimitedFile:
    """Text whose lines all end in LF. It can be read once."""

    def __init__(self, name: str, chunks: Iterator[bytes], table_format: TableFormat) -> None:
        self.name, self._chunks, self.format = name, chunks, table_format
        self._head = b""
        while len(self._head) < _HEAD_BYTES and (chunk := next(chunks, b"")):
            self._head += chunk

    def list_top_rows(self, delimiters: Sequence[bytes] = DELIMITERS) -> list[list[Row]]:
        """Return the first rows under each of `delimiters`, or under --delimiter if it is set."""
        head, quoting = self._head[: 2 * _HEAD_BYTES], self.format.quoting or "double"
        explicit = self.format.delimiter_bytes
        return [
            list(Block(Records(head, delimiter, quoting, _HEAD_ROWS), 1, delimiter).iter_rows())
            for delimiter in ([explicit] if explicit else delimiters)
        ]

    def read_blocks(self, delimiter: bytes, start_line: int = 1) -> Iterator[Block]:
        *_, head = self._head.split(b"\n", start_line - 1)
        is_complete = len(self._head) < _HEAD_BYTES
        quoting = self.format.quoting or _detect_quoting(head, delimiter, is_complete)
        checks_quoting = self.format.quoting is None

        def split(text: bytes, line: int, is_last: bool) -> tuple[Block, int]:
            records, problem = Records(text, delimiter, quoting), None
            if checks_quoting and _has_quoted_rows(records, text, delimiter):
                rows = Block(records, line, delimiter).iter_rows()
                line = next(row.line for row in rows if row.end_line > row.line + 1)
                problem = "spans lines that look like rows"
            elif records.has_bad_quote or (is_last and records.byte_count < len(text)):
                line += records.get_line(len(records))
                problem = "has text after it" if records.has_bad_quote else "is never closed"
            if problem:
                raise W2VError(
                    f"{self.name}:{line}: a quoted field {problem}; fix it, or set how a quote is "
                    'escaped: --quoting double (""), backslash (\\") or none (quotes are text)'
                )
            return Block(records, line, delimiter), records.byte_count

        return split_blocks(self.name, chain([head], self._chunks), split, start_line)


def _iter_table_starts(rows: list[Row]) -> Iterator[Row]:
    """Yield the rows of several cells that do not continue a table, and that the next row fits."""
    widths_above: set[int] = set()
    for i, row in enumerate(rows):
        below = next((other for other in rows[i + 1 :] if other.width), row)
        fits_next = not i or (len(below.cells) >= row.width and below.width <= len(row.cells))
        if len(row.cells) > 1 and row.width and len(row.cells) not in widths_above and fits_next:
            yield row
        if not row.width:
            widths_above.clear()
        elif all(row.cells[1:]):
            widths_above.add(len(row.cells))


def _number_columns(file: DelimitedFile) -> Row:
    """Return the header that --no-header implies."""
    tables = [[row for row in rows if row.width] for rows in file.list_top_rows()]
    tables = [rows for rows in tables if rows and len(rows[0].cells) > 1]
    regular = [rows for rows in tables if len({len(row.cells) for row in rows}) == 1] or tables
    if len(regular) > 1 and regular[0][0].delimiter != b"\t":
        candidates = " or ".join(repr(rows[0].delimiter.decode()) for rows in regular)
        raise W2VError(f"{file.name}: the delimiter may be {candidates}; give --delimiter")
    first_row = regular[0][0] if regular else Row(1, 1, [""], NO_DELIMITER)
    cell_count = first_row.width if first_row.delimiter == b" " else len(first_row.cells)
    return Row(1, 1, [str(i + 1) for i in range(cell_count)], first_row.delimiter)


def find_header(file: DelimitedFile, fields: Sequence[str]) -> Row:
    """Return the first row that can start a table and has all the `fields`."""
    if file.format.no_header:
        candidates = [_number_columns(file)]
    else:
        tables = file.list_top_rows()
        candidates = sorted(chain(*map(_iter_table_starts, tables)), key=lambda row: row.line)
        (lines,) = file.list_top_rows([NO_DELIMITER])
        candidates += [row for row in lines[: _MAX_SINGLE_COLUMN_TITLES + 1] if row.width == 1]
    header = next((row for row in candidates if all(map(row.find_columns, fields))), None)
    header = header or next(iter(candidates), Row(1, 1, [""], NO_DELIMITER))
    is_numbered = file.format.no_header or "0" in header.cells[:2]  # pandas numbers from 0
    for name in fields:
        is_index = not is_numbered and name.isdecimal() and int(name) <= len(header.cells)
        if not (columns := header.find_columns(name)):
            if header.width == 1 and len(header.cells[0].split()) > _MAX_NAME_WORDS:
                hint = ". It looks like plain text; give its --delimiter, or omit --field"
            elif header.width == 1:
                hint = ". If there are more, give their --delimiter"
            else:
                hint = ". If they are data, give --no-header" * (not file.format.no_header)
            raise MissingFieldError(file.name, name, header.cells, hint)
        if len(columns) > 1:
            raise W2VError(f"{file.name}:{header.line}: two columns are named {name!r}; rename one")
        if is_index:
            raise W2VError(
                f"{file.name}:{header.line}: {name!r} may be a column's name or its index; give "
                "--no-header if this row is data, or else rename the column"
            )
    return header


def select_data_rows(file: DelimitedFile, header: Row, block: Block) -> bytearray:
    """Return a flag for each record, which is 0 for a blank line or a copy of the header."""
    is_data = bytearray(b"\1") * len(block.records)
    has_copies = len(header.cells) > 1 and not file.format.no_header
    names = {name.lower() for name in header.cells if name and has_copies}
    spellings = {f(n) for n in header.cells if n.lower() in names for f in (str, str.upper)} | names
    words = "".join(f'{name}\0\ufeff{name}\0\ufeff"{name}"\0' for name in spellings)
    column = next((i for i, name in enumerate(header.cells) if name), 0)
    for i in block.records.find_irregular_records(
        header.width, len(header.cells), column, words.encode(errors="surrogateescape")
    ):
        row = block.get_row(i)
        cells = [cell.strip('"').lower() for cell in row.cells[: row.width]]
        if not cells or cells == [name.lower() for name in header.cells[: header.width]]:
            is_data[i] = 0
        elif len(names.intersection(cells)) > max(len(names) / 2, 1):
            raise W2VError(
                f"{file.name}:{row.line}: is a second header, with other columns than line "
                f"{header.line}; give the joined files separately"
            )
        elif len(row.cells) < header.width or row.width > len(header.cells):
            raise W2VError(
                f"{file.name}:{row.line}: expected {len(header.cells)} fields as in line "
                f"{header.line}, got {len(row.cells)}; fix or remove the row, and quote any field "
                f"that contains {header.delimiter.decode()!r} or a newline"
            )
    return is_data
