"""The columns of a table in any format."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, compress, islice
lazy from urllib.parse import unquote_to_bytes

from w2vcli._native.records import convert_cells_to_lines
from w2vcli.errors import W2VError, wrap_os_errors
from w2vcli.files.inputs import (
    ReadCallback,
    Source,
    decode_chunks,
    end_last_line,
    normalize_newlines,
    read_bytes,
)
from w2vcli.files.tables.arrays import Batch, make_strings, wrap_strings
from w2vcli.files.tables.blocks import MissingFieldError
from w2vcli.files.tables.delimited import Block, DelimitedFile, find_header, select_data_rows
from w2vcli.files.tables.tokens import FieldConverter
from w2vcli.settings import TableFormat
from w2vcli.system.temp_files import ScratchFile
from w2vcli.system.threads import map_in_order
lazy from w2vcli.files.tables.json_lines import read_json_lines
lazy from w2vcli.files.tables.parquet import read_parquet

_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_ARRAY = re.compile(rb"\s*\[\s*[{\[\]]")
_JSON_LINES = re.compile(rb"(\s|null\n)*(\{\s*[\"}]|\Z)")
_PARTITION = re.compile(r"([^/=]+)=([^/]*)(?=/)")
_NULL_PARTITION = b"__HIVE_DEFAULT_PARTITION__"
_Batches = Iterator[Batch]


def _read_parquet(
    source: Source, head: bytes, data: Iterator[bytes], fields: Sequence[str], on_read: ReadCallback
) -> _Batches:
    if source.size is not None and source.path != "-":
        with wrap_os_errors(source.name, "read", "check the file"), open(source.path, "rb") as file:
            if _PARQUET.match(file.read(5)):
                yield from read_parquet(source.name, file, source.size, fields, on_read)
                return
    # Its index is at the end, so a compressed file or a pipe must be stored first.
    with closing(ScratchFile("a Parquet file")) as copy:
        for chunk in chain([head], data):
            copy.append_bytes(chunk)
        with open(copy.fileno(), "rb", closefd=False) as file:
            yield from read_parquet(source.name, file, 0, fields, lambda _: None)


def _read_delimited(
    file: DelimitedFile, fields: Sequence[str], are_ids: bool, threads: int
) -> _Batches:
    def select_columns(block: Block) -> Batch:
        is_data = select_data_rows(file, header, block)
        columns = [wrap_strings(*block.records.get_column(i, is_data, are_ids)) for i in indices]
        lines = (f"{file.name}:{row.line}" for row in compress(block.iter_rows(), is_data))
        return Batch(columns, lambda row: next(islice(lines, row, None)))

    header = find_header(file, fields)
    indices = [header.find_columns(field)[0] for field in fields]
    return map_in_order(
        select_columns, file.read_blocks(header.delimiter, header.end_line), threads
    )


class TableReader:
    """If `are_ids`, a string is one token and not a text."""

    def __init__(self, table_format: TableFormat, threads: int, are_ids: bool = False) -> None:
        self._format, self._threads, self._are_ids = table_format, threads, are_ids

    def _read_file(self, source: Source, fields: Sequence[str], on_read: ReadCallback) -> _Batches:
        data, name = read_bytes(source, on_read), source.name
        head = next(data, b"")
        if _PARQUET.match(head) or (head and source.path.lower().endswith(".parquet")):
            return _read_parquet(source, head, data, fields, on_read)
        if head.startswith(_WORKBOOK):
            raise W2VError(f"{name}: is a workbook or a zip file; save it as CSV, or extract it")
        chunks = end_last_line(normalize_newlines(decode_chunks(source, chain([head], data))))
        chunks = chain([text := next(chunks, b"")], chunks)
        if _JSON_ARRAY.match(text):
            raise W2VError(
                f"{name}: is a JSON array, not JSON Lines; pipe it through `jq -c '.[]'`"
            )
        if _JSON_LINES.match(text) or re.search(r"(?i)\.(jsonl|ndjson)(\.\w+)?\Z", source.path):
            return read_json_lines(name, chunks, fields, self._are_ids, self._threads)
        file = DelimitedFile(name, chunks, self._format)
        return _read_delimited(file, fields, self._are_ids, self._threads)

    def read(self, source: Source, fields: Sequence[str], on_read: ReadCallback) -> _Batches:
        """A field that the file lacks may be a Hive partition: a directory named `field=value`."""
        try:
            yield from self._read_file(source, fields, on_read)
        except MissingFieldError:
            partitions = dict(_PARTITION.findall(source.path))
            stored = [field for field in fields if field not in partitions]
            if not 0 < len(stored) < len(fields):
                raise
            for columns, locate in self._read_file(source, stored, on_read):
                by_name = dict(zip(stored, columns, strict=True))
                for field in partitions.keys() & fields:
                    value = unquote_to_bytes(partitions[field]).replace(_NULL_PARTITION, b"")
                    by_name[field] = make_strings([value] * len(columns[0]))
                yield Batch([by_name[field] for field in fields], locate)

    def read_lines(self, source: Source, field: str, on_read: ReadCallback) -> Iterator[bytes]:
        """Yield chunks that have one line for each record."""
        converter = FieldConverter(source.name, field)
        for batch in self.read(source, [field], on_read):
            if lines := convert_cells_to_lines(converter.convert(batch.columns[0])):
                yield lines
