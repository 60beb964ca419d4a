"""JSON Lines.

PyArrow parses a block in which each field has one type. JSON does not guarantee that, so `json`
parses the other blocks, and records which types to expect next."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from w2vcli._native.records import count_lines
from w2vcli.errors import W2VError, format_word
from w2vcli.files.tables.arrays import Batch, make_lists, make_strings, select_field
from w2vcli.files.tables.blocks import MissingFieldError, split_blocks
from w2vcli.files.tables.tokens import make_not_text_error
from w2vcli.system.threads import map_in_order

_MAX_SEARCHED_RECORDS = 100_000  # for a field, before it is reported as missing
_MAX_SAMPLED_RECORDS = 100
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the others escape invalid bytes
_ZERO_FRACTION = re.compile(r"\.0+\Z")

Path = tuple[str, ...]
_Block = tuple[bytes, int]  # complete lines, and the number of the first


class _Number(str):
    """A number's source text, so that an id such as 1e3 is preserved."""


_decode_json = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None, strict=False
).decode


def _split_lines(text: bytes, line: int, _is_last: bool) -> tuple[_Block, int]:
    end = text.rfind(b"\n") + 1
    return (text[:end], line), end


def _parse_records(name: str, block: _Block) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, data in enumerate(block[0].split(b"\n"), block[1]):
        if not data or data.isspace():
            continue
        try:
            record = _decode_json(data.decode(errors="surrogateescape").removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deeply"
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
            raise W2VError(
                f"{name}:{line}: is not a JSON record ({cause}); fix the line, or use "
                "`jq -c` to put each record on a line of its own"
            ) from None
        if record is not None and not isinstance(record, dict):
            raise W2VError(
                f"{name}:{line}: {format_word(data, 30)} is not a JSON object; fix or remove it"
            )
        yield line, record or {}


def _iter_paths(value: object, path: Path = ()) -> Iterator[Path]:
    """Yield the path of each key at any depth, also within lists."""
    for element in value if isinstance(value, list) else [value]:
        for key, inner in element.items() if isinstance(element, dict) else ():
            yield (*path, key)
            yield from _iter_paths(inner, (*path, key))


def _get_value(value: Any, path: Path) -> Any:
    """Return a scalar, or a flat list if `path` leads through any list."""
    if isinstance(value, list):
        if not path and not any(isinstance(element, list) for element in value):
            return value
        values = (_get_value(element, path) for element in value)
        return [leaf for v in values for leaf in (v if isinstance(v, list) else [v])]
    if path:
        return _get_value(value.get(path[0]), path[1:]) if isinstance(value, dict) else None
    return value


def _infer_type(value: object, path: Path) -> pa.DataType:
    if isinstance(value, list):
        return pa.list_(_infer_type(value[0] if value else None, path))
    if path:
        inner = value.get(path[0]) if isinstance(value, dict) else None
        return pa.struct({path[0]: _infer_type(inner, path[1:])})
    return pa.int64() if isinstance(value, _Number) else pa.large_string()


class _Parser:
    def __init__(self, name: str, fields: Sequence[str], are_ids: bool) -> None:
        self._name, self._fields, self._are_ids = name, fields, are_ids
        self.paths = {field: tuple(field.split(".")) for field in fields}
        self.types = {field: _infer_type(None, path) for field, path in self.paths.items()}

    def _parse_uniform(self, text: bytes) -> list[pa.Array]:
        schemas = [pa.schema(kind) for kind in self.types.values()]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        (batch,) = table.to_batches()
        paths = (self.paths[field] for field in self._fields)
        return [select_field(batch[key], path) for key, *path in paths]

    def _encode(self, value: object, line: int, field: str) -> bytes:
        if isinstance(value, _Number) and self._are_ids:
            value = _ZERO_FRACTION.sub("", value)
        if isinstance(value, str):
            try:
                return value.encode(errors="surrogateescape")
            except UnicodeEncodeError:  # as when a text was truncated within an emoji
                return _LONE_SURROGATE.sub("\ufffd", value).encode(errors="surrogateescape")
        if isinstance(value, dict):
            raise make_not_text_error(f"{self._name}:{line}", field, list(value))
        return b"" if value is None else json.dumps(value).encode()

    def _make_column(self, field: str, records: list[tuple[int, dict[str, Any]]]) -> pa.Array:
        path = self.paths[field]
        if example := next((r for _, r in reversed(records) if _get_value(r, path)), None):
            self.types[field] = _infer_type(example, path)
        values = [(line, _get_value(record, path)) for line, record in records]
        if not any(isinstance(value, list) for _, value in values):
            return make_strings([self._encode(value, line, field) for line, value in values])
        rows = []
        for line, value in values:
            if isinstance(value, list):
                rows.append([self._encode(word, line, field) for word in value])
            else:
                text = self._encode(value, line, field)
                rows.append([text] if self._are_ids else text.replace(b"\0", b" ").split())
        return make_lists(list(map(len, rows)), make_strings(list(chain.from_iterable(rows))))

    def parse(self, block: _Block) -> Batch:
        def locate(row: int) -> str:
            return f"{self._name}:{next(islice(_parse_records(self._name, block), row, None))[0]}"

        text = block[0]
        if text.startswith(b"{"):  # some versions of PyArrow crash on a leading null
            with suppress(ValueError, pa.ArrowTypeError):
                columns = self._parse_uniform(text)
                row_count = len(columns[0])
                if row_count == count_lines(text) or row_count == sum(map(bool, text.split(b"\n"))):
                    return Batch(columns, locate)
        records = list(_parse_records(self._name, block))
        return Batch([self._make_column(field, records) for field in self._fields], locate)


def read_json_lines(
    name: str, chunks: Iterator[bytes], fields: Sequence[str], are_ids: bool, threads: int
) -> Iterator[Batch]:
    parser, blocks = _Parser(name, fields, are_ids), split_blocks(name, chunks, _split_lines)
    pending: list[Batch] = []  # nothing is yielded until every field is known to exist
    known: dict[str, None] = {}
    missing, record_count = dict.fromkeys(fields), 0
    for block in blocks:
        for _, record in _parse_records(name, block):
            record_count += 1
            for path in _iter_paths(record):
                field = ".".join(path)  # a key may itself contain a dot
                if record_count <= _MAX_SAMPLED_RECORDS:
                    known[field] = None
                if field in missing:
                    parser.paths[field], parser.types[field] = path, _infer_type(record, path)
                    del missing[field]
            if not missing:
                yield from pending
                yield from map_in_order(parser.parse, chain([block], blocks), threads)
                return
        if record_count >= _MAX_SEARCHED_RECORDS:
            break
        columns, line = parser.parse(block).columns, block[1]
        pending.append(Batch(columns, lambda row, line=line: f"{name}:{line + row}"))  # type: ignore[misc]
    if record_count:
        hint = f" (searched {record_count:,} records)" * (record_count >= _MAX_SEARCHED_RECORDS)
        raise MissingFieldError(name, next(iter(missing)), known, hint)
