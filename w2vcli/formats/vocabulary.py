"""Vocabulary files: `word count` lines, as word2vec.c's -save-vocab writes them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from w2vcli._native.words import MAX_WORD_BYTES, WordTable, parse_counts
from w2vcli.errors import W2VError, format_word
from w2vcli.files.inputs import Source
from w2vcli.formats.word_list import read_word_lines
from w2vcli.settings import MAX_COUNT
from w2vcli.system.threads import split_row_ranges

_MAX_LINE_BYTES = 4 * MAX_WORD_BYTES


class FileStatistics(NamedTuple):
    source_name: str
    word_count: int
    min_count: int


def format_vocabulary(vocabulary: WordTable) -> Iterator[bytes]:
    for start, stop in split_row_ranges(len(vocabulary), row_bytes=16):
        yield vocabulary.format_counts(start, stop)


def _parse_line(line: bytes, counts_optional: bool) -> tuple[bytes, int]:
    fields = line.split()
    if counts_optional and len(fields) == 1:
        fields.append(b"1")
    if len(line) > _MAX_LINE_BYTES or len(fields[0]) > MAX_WORD_BYTES:
        raise ValueError(f"the line or its word is too long (word limit {MAX_WORD_BYTES:,} bytes)")
    if len(fields) != 2 or not fields[1].isdigit():
        raise ValueError(f"expected a word and an integer, found {format_word(line.strip())}")
    return fields[0], int(fields[1])


def _normalize_lines(
    block: bytes, counts_optional: bool, total: int, source_name: str, first_line: int
) -> bytes:
    """Convert lines to the format of `w2v vocab`. `total` is the sum of all earlier counts."""
    lines = []
    for line_number, line in enumerate(block.splitlines(), first_line):
        try:
            if line.strip():
                word, count = _parse_line(line, counts_optional)
                if (total := total + count) > MAX_COUNT:
                    raise ValueError("the sum of the counts exceeds 2^63")
                lines.append(b"%s %d\n" % (word, count))
        except ValueError as error:
            location = f"{source_name}:{line_number}"
            raise W2VError(f"{location}: {error}; use the format of `w2v vocab`") from None
    return b"".join(lines)


def read_counts(
    sources: Iterable[Source],
    counts_optional: bool = False,
    statistics: list[FileStatistics] | None = None,
) -> Iterator[tuple[bytes, memoryview]]:
    """Yield (words, counts) batches for WordTable.add_all. `</s>` may be anywhere or absent.

    Each file's entry is appended to `statistics`."""
    total = 0
    for source in sources:
        line_number, word_count, min_count = 1, 0, MAX_COUNT
        for block in read_word_lines(source, header=rb'"?</s>"? *([,;]) *"?\d'):
            parsed = parse_counts(block)
            if parsed is None or total + sum(parsed[1]) > MAX_COUNT:
                lines = _normalize_lines(block, counts_optional, total, source.name, line_number)
                parsed = parse_counts(lines)
            assert parsed is not None
            line_number, total = line_number + block.count(b"\n"), total + sum(parsed[1])
            yield parsed
            if statistics is not None:
                entries = zip(parsed[0].split(), parsed[1], strict=True)
                counts = [count for word, count in entries if word != b"</s>"]
                word_count, min_count = word_count + len(counts), min([min_count, *counts])
        if statistics is not None:
            statistics.append(FileStatistics(source.name, word_count, min_count))


def read_word_list(sources: Iterable[Source]) -> WordTable:
    """Return the words in file order. Counts are optional."""
    table = WordTable()
    for words, counts in read_counts(sources, counts_optional=True):
        table.add_all(words, counts)
    return table
