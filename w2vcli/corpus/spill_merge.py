"""Exact counts and rows for a corpus whose distinct words did not fit in one table."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable
from w2vcli.corpus.count_summary import CountSummary, estimate_table_bytes
from w2vcli.corpus.spill_file import BUCKET_COUNT, Spill, SpillFile
from w2vcli.errors import W2VError
from w2vcli.progress import Progress

_WORDS_PER_PASS = 2**18  # a table of this size fits in the CPU cache
_BYTES_PER_KEPT_WORD = 200  # at the peak, while the vocabulary is sorted and built

Ids = NDArray[np.uint32]
# For each word after `</s>`, its first occurrence: the spill's index << 32 | the id in that spill.
_Positions = NDArray[np.uint64]


class _TopWords(NamedTuple):
    text: bytes
    counts: NDArray[np.uint64]
    positions: _Positions


def _select_top(table: WordTable, positions: _Positions, min_count: int, limit: int) -> _TopWords:
    counts = np.asarray(table.get_counts())[1:]
    kept = np.flatnonzero(counts >= min_count)
    kept = kept[np.lexsort((positions[kept], ~counts[kept]))[:limit]]
    return _TopWords(
        table.select_words((kept + 1).astype(np.uint32).data), counts[kept], positions[kept]
    )


def _merge_top(groups: list[_TopWords], limit: int) -> _TopWords:
    """Clears `groups`, to free their memory before the sort."""
    table, positions = WordTable(), np.concatenate([group.positions for group in groups])
    for group in groups:
        table.add_all(group.text, group.counts.data)
    groups.clear()
    return _select_top(table, positions, 0, limit)


def _sum_buckets(file: SpillFile, start: int, stop: int) -> tuple[WordTable, _Positions]:
    table, positions = WordTable(), []
    for index, spill in enumerate(file.spills):
        for words in file.read_buckets(spill, start, stop):
            old_size = len(table)
            is_new = np.asarray(table.add_all(words.text, words.counts.data)) >= old_size
            positions.append(words.ids[is_new].astype(np.uint64) | np.uint64(index << 32))
    return table, np.concatenate(positions)


def summarize_spills(
    file: SpillFile,
    min_count: int,
    limit: int,
    capacity_bytes: int,
    make_limit_error: Callable[[int, str], W2VError],
    progress: Progress,
) -> CountSummary:
    """Keep the `limit` most frequent words, or raise if they need more than `capacity_bytes`."""
    word_count = sum(spill.word_count for spill in file.spills)
    total_bytes = estimate_table_bytes(word_count, sum(spill.text_bytes for spill in file.spills))
    pass_count = math.ceil(max(word_count / _WORDS_PER_PASS, 4 * total_bytes / capacity_bytes))
    step, max_kept = max(BUCKET_COUNT // pass_count, 1), limit + limit // 2
    kept: list[_TopWords] = []
    distinct_count = max_count = eos_count = kept_count = kept_bytes = required_bytes = 0
    progress.start("summing counts", BUCKET_COUNT, "buckets")
    for start in range(0, BUCKET_COUNT, step):
        table, positions = _sum_buckets(file, start, min(start + step, BUCKET_COUNT))
        counts = np.asarray(table.get_counts())
        distinct_count, eos_count = distinct_count + len(positions), eos_count + int(counts[0])
        max_count = max(max_count, int(counts[1:].max(initial=0)))
        kept.append(_select_top(table, positions, min_count, limit))
        kept_count, kept_bytes = kept_count + len(kept[-1].counts), kept_bytes + len(kept[-1].text)
        del table
        if required_bytes <= capacity_bytes and kept_count > max_kept:
            kept = [_merge_top(kept, limit)]
            kept_count, kept_bytes = limit, len(kept[0].text)
        required_bytes = kept_count * _BYTES_PER_KEPT_WORD + 3 * kept_bytes
        if required_bytes > capacity_bytes:  # continue only to compute the size for the error
            kept.clear()
        progress.advance_to(min(start + step, BUCKET_COUNT))
    if required_bytes > capacity_bytes:
        required_bytes = required_bytes * min(max_kept, kept_count) // kept_count
        raise make_limit_error(required_bytes, f"{min(kept_count, limit):,} distinct words")
    top_words, vocabulary = _merge_top(kept, limit), WordTable()
    vocabulary.add(b"</s>", eos_count)
    vocabulary.add_all(top_words.text, top_words.counts.data)
    return CountSummary(vocabulary, distinct_count, max_count)


def _map_ids_to_rows(file: SpillFile, spill: Spill, vocabulary: WordTable) -> Ids:
    rows = np.empty(spill.word_count, np.uint32)
    for words in file.read_buckets(spill):
        table = WordTable()
        ids = np.asarray(table.add_all(words.text, words.counts.data))
        rows[words.ids] = np.asarray(vocabulary.find_ids(table))[ids]
    np.minimum(rows, len(vocabulary), out=rows)
    return rows


def _split_ids(ids: Iterator[Ids], spills: list[Spill]) -> Iterator[tuple[Spill, Iterator[Ids]]]:
    """Pair each spill with the ids that it assigned. Exhaust each iterator before the next."""
    pending = np.empty(0, np.uint32)

    def read_ids(remaining_count: int) -> Iterator[Ids]:
        nonlocal pending
        while remaining_count:
            pending = pending if len(pending) else next(ids)
            batch, pending = pending[:remaining_count], pending[remaining_count:]
            remaining_count -= len(batch)
            yield batch

    return ((spill, read_ids(spill.token_count)) for spill in spills)


def renumber_ids(
    batches: Iterator[Ids], file: SpillFile, spills: list[Spill], vocabulary: WordTable
) -> Iterator[Ids]:
    """Convert the spills' ids to rows. An out-of-vocabulary word becomes len(vocabulary)."""
    for spill, spill_batches in _split_ids(batches, spills):
        yield from map(_map_ids_to_rows(file, spill, vocabulary).take, spill_batches)


def reload_spills(ids: Iterator[Ids], file: SpillFile) -> Iterator[tuple[WordTable, Iterator[Ids]]]:
    """Yield each spill's words in a table, and its tokens as ids in that table, which is reused."""
    table = WordTable()
    for spill, spill_batches in _split_ids(ids, file.spills):
        table.clear()
        new_ids = np.empty(spill.word_count, np.uint32)
        for words in file.read_buckets(spill):
            new_ids[words.ids] = table.add_all(words.text, words.counts.data)
        yield table, map(new_ids.take, spill_batches)
