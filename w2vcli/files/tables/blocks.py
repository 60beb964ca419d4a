"""Split a table's text into blocks of complete records."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from w2vcli._native.records import count_lines
from w2vcli.errors import W2VError

MAX_RECORD_BYTES = 2**28
_MAX_DISPLAYED_FIELDS = 40


def split_blocks[Block](
    name: str,
    chunks: Iterable[bytes],
    split: Callable[[bytes, int, bool], tuple[Block, int]],
    line: int = 1,
) -> Iterator[Block]:
    """`split(text, line, is_last)` returns the block at the start of `text`, and its length."""
    pending, size, min_size = list[bytes](), 0, 0
    for chunk in chain(chunks, [None]):
        pending.append(chunk or b"")
        size += len(pending[-1])
        if chunk is not None and size < min_size:
            continue
        block, length = split(text := b"".join(pending), line, chunk is None)
        if length:
            yield block
        pending, size = [text[length:]], size - length
        line += count_lines(text) - count_lines(pending[0])
        min_size = min(2 * size, MAX_RECORD_BYTES + 1)  # so that a long record is scanned few times
        if size > MAX_RECORD_BYTES:
            raise W2VError(
                f"{name}:{line}: the record is longer than {MAX_RECORD_BYTES >> 20} MB; "
                "check for an unclosed quote, or split the record"
            )


def format_field_list(fields: Iterable[str]) -> str:
    names = [name[:60] for name in dict.fromkeys(fields) if name]
    excess = len(names) - _MAX_DISPLAYED_FIELDS
    return ", ".join(names[:_MAX_DISPLAYED_FIELDS]) + f" and {excess:,} more" * (excess > 0)


class MissingFieldError(W2VError):
    def __init__(self, location: str, name: str, fields: Iterable[str], hint: str = "") -> None:
        known = format_field_list(fields) or "none"
        super().__init__(f"{location}: has no field {name!r}; the fields are {known}{hint}")
