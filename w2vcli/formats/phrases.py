"""Phrase lists: TSV or CSV with a header."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from w2vcli._native.words import MAX_WORD_BYTES
from w2vcli.errors import W2VError, format_word
from w2vcli.files.inputs import Source
from w2vcli.formats.word_list import read_word_lines

_HEADER = b"first\tsecond\tscore\tcount\n"


class Phrase(NamedTuple):
    first: bytes
    second: bytes
    score: float
    occurrences: int = 0


def format_phrases(phrases: Iterable[Phrase]) -> Iterator[bytes]:
    yield _HEADER
    yield from (b"%s\t%s\t%.9g\t%d\n" % phrase for phrase in phrases)


def read_phrases(source: Source) -> Iterator[Phrase]:
    """A row without a score gets an infinite one, so it passes any threshold."""
    blocks = read_word_lines(source, header=rb'"?first"? *([,;]) *"?second')
    for line_number, line in enumerate((row for block in blocks for row in block.splitlines()), 1):
        fields = line.split()
        if not fields or line.lower().split() == _HEADER.split():
            continue
        phrase = None
        with suppress(ValueError):
            if 2 <= len(fields) <= 4 and max(map(len, fields)) <= MAX_WORD_BYTES:
                phrase = Phrase(fields[0], fields[1], float([*fields, b"inf"][2]))
        if phrase is None:
            raise W2VError(
                f"{source.name}:{line_number}: expected two words and a score, found "
                f"{format_word(line.strip())}; use the format of --save-phrases"
            )
        yield phrase
