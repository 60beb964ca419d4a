"""The n-gram counter: records in sorted runs, in memory or on disk, read back by key range.

The runs are not merged into one. A key range is sliced from each run and sorted again, so ranges
are independent jobs for threads, and the result does not depend on the block size.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from w2vcli._native import ngrams
from w2vcli.ngrams.memory_budget import MemoryBudget
from w2vcli.system.temp_files import ScratchFile

Records = NDArray[np.uint32]  # [count, width], as in csrc/ngrams/record_sort.h
Key = NDArray[np.uint32]  # [key_width]

MAX_FIELD = 2**32 - 1  # a key with this in every field is greater than any record's

_SAMPLE_STEP = 128
_MIN_FAN_IN = 4
_FILE_DESCRIPTION = "sorted n-grams"


def get_values(records: Records, key_width: int) -> NDArray[np.uint64]:
    return records[:, key_width] | records[:, key_width + 1].astype(np.uint64) << np.uint64(32)


def split_uint64(values: NDArray[np.uint64]) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Return the high and the low 32 bits."""
    return (values >> np.uint64(32)).astype(np.uint32), values.astype(np.uint32)


def increment_key(key: Key) -> Key:
    next_key = key.copy()
    next_key[-1] += 1
    return next_key


def _encode_keys(keys: NDArray[np.uint32]) -> bytes:
    """Big-endian bytes sort in the same order as the keys."""
    return keys.astype(">u4").tobytes()


@dataclass(frozen=True)
class _Run:
    count: int
    min_key: bytes
    max_key: bytes
    samples: NDArray[np.bytes_]  # the key of every _SAMPLE_STEP-th record
    records: Records | None  # None if spilled
    offset: int  # in the file, if spilled


