"""Convert an event log to training lines: each key's items in time order, split at time gaps.

An external merge sort allows a log of any length. The result does not depend on the memory cap or
the thread count."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from w2vcli._native.events import MAX_KEY_BYTES, SessionLines, pack_events, sort_events
from w2vcli.corpus.counting import describe_sources
from w2vcli.corpus.memory_limit import MemoryLimit
from w2vcli.errors import SettingError, W2VError, format_word, warn
from w2vcli.files.inputs import READ_BYTES, Source
from w2vcli.files.tables.arrays import Batch, get_list_lengths, is_list, make_integers
from w2vcli.files.tables.columns import TableReader
from w2vcli.files.tables.times import TimeReader
from w2vcli.files.tables.timestamps import END_OF_TIME, NO_TIME
from w2vcli.files.tables.tokens import ITEM_NULLS, KEY_NULLS, FieldConverter
from w2vcli.files.text_chunks import track_read_progress
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import DETECTED_FORMAT, TableFormat
from w2vcli.system.temp_files import ScratchFile
from w2vcli.system.threads import MAX_STREAM_THREADS, map_in_order

_MIN_RUN_BYTES, _MAX_RUN_BYTES = 2**20, 2**24  # a longer run would not fit in the CPU cache
_RUN_COPIES = 6  # of a run during its sort, including the index
_READER_BYTES = 2**25  # for the parser's libraries, and then again for each thread's blocks
_MIN_CHUNK_BYTES, _MAX_CHUNK_BYTES = 2**12, 2**18
_NO_GAP = 2**64 - 1


@dataclass(frozen=True)
class Gap:
    nanoseconds: int
    has_unit: bool


@dataclass(frozen=True)
class SessionSettings:
    key: str
    item: str
    time: str | None = None
    gap: Gap | None = None
    since: str | None = None
    until: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    table_format: TableFormat = DETECTED_FORMAT
    drop_last: int = 0

    def __post_init__(self) -> None:
        for name in ("gap", "since", "until", "timezone", "time_format"):
            if self.time is None and getattr(self, name) is not None:
                raise SettingError(f"--{name.replace('_', '-')} needs --time; name that column")


def _explode_events(batch: Batch) -> Batch:
    """If the times are lists, return a row for each item and its time."""
    keys, items, *time_columns = batch.columns
    if not time_columns or not is_list(times := time_columns[0]):
        return batch
    lengths = get_list_lengths(times)
    is_unequal = lengths != (get_list_lengths(items) if is_list(items) else -1)
    if is_unequal.any():
        raise W2VError(
            f"{batch.locate(int(is_unequal.argmax()))}: the times are a list, but the items are "
            "not a list of the same length; check --item and --time"
        )
    rows = np.repeat(np.arange(len(keys)), lengths)
    columns = [keys.take(make_integers(rows)), items.flatten(), times.flatten()]
    return Batch(columns, lambda row: batch.locate(int(rows[row])))


class _EventReader:
    def __init__(self, settings: SessionSettings) -> None:
        self._settings = settings
        self._times = TimeReader(settings.timezone, settings.time_format)
        since, until = settings.since, settings.until
        self._since = NO_TIME if since is None else self._times.parse_bound("--since", since)
        self._until = END_OF_TIME if until is None else self._times.parse_bound("--until", until)
        if self._since >= self._until:
            raise SettingError(f"--since {since} is not before --until {until}; swap them")
        self.event_count = self.incomplete_count = 0

    def read_events(
        self, sources: Sequence[Source], threads: int, progress: Progress
    ) -> Iterator[bytes]:
        settings = self._settings
        fields = [settings.key, settings.item, *([] if settings.time is None else [settings.time])]
        reader = TableReader(settings.table_format, threads, are_ids=True)
        for source, on_read in track_read_progress(sources, progress):
            key_converter = FieldConverter(source.name, settings.key, KEY_NULLS)
            item_converter = FieldConverter(source.name, settings.item, ITEM_NULLS)
            for batch in map(_explode_events, reader.read(source, fields, on_read)):
                keys, items, *time_columns = batch.columns
                times = np.zeros(len(keys), np.int64)
                if time_columns:
                    times = self._times.read(time_columns[0], batch.locate)
                events, incomplete_count, long_key_row = pack_events(
                    key_converter.convert(keys, are_ids=True),
                    item_converter.convert(items, are_ids=True, are_words=True),
                    times,
                    self._since,
                    self._until,
                )
                if long_key_row is not None:
                    raise W2VError(
                        f"{batch.locate(long_key_row)}: the key is longer than {MAX_KEY_BYTES:,} "
                        "bytes; check --key"
                    )
                self.event_count += len(times)
                self.incomplete_count += incomplete_count
                yield events
        gap_has_unit = settings.gap.has_unit if settings.gap else None
        self._times.validate_options(describe_sources(sources), gap_has_unit)


def _plan_sort(memory: int | None, threads: int) -> tuple[int, int]:
    """Return the thread count and the size of a run in bytes."""
    limit = MemoryLimit(memory, _READER_BYTES)
    thread_bytes = _READER_BYTES + _RUN_COPIES * _MIN_RUN_BYTES
    limit.require_bytes(thread_bytes, "sorting events")
    threads = limit.limit_thread_count(min(threads, MAX_STREAM_THREADS), 2 * thread_bytes)
    run_count = threads + 2 * (threads > 1)
    run_bytes = (limit.free_bytes - threads * _READER_BYTES) // (run_count * _RUN_COPIES)
    return threads, min(max(run_bytes, _MIN_RUN_BYTES), _MAX_RUN_BYTES)


def _batch_events(events: Iterator[bytes], run_bytes: int) -> Iterator[list[bytes]]:
    run, size = [], 0
    for batch in events:
        run.append(batch)
        size += len(batch)
        if size >= run_bytes:
            yield run
            run, size = [], 0
    yield run


def _read_chunks(file: ScratchFile, start: int, stop: int, size: int) -> Iterator[bytes]:
    return (file.read_bytes(i, min(size, stop - i)) for i in range(start, stop, size))


class _KeyEscaper:
    """Converts NUL-terminated keys to lines that are valid TSV cells."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._has_escaped = False
        self._literal_key: bytes | None = None  # a key that already contains an escape sequence

    def escape_keys(self, keys: bytes) -> bytes:
        escaped = keys.replace(b"\t", rb"\t").replace(b"\r", rb"\r").replace(b"\n", rb"\n")
        self._has_escaped |= len(escaped) > len(keys)
        if self._literal_key is None and (match := re.search(rb"\\[trn][^\0]*", keys)):
            self._literal_key = keys[keys.rfind(b"\0", 0, match.start()) + 1 : match.end()]
        # Conservative: detecting only actual collisions would need memory for every such key.
        if self._has_escaped and self._literal_key:
            raise W2VError(
                rf"{self._location}: --save-keys writes a key's tab, CR or LF as \t, \r or \n, "
                f"which is ambiguous because the key {format_word(self._literal_key)} contains "
                "such a sequence; remove the tabs and line breaks from the --key column"
            )
        return escaped.replace(b"\0", b"\n")


