"""Divide a corpus among the ranks of a job, in order, so that each reads only its own bytes."""

import codecs
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from w2vcli.files.inputs import Source, read_span, read_text

_SEARCH_BYTES = 2**16


def _find_text_start(source: Source) -> int | None:
    """Return the text's offset after any BOM, or None if the file is compressed or transcoded."""
    if not source.is_splittable:
        return None
    with closing(read_text(source)) as chunks:
        text = next(chunks, b"")[:_SEARCH_BYTES]
    stored = b"".join(read_span(source, 0, len(text) + len(codecs.BOM_UTF8)))
    for bom in (b"", codecs.BOM_UTF8):
        if text and stored.startswith(bom + text):
            return len(bom)
    return None


def _find_split_offset(source: Source, offset: int) -> int:
    """Return the offset after the next line end or, in a very long line, after the next word."""
    size = source.file_stat.st_size
    for start in range(offset, size, _SEARCH_BYTES):
        text = b"".join(read_span(source, start, start + _SEARCH_BYTES))
        if match := re.search(rb"\n|\r(?=[^\n])", text) or re.search(rb"[ \t\v\f]", text):
            return start + match.end()
    return size


def select_shard(sources: Sequence[Source], rank: int, rank_count: int) -> list[Source]:
    """An unsplittable file is assigned to one rank. If any source is a pipe, rank 0 reads all."""
    if any(source.size is None or source.path == "-" for source in sources):
        return [] if rank else list(sources)
    total_bytes = sum(source.file_stat.st_size for source in sources)
    # The shard's byte range, relative to the start of the current file.
    low = total_bytes * rank // rank_count
    high = total_bytes * (rank + 1) // rank_count + (rank == rank_count - 1)
    shard = []
    for source in sources:
        size = source.file_stat.st_size
        spans_shards = 0 < low < size or 0 < high < size
        text_start = _find_text_start(source) if spans_shards else None
        if text_start is not None:
            start, stop = (
                max(_find_split_offset(source, bound) if bound > 0 else 0, text_start)
                for bound in (low, high)
            )
            shard += [replace(source, span=(start, stop))] if start < stop else []
        elif low <= size // 2 < high:
            shard.append(source)
        low, high = low - size, high - size
    return shard