class SortedRuns:
    """Records of `width` fields, sorted by the first `key_width`. `combine` reduces the values of
    equal keys. One thread adds the runs; afterwards any thread may read."""

    def __init__(
        self,
        budget: MemoryBudget,
        key_width: int,
        width: int,
        combine: Literal["sum", "min"] | None = None,
    ) -> None:
        self.budget, self.key_width, self.width, self._combine = budget, key_width, width, combine
        self._key_dtype = f"S{4 * key_width}"
        self._runs: list[_Run] = []
        self._file: ScratchFile | None = None
        self._has_overlap = False

    def sort_records(self, records: Records) -> Records:
        return ngrams.sort_records(records, self.key_width, self._combine)

    def add_run(self, records: Records) -> None:
        """`records` must already be sorted and combined."""
        if not len(records):
            return
        min_key, max_key = (_encode_keys(records[i, : self.key_width]) for i in (0, -1))
        samples = self._sample_keys(records)
        self._has_overlap |= bool(self._runs) and min_key <= self._runs[-1].max_key
        if records.nbytes <= self.budget.available_bytes:
            self.budget.available_bytes -= records.nbytes
            self._runs.append(_Run(len(records), min_key, max_key, samples, records, 0))
        else:
            self._file = self._file or ScratchFile(_FILE_DESCRIPTION)
            self._runs.append(_Run(len(records), min_key, max_key, samples, None, self._file.size))
            self._file.append_bytes(records.data)

    def extend[T](self, make_records: Callable[[T], Records], items: Iterable[T]) -> SortedRuns:
        """Add a run for each item. `make_records` runs on threads, and need not sort."""
        for records in self.budget.map(lambda item: self.sort_records(make_records(item)), items):
            self.add_run(records)
        return self

    def compact_runs(self) -> None:
        """Merge groups of runs on disk until a key range overlaps few enough of them to be read in
        large slices. Call this before `read_range`."""
        max_fan_in = max(self.budget.block_size // (2 * _SAMPLE_STEP), _MIN_FAN_IN)
        while self._runs:
            samples = self._runs[len(self._runs) // 2].samples
            key = samples[len(samples) // 2 :][:1].tobytes()
            fan_in = sum(run.min_key <= key <= run.max_key for run in self._runs)
            if fan_in <= max_fan_in:
                return
            groups = batched(self._runs, min(math.isqrt(fan_in) + 1, max_fan_in), strict=False)
            file = ScratchFile(_FILE_DESCRIPTION)
            merged = [self._merge_runs(list(group), file) for group in groups]
            self.close()
            self._runs, self._file = merged, file

    def _merge_runs(self, runs: list[_Run], file: ScratchFile) -> _Run:
        offset, count, samples = file.size, 0, []
        ranges = self._split_key_space(runs, complete_contexts=False)
        for block in self.budget.map(lambda bounds: self._read_runs(runs, *bounds), ranges):
            samples.append(self._sample_keys(block[-count % _SAMPLE_STEP :]))
            count += len(block)
            if len(block):
                file.append_bytes(block.data)
        min_key, max_key = min(run.min_key for run in runs), max(run.max_key for run in runs)
        return _Run(count, min_key, max_key, np.concatenate(samples), None, offset)

    def _sample_keys(self, records: Records) -> NDArray[np.bytes_]:
        keys = records[::_SAMPLE_STEP, : self.key_width]
        return np.frombuffer(_encode_keys(keys), self._key_dtype)

    def _slice_run(self, run: _Run, low: Key, high: Key, bounds: NDArray[np.bytes_]) -> Records:
        records = run.records
        if records is None:
            assert self._file is not None
            i, j = run.samples.searchsorted(bounds).tolist()
            start, stop = max(i - 1, 0) * _SAMPLE_STEP, min(j * _SAMPLE_STEP, run.count)
            stride = 4 * self.width
            data = self._file.read_bytes(run.offset + start * stride, (stop - start) * stride)
            records = np.frombuffer(data, np.uint32).reshape(-1, self.width)
        return records[
            ngrams.count_records_below(records, low) : ngrams.count_records_below(records, high)
        ]

    def read_range(self, low: Key, high: Key) -> Records:
        """Return the records with keys in [low, high), sorted and combined."""
        return self._read_runs(self._runs, low, high)

    def _read_runs(self, runs: list[_Run], low: Key, high: Key) -> Records:
        start, stop = _encode_keys(low), _encode_keys(high)
        bounds = np.frombuffer(start + stop, self._key_dtype)
        runs = [run for run in runs if run.min_key < stop and run.max_key >= start]
        slices = [self._slice_run(run, low, high, bounds) for run in runs]
        if len(slices) == 1:
            return slices[0]
        records = np.concatenate([np.empty((0, self.width), np.uint32), *slices])
        del slices
        return self.sort_records(records) if self._has_overlap else records

    def _split_key_space(self, runs: list[_Run], complete_contexts: bool) -> list[tuple[Key, Key]]:
        if not runs:
            return []
        if self._has_overlap:
            samples = np.sort(np.concatenate([run.samples for run in runs]))
            encoded = samples[:: max(self.budget.block_size // _SAMPLE_STEP, 1)].tobytes()
        else:
            encoded = b"".join(run.min_key for run in runs)
        starts = np.frombuffer(encoded, ">u4").reshape(-1, self.key_width).astype(np.uint32)
        if complete_contexts:
            starts[:, -1] = 0
        stop = np.full(self.key_width, MAX_FIELD, np.uint32)
        return list(pairwise([*np.unique(starts, axis=0), stop]))

    def map_blocks[Result](
        self, function: Callable[[Records], Result], *, complete_contexts: bool = False
    ) -> Iterator[Result]:
        """Apply `function` to each block of records on threads, and yield the results in key order.

        With `complete_contexts`, keys that differ only in their last field are in one block."""
        self.compact_runs()
        ranges = self._split_key_space(self._runs, complete_contexts)
        return self.budget.map(lambda bounds: function(self.read_range(*bounds)), ranges)

    def close(self) -> None:
        resident = (run.records for run in self._runs if run.records is not None)
        self.budget.available_bytes += sum(records.nbytes for records in resident)
        self._runs.clear()
        if self._file is not None:
            self._file.close()
