"""Convert Arrow values to text, so that an id is the same token in every format."""

import re
from contextlib import suppress
from itertools import islice
lazy from decimal import Decimal
lazy from uuid import UUID

import pyarrow as pa
lazy import pyarrow.compute as pc

from w2vcli._native.records import convert_cells_to_words, mask_words
from w2vcli.errors import W2VError, format_word, warn
from w2vcli.files.tables import arrays
from w2vcli.files.tables.arrays import is_list, make_lists, make_strings
from w2vcli.files.tables.blocks import format_field_list

# What exports write for a null, separated by NULs. Text may be any word, and an item may be NA.
TEXT_NULLS = b"\\N\0NULL\0"
ITEM_NULLS = TEXT_NULLS + b"null\0NaN\0nan\0None\0<NA>\0N/A\0n/a\0#N/A\0"
KEY_NULLS = ITEM_NULLS + b"NA\0na\0Null\0NAN\0none\0NONE\0NaT\0undefined\0(null)\0-\0"

_ELEMENT = rb"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|(-?\d[\d.e+-]*+)"""
_LIST = re.compile(rb"\s*\[\s*(?:(?:%s)[\s,]*)*+\]\s*" % _ELEMENT)
_LIST_SAMPLE_ROWS = 100


def make_not_text_error(location: str, name: str, inner_fields: list[str]) -> W2VError:
    inner = format_field_list(f"{name}.{field}" for field in inner_fields)
    return W2VError(
        f"{location}: the field {name!r} is not text, a number or a list of them; "
        + (f"name one of {inner}" if inner else "name another")
    )


def _format_value(value: object, is_fixed_size: bool) -> bytes:
    if isinstance(value, bytes):  # Hive and Impala store text as binary
        text = value.decode(errors="surrogateescape")
        return value.hex().encode() if is_fixed_size or not text.isprintable() else value
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return (digits.rstrip("0").rstrip(".") if "." in digits else digits).encode()
    assert isinstance(value, UUID | None)
    return str(value or "").encode()


def _format_floats(column: pa.Array) -> pa.Array:
    column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
    column = pc.if_else(pc.is_nan(column), pa.nulls(len(column), column.type), column)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.int64()).cast(pa.large_string())
    # Arrow's text has the fewest digits for the type, but may have an exponent.
    pairs = zip(column.to_pylist(), column.cast(pa.string()).to_pylist(), strict=True)
    cells = (f"{x:.0f}" if x is not None and x.is_integer() else text or "" for x, text in pairs)
    return make_strings([cell.encode() for cell in cells])


def convert_to_strings(column: pa.Array, are_ids: bool) -> pa.Array:
    """Convert a column that has no lists. If `are_ids`, binary that is not text becomes hex."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        if len(column.dictionary) > len(column):
            return convert_to_strings(column.dictionary_decode(), are_ids)
        return convert_to_strings(column.dictionary, are_ids).take(column.indices)
    if isinstance(column, pa.ExtensionArray) and kind != pa.uuid():
        return convert_to_strings(column.storage, are_ids)
    if types.is_string(kind) or types.is_large_string(kind):
        return column
    if types.is_floating(kind):
        return _format_floats(column)
    is_binary, is_fixed_size = "binary" in str(kind), types.is_fixed_size_binary(kind)
    if is_fixed_size or (is_binary and are_ids) or types.is_decimal(kind) or kind == pa.uuid():
        return make_strings([_format_value(value, is_fixed_size) for value in column.to_pylist()])
    return column.cast(pa.large_binary() if is_binary else pa.large_string()).view("large_string")


def mask_nulls(strings: pa.Array, markers: bytes) -> pa.Array:
    """Return `strings` with a null for each that is blank or one of the `markers`."""
    buffers = [pa.py_buffer(mask_words(strings, markers)), *strings.buffers()[1:]]
    return pa.Array.from_buffers(strings.type, len(strings), buffers, offset=strings.offset)


def _unescape(element: bytes) -> bytes:
    if b"\\" not in element:
        return element
    escaped = element.decode(errors="replace").encode("latin-1", "backslashreplace")
    text = escaped.replace(b"\\/", b"/").decode("unicode_escape", "replace")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


class FieldConverter:
    """Converts one field to strings, batch by batch. A list becomes its tokens, with spaces."""

    def __init__(self, location: str, name: str, nulls: bytes = TEXT_NULLS) -> None:
        self._location, self._name, self._nulls = location, name, nulls
        self._has_list_literals: bool | None = None  # until the first value
        self._has_warned = False

    def _join_spaces(self, strings: pa.Array) -> pa.Array:
        offsets, data, joined = convert_cells_to_words(strings)
        words = arrays.wrap_strings(offsets, data, len(strings))
        if joined is not None and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self._location}: some words in {self._name!r} contain whitespace, which "
                f"is written as _, as in {format_word(words.view('large_binary')[joined].as_py())}"
            )
        return words

    def _join_lists(self, column: pa.Array) -> pa.Array:
        if not is_list(column):
            return self._join_spaces(convert_to_strings(column, are_ids=True))
        lists = make_lists(arrays.get_list_lengths(column), self._join_lists(column.flatten()))
        return pc.binary_join(lists, make_strings([b" "])[0])

    def _parse_list_literals(self, strings: pa.Array) -> pa.Array | None:
        """pandas writes a list as Python's or NumPy's repr, and databases write it as JSON."""
        if self._has_list_literals is False or strings.null_count == len(strings):
            return None
        cells = strings.view("large_binary" if "large" in str(strings.type) else "binary")
        if self._has_list_literals is None:
            values = (cell.as_py() for cell in cells if cell.is_valid)
            self._has_list_literals = all(map(_LIST.fullmatch, islice(values, _LIST_SAMPLE_ROWS)))
            return self._parse_list_literals(strings)
        rows = []
        for cell in cells.to_pylist():
            if cell and not _LIST.fullmatch(cell):
                raise W2VError(
                    f"{self._location}: the field {self._name!r} starts with lists, but "
                    f"{format_word(cell)} is not a list; fix it, or save the table as JSON Lines"
                )
            rows.append([_unescape(b"".join(match)) for match in re.findall(_ELEMENT, cell or b"")])
        return make_lists(list(map(len, rows)), make_strings([e for row in rows for e in row]))

    def convert(self, column: pa.Array, are_ids: bool = False, are_words: bool = False) -> pa.Array:
        """If `are_words`, a string is one token and not a text."""
        try:
            if is_list(column):
                return self._join_lists(column)
            strings = mask_nulls(convert_to_strings(column, are_ids), self._nulls)
        except pa.ArrowNotImplementedError:
            raise make_not_text_error(self._location, self._name, []) from None
        if (lists := self._parse_list_literals(strings)) is not None:
            return self._join_lists(lists)
        return self._join_spaces(strings) if are_words else strings
