"""Detect the layout of a vector file, and identify unsupported formats for error messages."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse, takewhile
from typing import NamedTuple

from w2vcli.data.vector_set import Matrix
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.settings import MAX_SIZE

# Some trainers add a third number, which is ignored.
HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})([ \t]+\d{1,30})?[ \t\r]*\n")
_NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_COMMA_NUMBER = re.compile(rb"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
# A token that was probably written as a vector component, even if the parser rejects it.
VALUE = re.compile(rb"%s|%s|[-+]?(?i:nan|inf|infinity)" % (_NUMBER.pattern, _COMMA_NUMBER.pattern))
# VALUE, or a number as spreadsheets export it: in quotes or brackets, or with a Unicode minus.
_DECORATED_VALUE = re.compile(rb"%s|[^\w\s]{0,4}%s[^\w\s]{0,4}" % (VALUE.pattern, _NUMBER.pattern))
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_BINARY_WORD = re.compile(rb"\n?([^\0- ]{1,1000}) ")
_SAMPLE_SIZE = 25
_EXPORT_HINT = "export the vectors as word2vec text or binary"
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, such as a gensim model; export it with save_word2vec_format",
    rb"PK\x03\x04": "a zip archive, such as .npz, .pt or .xlsx; extract it, or " + _EXPORT_HINT,
    rb"(?s).{257}ustar(\0|  \0)": "a tar archive; extract it",
    rb"SQLite format 3\0": "an SQLite database, such as a .magnitude file; " + _EXPORT_HINT,
    rb"\x89HDF\r\n": "an HDF5 file; " + _EXPORT_HINT,
    rb"PAR1\x15": "a Parquet file; " + _EXPORT_HINT,
    rb"ARROW1\0": "an Arrow file; " + _EXPORT_HINT,
    rb"FiFu\0": "a finalfusion file; " + _EXPORT_HINT,
    rb"GGUF[\1-\7]\0": "a GGUF model; " + _EXPORT_HINT,
    rb'(?s).{4}\0{4}\{"': "a safetensors file; " + _EXPORT_HINT,
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as tab-separated text",
    rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[': "JSON; " + _EXPORT_HINT,
    rb"(?i)\s*<(!doctype html|html[ >]..*[<>])": "a web page; download the raw file",
    rb"(\d+ ){6}\S \S\r?\n0 ": "floret's table of hashed rows, with no words; use its .vec file",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
}


def reject_other_formats(source: Source, head: bytes) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if re.match(magic, head):
            raise W2VError(f"{source.name}: is {description}")
    may_be_utf16 = source.encoding or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not may_be_utf16 and b"\0" in head[:4096] and not _is_text_rows(head):
        raise W2VError(
            f"{source.name}: is binary with no word2vec header, as GloVe's .bin is; "
            f"{_EXPORT_HINT}, or if it is text, set --encoding"
        )


def _sample_lines(text: bytes) -> list[bytes]:
    return [line for line in text.split(b"\n", _SAMPLE_SIZE)[:_SAMPLE_SIZE] if line.strip()]


def _count_trailing_values(line: bytes) -> int:
    return len(list(takewhile(_DECORATED_VALUE.fullmatch, reversed(line.split()[1:]))))


def _is_text_rows(rows: bytes) -> bool:
    tails = [line.rsplit(None, 1)[1:] for line in _sample_lines(rows)]
    return 2 * sum(bool(tail and VALUE.fullmatch(tail[0])) for tail in tails) > len(tails)


def is_binary(rows: bytes, dim: int) -> bool:
    if _is_text_rows(rows):
        return False
    # The data is either binary or malformed text.
    start = rows.find(b" ") + 1
    return bool(_CONTROL.search(rows, 0, 4096)) or not rows[start : start + 4 * dim].isascii()


def has_newlines(rows: bytes, dim: int) -> bool:
    """Return whether binary rows end in a newline, as word2vec.c's do and gensim's do not."""
    offset = 0
    for _ in range(2):  # a single newline could be the next word
        offset = rows.find(b" ", offset) + 1 + 4 * dim
        if rows[offset : offset + 1] not in (b"\n", b""):
            return False
    return True


def _has_row_width(rows: bytes, row_count: int, width: int) -> bool:
    """Return whether the first binary rows each consist of a word and `width` bytes."""
    offset = 0
    for _ in range(min(row_count, 6)):
        word = _BINARY_WORD.match(rows, offset)
        if not word or "\ufffd" in word[1].decode(errors="replace"):
            return False
        offset = word.end() + width
    return offset <= len(rows) and (row_count > 6 or rows[offset:] in (b"", b"\n"))


def reject_other_widths(source_name: str, rows: bytes, row_count: int, dim: int) -> None:
    """After a binary parse error, raise W2VError if the rows have another consistent width."""
    if not row_count or _has_row_width(rows, row_count, 4 * dim):
        return
    for bits in (64, 16):
        if _has_row_width(rows, row_count, bits // 8 * dim):
            raise W2VError(f"{source_name}: has {bits}-bit floats; save it as float32 or as text")
    for actual_dim in range(1, MAX_SIZE + 1) if row_count > 1 else ():
        if _has_row_width(rows, row_count, 4 * actual_dim):
            raise W2VError(
                f"{source_name}: expected {dim:,} values per row as in the header, found "
                f"{actual_dim:,}; fix the header"
            )


def reject_commas(location: str, line: bytes) -> None:
    """After a text parse error, raise W2VError if `line` has decimal commas or is CSV."""
    if any(map(_COMMA_NUMBER.fullmatch, line.split()[1:])):
        raise W2VError(f"{location}: the values have decimal commas; save them with decimal points")
    fields = re.split(rb"[,;]", line.rstrip(b",; \t"))
    if len(fields) > 1 and _NUMBER.fullmatch(fields[-1].strip(b' "[]')):
        raise W2VError(f"{location}: is CSV; use tabs or spaces instead of commas or semicolons")


def find_invalid_value(line: bytes, dim: int) -> bytes | None:
    """Return the first non-numeric value in `line`, provided that it has `dim` values."""
    values = line.split()[1:][-dim:]
    return next(filterfalse(_NUMBER.fullmatch, values), None) if len(values) == dim else None


class TextLayout(NamedTuple):
    offset: int  # of the first row
    dim: int
    expected_rows: int | None = None
    is_numeric_tsv: bool = False  # only tab-separated numbers, as in the projector layout
    lacks_words: bool = False


def _is_column_header(line: bytes, dim: int) -> bool:
    names = line.split()
    if not dim or len(names) - dim not in (0, 1):
        return False
    if not any(map(VALUE.fullmatch, names)):
        return True
    numbering = [[b"%d" % (base + i) for i in range(dim)] for base in (0, 1)]
    return dim >= 10 and names[-dim:] in numbering  # as pandas and R name columns


def detect_text_layout(source_name: str, head: bytes) -> TextLayout:
    """Without a header, `dim` is the most common value count, as the first row may be malformed."""
    lines, header = _sample_lines(head), HEADER.match(head)
    if header and not header[3]:
        return TextLayout(header.end(), int(header[2]), int(header[1]))
    counts = [_count_trailing_values(line) for line in lines]
    counts_with_words = [n for n, line in zip(counts, lines, strict=True) if not line[:1].isspace()]
    frequencies = Counter(filter(None, counts_with_words[bool(header) :] or counts))
    dim = min(frequencies, key=lambda count: (-frequencies[count], count), default=0)
    if header:  # or a row whose word and two values are integers
        row_count, header_dim = int(header[1]), int(header[2])
        if dim != 2 or (header_dim == 2 and len(head.strip().split(b"\n")) == row_count + 1):
            return TextLayout(header.end(), header_dim, row_count)
    if not dim:
        reject_commas(source_name, lines[-1])
    has_column_header = len(lines) > 1 and _is_column_header(lines[0], dim)
    first_fields = [line.split()[0] for line in lines[has_column_header:]]
    is_numeric = dim > 0 and all(map(_NUMBER.fullmatch, first_fields))
    is_numeric_tsv = is_numeric and b"\t" in lines[0].strip()
    lacks_words = is_numeric and 2 * sum(b"." in cell for cell in first_fields) > len(first_fields)
    offset = head.index(b"\n") + 1 if has_column_header else 0
    return TextLayout(offset, dim, None, is_numeric_tsv, lacks_words)


def iter_words_with_numbers(words: list[bytes], block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield (line index, word, line) for each word that has a number after a space."""
    joined = b"".join(words)
    if b" " in joined or b"\t" in joined:
        lines = ((i, line) for i, line in enumerate(block.split(b"\n")) if line.strip(b" \t\r"))
        for word, (i, line) in zip(words, lines, strict=False):
            if any(map(VALUE.fullmatch, word.split()[1:])):
                yield i, word, line


def _count_decimals(number: bytes) -> int:
    return len(number.partition(b".")[2])


def has_vector_value(word: bytes, line: bytes, matrix: Matrix) -> bool:
    """Return whether a number in `word` is formatted like a vector value, unlike `web 2.0`."""
    values = line.split()[len(word.split()) :]
    for part in filter(_NUMBER.fullmatch, word.split()[1:]):
        decimals = _count_decimals(part)
        if decimals > 3 or (decimals and part.startswith(b"-")) or b"e-" in part.lower():
            return True
        is_similar = 2 * sum(_count_decimals(value) == decimals for value in values) >= len(values)
        if is_similar and abs(float(part)) <= max(float(matrix.max()), -float(matrix.min()), 1):
            return True
    return False
