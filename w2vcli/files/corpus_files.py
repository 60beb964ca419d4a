"""Corpus sources: plain text, or one field of tables. A table without --field is rejected."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module

from w2vcli.errors import SettingError, W2VError, warn
from w2vcli.files.inputs import ReadCallback, Source, find_sources
from w2vcli.files.table_output import has_csv_name
from w2vcli.settings import DETECTED_FORMAT, TableFormat
from w2vcli.system.resources import choose_thread_count, require_address_space
lazy from w2vcli.files.tables.columns import TableReader

_TABLE_SUFFIX = re.compile(r"\.(jsonl|ndjson|parquet)(\.(gz|bz2|xz|zst))?\Z", re.IGNORECASE)
_JSON_RECORD = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_CSV_HEADER = re.compile(rb"[^\s,;]*([,;][^\s,;]+)+[\r\n]")
_SAMPLE_BYTES = 2**16
# Address space for the Arrow and NumPy libraries, and for each thread's stacks and blocks.
_ARROW_LIBRARY_BYTES, _ARROW_THREAD_BYTES = 300 * 2**20, 40 * 2**20


def require_pyarrow(feature: str, threads: int) -> None:
    library_bytes = 0 if "pyarrow.compute" in sys.modules else _ARROW_LIBRARY_BYTES
    require_address_space(library_bytes + (2 + threads) * _ARROW_THREAD_BYTES, feature)
    try:
        import_module("pyarrow")
    except ImportError:
        raise W2VError(
            f'{feature} needs PyArrow; in w2v\'s source directory run pip install ".[tables]"'
        ) from None


def _format_table_message(source: Source, kind: str, verb: str = "is") -> str:
    return (
        f"{source.name}: {verb} {kind}, not plain text; give --field NAME to read one field"
        + ", or pass the file on standard input to read it as text" * (kind != "Parquet")
    )


@dataclass(frozen=True)
class _PlainTextSource(Source):
    def _reject_table(self, head: bytes) -> None:
        if _JSON_RECORD.match(head):
            if self.path != "-":
                raise W2VError(_format_table_message(self, "JSON", "looks like"))
            warn(f"{self.name}: looks like JSON, but is read as plain text; give --field NAME")
        elif has_csv_name(self.path) and (
            _CSV_HEADER.match(head) or all(len(line.split()) < 2 for line in head.splitlines())
        ):
            raise W2VError(_format_table_message(self, "CSV", "looks like"))

    def read_chunks(self, on_read: ReadCallback) -> Iterator[bytes]:
        is_first_chunk = self.span is None or self.span[0] <= len("\ufeff".encode())
        for chunk in super().read_chunks(on_read):
            if is_first_chunk:
                self._reject_table(chunk[:_SAMPLE_BYTES])
                is_first_chunk = False
            yield chunk


@dataclass(frozen=True, kw_only=True)
class FieldSource(Source):
    """A table that is read as one line per record."""

    field: str
    read_lines: Callable[[Source, str, ReadCallback], Iterator[bytes]]

    @property
    def is_splittable(self) -> bool:
        return False

    def read_chunks(self, on_read: ReadCallback) -> Iterator[bytes]:
        return self.read_lines(self, self.field, on_read)


def find_corpus(
    paths: Iterable[str],
    encoding: str | None = None,
    field: str | None = None,
    threads: int | None = None,
    table_format: TableFormat = DETECTED_FORMAT,
) -> list[Source]:
    sources = find_sources(paths, encoding)
    if field is not None:
        require_pyarrow("--field", threads := choose_thread_count(threads))
        read_lines = TableReader(table_format, threads).read_lines
        return [FieldSource(**vars(s), field=field, read_lines=read_lines) for s in sources]
    if table_format != DETECTED_FORMAT:
        raise SettingError("a table's --delimiter, --no-header or --quoting needs --field; add it")
    for source in sources:
        if match := _TABLE_SUFFIX.search(source.path):
            kind = "Parquet" if match[1].lower() == "parquet" else "JSON Lines"
            raise W2VError(_format_table_message(source, kind, "is named as"))
    return [_PlainTextSource(**vars(source)) for source in sources]
