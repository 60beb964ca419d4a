"""The table that `w2v recommend` writes, and the keys that label its rows."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.recommend import format_results
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source, read_lines


def _read_keys(name: str, lines: Iterator[bytes], start: int, count: int) -> bytes:
    """Return the next `count` lines, which follow `start` others."""
    keys = [*islice(lines, count), b""]
    if len(keys) <= count:
        raise W2VError(
            f"{name}: has {start + len(keys) - 1:,} line(s), but there are more histories; give "
            "one key for each line"
        )
    text = b"\n".join(keys)
    if (tab_offset := text.find(b"\t")) >= 0:
        number = start + text.count(b"\n", 0, tab_offset) + 1
        raise W2VError(f"{name}: line {number:,} has a tab; give only the key on each line")
    return text


def format_recommendations(
    batches: Iterable[NDArray[np.void]], items: list[bytes], keys: Source | None
) -> Iterator[bytes]:
    """Each batch is [line_count, k] entries that index `items`. Without `keys`, lines are
    numbered from 1."""
    names = b"".join(items).replace(b"\t", b" ")  # a vector file's word may have a tab
    name_offsets = np.cumsum([0, *map(len, items)], dtype=np.int64)
    key_lines = read_lines(keys) if keys else iter(())
    header, line_count = b"key\trank\titem\tscore\n", 0
    for batch in batches:
        key_text = _read_keys(keys.name, key_lines, line_count, len(batch)) if keys else None
        yield header + format_results(batch, names, name_offsets, key_text, line_count + 1)
        header, line_count = b"", line_count + len(batch)
    if keys and any(key_lines):
        raise W2VError(
            f"{keys.name}: has more lines than the {line_count:,} histories; give one key for "
            "each line, with no header"
        )
    yield header
