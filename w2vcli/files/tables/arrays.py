"""Construct and read Arrow arrays. `pa.array` and `to_numpy` would import pandas, which takes
longer than most commands."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pyarrow.compute as pc


class Batch(NamedTuple):
    """Consecutive records."""

    columns: list[pa.Array]
    locate: Callable[[int], str]  # a row's location, for messages; it may be slow


def wrap_strings(offsets: object, data: bytes, row_count: int) -> pa.Array:
    """The strings need not be UTF-8."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), row_count, buffers)


def make_strings(cells: Sequence[bytes]) -> pa.Array:
    offsets = np.fromiter(accumulate(map(len, cells), initial=0), np.int64)
    return wrap_strings(offsets, b"".join(cells), len(cells))


def make_integers(values: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(values.astype(np.int64))
    return pa.Array.from_buffers(pa.int64(), len(values), [None, buffer])


def make_lists(lengths: Sequence[int] | NDArray[Any], values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(make_integers(np.cumsum(np.append(0, lengths))), values)


def get_values(array: pa.Array, dtype: type = np.int64) -> NDArray[Any]:
    """Return a view of an array of 64-bit values that has no nulls."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), 8 * array.offset)


def is_list(column: pa.Array) -> bool:
    return "list" in str(column.type).partition("<")[0]


def get_list_lengths(lists: pa.Array) -> NDArray[np.int64]:
    zero = make_integers(np.zeros(1))[0]
    return get_values(pc.coalesce(pc.list_value_length(lists).cast(pa.int64()), zero))


def select_field(column: pa.Array, path: Sequence[str]) -> pa.Array:
    """Descend through structs. A list of structs gives a list of their fields."""
    if not path:
        return column
    if is_list(column):
        return make_lists(get_list_lengths(column), select_field(column.flatten(), path))
    return select_field(column.flatten()[column.type.get_field_index(path[0])], path[1:])