def build_sessions(
    sources: Sequence[Source],
    settings: SessionSettings,
    threads: int = 1,
    progress: Progress = SILENT,
    memory: int | None = None,
    write_keys: Callable[[Iterator[bytes]], None] | None = None,
) -> Iterator[bytes]:
    """Yield the lines in chunks, and then pass their keys, one per line, to `write_keys`. Keys are
    ordered bytewise."""
    log, location = _EventReader(settings), describe_sources(sources)
    threads, run_bytes = _plan_sort(memory, threads)
    with closing(ScratchFile("sorted events")) as file:
        spans = []
        unsorted = _batch_events(log.read_events(sources, threads, progress), run_bytes)
        for run in map_in_order(sort_events, unsorted, threads):
            spans.append((file.size, file.size + len(run)))
            file.append_bytes(run)
        required = "a key or an item" if settings.time is None else "a key, an item or a time"
        if not file.size:
            is_bounded = log.event_count > log.incomplete_count and (
                settings.since or settings.until
            )
            raise W2VError(
                f"{location}: none of its {log.event_count:,} events is in that time range; "
                "check --since and --until"
                if is_bounded
                else f"{location}: has no events, or each lacks {required}; check the input"
            )
        if log.incomplete_count:
            warn(
                f"{location}: skipped {log.incomplete_count:,} of {log.event_count:,} events: "
                f"each lacks {required}"
            )
        chunk_bytes = min(max(run_bytes // len(spans), _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES)
        lines = SessionLines(
            [_read_chunks(file, *span, chunk_bytes) for span in spans],
            min(settings.gap.nanoseconds, _NO_GAP) if settings.gap else _NO_GAP,
            min(settings.drop_last, sys.maxsize),
            write_keys is not None,
        )
        escaper, keys_start = _KeyEscaper(location), file.size  # keys are spooled after the runs
        progress.start("writing", None, "events")
        for text, keys in iter(partial(lines.read, READ_BYTES), None):
            file.append_bytes(escaper.escape_keys(keys))
            progress.advance_to(lines.event_count)
            yield text
        progress.finish()
        if not lines.line_count:
            raise W2VError(
                f"{location}: --drop-last {settings.drop_last} leaves no lines, since none has "
                "more items than that; lower it, or check --key and --gap"
            )
        if write_keys is not None:
            write_keys(_read_chunks(file, keys_start, file.size, READ_BYTES))
        progress.note(f"{lines.event_count:,} events make {lines.line_count:,} lines")
