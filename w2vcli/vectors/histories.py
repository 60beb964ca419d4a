"""Lines of items as arrays of ids, with LINE_END after each line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.row_index import RowIndex
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import W2VError
from w2vcli.vectors.embedding import LINE_END, Tokens

Ids = NDArray[np.uint32]

UNKNOWN_ITEM = LINE_END - 1
MAX_TOKENS = 2**32 - 2  # positions are 32-bit

_SLICE_TOKENS = 2**20  # bounds the temporary arrays of operations on a whole text


def _slice_ids(ids: Ids) -> Iterator[Ids]:
    return (ids[start : start + _SLICE_TOKENS] for start in range(0, len(ids), _SLICE_TOKENS))


def _map_ids(ids: Ids, new_ids: Ids) -> Iterator[Ids]:
    mapping = np.append(new_ids, np.uint32(LINE_END))
    return (mapping.take(part, mode="clip") for part in _slice_ids(ids))


def _concatenate_ids(parts: Iterable[Ids]) -> Ids:
    """Unlike `np.concatenate`, this does not keep all parts in memory beside the result."""
    buffer = bytearray()
    for part in parts:
        buffer += part.data
        if len(buffer) > 4 * MAX_TOKENS:
            raise W2VError(
                f"the counted text has over {MAX_TOKENS:,} items and lines; give --counts a part"
            )
    return np.frombuffer(buffer, np.uint32)


def join_tokens(chunks: Iterable[Tokens]) -> Tokens:
    """Return a whole text, at four bytes per token."""
    word_ids: defaultdict[bytes, int] = defaultdict(count().__next__)
    ids = _concatenate_ids(
        part
        for words, ids in chunks
        for part in _map_ids(ids, np.fromiter(map(word_ids.__getitem__, words), np.uint32))
    )
    return Tokens(list(word_ids), ids)


def split_last_items(text: Tokens) -> tuple[Tokens, Tokens]:
    """Return the lines of two or more items without their last items, and those last items."""
    ends = np.flatnonzero(text.ids == LINE_END)
    lengths = np.diff(ends, prepend=-1) - 1
    is_kept = np.repeat(lengths > 1, lengths + 1)
    last_positions = ends[lengths > 1] - 1
    is_kept[last_positions] = False
    return Tokens(text.words, text.ids[is_kept]), Tokens(text.words, text.ids[last_positions])


class Catalog:
    """Numbers the items: the words of `vectors` by row, then the others of `text` in byte order."""

    def __init__(self, vectors: VectorSet, text: Tokens) -> None:
        is_new = np.zeros(len(text.words) + 1, bool)
        for part in _slice_ids(text.ids):
            is_new.put(part, True, mode="clip")  # LINE_END is clipped to the extra element
        is_new = is_new[:-1] & (np.asarray(vectors.row_index.find_all(text.words)) < 0)
        self.items = vectors.words + sorted(text.words[i] for i in np.flatnonzero(is_new).tolist())
        self.row_index = RowIndex(self.items)

    def find_ids(self, words: list[bytes]) -> Ids:
        rows = np.asarray(self.row_index.find_all(words))
        is_item = (rows >= 0) & (rows != self.row_index.get(b"</s>"))
        return np.where(is_item, rows, UNKNOWN_ITEM).astype(np.uint32)

    def iter_ids(self, chunks: Iterable[Tokens]) -> Iterator[Ids]:
        """Unknown items are omitted. An array may end in the middle of a line."""
        for words, ids in chunks:
            yield from (part[part != UNKNOWN_ITEM] for part in _map_ids(ids, self.find_ids(words)))

    def encode_text(self, text: Tokens) -> Ids:
        return _concatenate_ids(self.iter_ids([text]))


def batch_lines(parts: Iterable[Ids], max_line_count: int) -> Iterator[Ids]:
    """Regroup `parts` into arrays of complete lines."""
    pending: list[Ids] = []
    for part in parts:
        stops = np.flatnonzero(part == LINE_END) + 1
        start = 0
        for stop in stops[::-max_line_count][::-1].tolist():
            yield np.concatenate([*pending, part[start:stop]])
            pending, start = [], stop
        pending.append(part[start:])
