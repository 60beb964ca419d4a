"""Parquet."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile
lazy import pyarrow.compute as pc

from w2vcli.errors import W2VError
from w2vcli.files.inputs import READ_BYTES, ReadCallback
from w2vcli.files.tables.arrays import Batch, is_list, select_field
from w2vcli.files.tables.blocks import MissingFieldError
from w2vcli.files.tables.tokens import make_not_text_error

_MAX_BATCH_ROWS = 2**15
_MAX_DECODED_BYTES = 2**22
_MAX_INDEX_BYTES = 8  # per value; fewer stored bytes imply dictionary encoding
_PAGE_HEADER_BYTES = 2**14  # with statistics
_LIST_LEVELS = re.compile(r"\.(list\.(element|item)|bag\.array(_element)?|array)(?=\.|\Z)")


def _iter_leaves(field: pa.Field, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    kind = field.type
    while kind.num_fields == 1 and not (pa.types.is_struct(kind) or pa.types.is_map(kind)):
        kind = kind.value_type
    if pa.types.is_struct(kind):
        for child in kind:
            yield from _iter_leaves(child, (*path, field.name))
    else:
        yield (*path, field.name)


def _plan_batches(metadata: FileMetaData, leaves: list[int]) -> tuple[int, list[int]]:
    """Return the rows in a batch, and the `leaves` that are far larger once they are decoded."""
    row_bytes, dictionary_leaves = 1.0, set()
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = 0
        for leaf, column in zip(leaves, map(group.column, leaves), strict=True):
            size += max(column.total_uncompressed_size, 4 * column.num_values)
            if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page:
                dictionary_bytes = column.data_page_offset - column.dictionary_page_offset
                data_bytes = column.total_compressed_size - dictionary_bytes - _PAGE_HEADER_BYTES
                if data_bytes < _MAX_INDEX_BYTES * column.num_values:
                    dictionary_leaves.add(leaf)
        row_bytes = max(row_bytes, size / max(group.num_rows, 1))
    return min(int(READ_BYTES / row_bytes) + 1, _MAX_BATCH_ROWS), list(dictionary_leaves)


def _compute_decoded_size(column: pa.Array) -> int:
    if is_list(column):
        return _compute_decoded_size(column.flatten())
    if not pa.types.is_dictionary(column.type):
        return 0  # `_plan_batches` has bounded it
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _split_by_size(columns: list[pa.Array]) -> Iterator[list[pa.Array]]:
    middle = len(columns[0]) // 2
    if middle and sum(map(_compute_decoded_size, columns)) > _MAX_DECODED_BYTES:
        yield from _split_by_size([column[:middle] for column in columns])
        yield from _split_by_size([column[middle:] for column in columns])
    else:
        yield columns


def _mark_as_utc(column: pa.Array) -> pa.Array:
    kind = pa.timestamp("us", "UTC")
    return column.cast(pa.large_list(kind) if is_list(column) else kind)


def _read_batches(
    name: str, file: BinaryIO, fields: Sequence[str]
) -> Iterator[tuple[list[pa.Array], int]]:
    """Yield the columns of each batch, and the file's row count."""
    open_table = partial(
        ParquetFile,
        file,
        buffer_size=READ_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds would overflow silently
    )
    table = open_table()
    metadata = table.metadata
    paths = {".".join(path): path for field in table.schema_arrow for path in _iter_leaves(field)}
    stored = list(map(table.schema.column, range(metadata.num_columns)))
    indices = {_LIST_LEVELS.sub("", column.path): i for i, column in enumerate(stored)}
    for field in fields:
        inner = [path[len(field) + 1 :] for path in paths if path.startswith(f"{field}.")]
        if field not in paths and not inner:
            raise MissingFieldError(name, field, paths)
        if field not in paths or field not in indices:
            raise make_not_text_error(name, field, inner)
    leaves = list(dict.fromkeys(indices[field] for field in fields))
    batch_rows, dictionary_leaves = _plan_batches(metadata, leaves)
    reader = open_table(metadata=metadata, read_dictionary=dictionary_leaves).reader
    for group in range(metadata.num_row_groups):  # a single iterator's memory would keep growing
        for batch in reader.iter_batches(batch_rows, [group], leaves, use_threads=False):
            columns = []
            for field in fields:
                column = select_field(batch[paths[field][0]], paths[field][1:])
                is_int96 = stored[indices[field]].physical_type == "INT96"  # Spark's, in UTC
                columns.append(_mark_as_utc(column) if is_int96 else column)
            yield from ((part, metadata.num_rows) for part in _split_by_size(columns))


def read_parquet(
    name: str, file: BinaryIO, size: int, fields: Sequence[str], on_read: ReadCallback
) -> Iterator[Batch]:
    """It takes an open file, since PyArrow would interpret some paths as URLs."""
    rows_read = 0
    try:
        for columns, row_count in _read_batches(name, file, fields):
            yield Batch(columns, lambda row, start=rows_read + 1: f"{name}: row {start + row}")  # type: ignore[misc]
            rows_read += len(columns[0])
            on_read(size * rows_read // row_count)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise W2VError(
            f"{name}: cannot be read as Parquet ({cause}); recreate or download it"
        ) from error
