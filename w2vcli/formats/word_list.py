"""Lists of words: one on each line, such as a shop's catalog, or with a count or a score."""

import re
from collections.abc import Iterator
from itertools import batched, chain, zip_longest

lazy import numpy as np
lazy from numpy.typing import NDArray

from w2vcli.errors import W2VError, format_word, warn
from w2vcli.files.inputs import Source, iter_complete_lines, read_text
from w2vcli.files.table_output import has_csv_name, restore_word
from w2vcli.settings import DETECTED_FORMAT
lazy from w2vcli.data.row_index import RowIndex
lazy from w2vcli.files.tables.delimited import DelimitedFile


def _read_csv_rows(name: str, blocks: Iterator[bytes], delimiter: bytes) -> Iterator[list[bytes]]:
    for block in DelimitedFile(name, blocks, DETECTED_FORMAT).read_blocks(delimiter):
        for cells in block.records:
            words = [restore_word(cell.strip()).replace(b"\n", b" ") for cell in cells]
            while words and not words[-1]:
                words.pop()
            yield words


def _peek_first_line(source: Source) -> tuple[bytes, Iterator[bytes]]:
    """Return the first line that is not blank, and all the lines in blocks."""
    blocks = iter_complete_lines(source.name, read_text(source), 2**16)
    first_block = next(blocks, b"")
    return first_block.lstrip().partition(b"\n")[0], filter(None, chain([first_block], blocks))


def read_word_lines(source: Source, header: bytes) -> Iterator[bytes]:
    """Yield blocks of lines. If the file is CSV, its cells are joined by spaces.

    It is CSV if it starts with the pattern `header`, whose group is the delimiter, or if it has
    a CSV suffix and its first line has no space."""
    first_line, blocks = _peek_first_line(source)
    match = re.match(header, first_line, re.IGNORECASE)
    if not match and not (has_csv_name(source.path) and len(first_line.split()) == 1):
        return blocks
    rows = _read_csv_rows(source.name, blocks, match[1] if match else b",")
    # An empty cell would shift the later columns, so its row stays one field, which is rejected.
    lines = ((b" " if all(row) else b",").join(row) + b"\n" for row in rows)
    return map(b"".join, batched(lines, 2**14, strict=False))


def read_word_rows(source: Source, row_index: RowIndex) -> NDArray[np.int64]:
    """Return the sorted row indices of the words in `source`. `new york` matches `new_york`."""

    def find_row(word: bytes) -> int | None:
        variants = (word, word.strip(), b"_".join(word.split()))
        return next((row_index[key] for key in variants if key in row_index), None)

    first_line, blocks = _peek_first_line(source)
    if has_csv_name(source.path):
        table = _read_csv_rows(source.name, blocks, b";" if b";" in first_line else b",")
        columns = list(zip_longest(*table, fillvalue=b""))
        known = [
            cells for cells in columns if any(find_row(cell) is not None for cell in cells[1:])
        ]
        if len(known) > 1:
            raise W2VError(f"{source.name}: {len(known)} columns have known words; keep only one")
        words = list((known or columns or [()])[0])
    else:
        words = b"".join(blocks).splitlines()
    word_rows = {word: find_row(word) for word in words}
    rows = {row for row in word_rows.values() if row is not None}
    unknown = dict.fromkeys(w.strip() for w, i in word_rows.items() if i is None and w.strip())
    example = f", such as {format_word(next(iter(unknown)))}" if unknown else ""
    if not rows and not unknown:
        raise W2VError(f"{source.name}: contains no words; write one per line")
    if not rows:
        raise W2VError(
            f"{source.name}: none of its {len(unknown):,} word(s) is among the vectors{example}; "
            "write one word per line"
        )
    if unknown:
        warn(f"{source.name}: {len(unknown):,} word(s) are not among the vectors{example}")
    return np.array(sorted(rows), np.int64)
