"""Segment Chinese, Japanese, Thai, Lao, Khmer and Burmese into words, with ICU's dictionaries."""

import re
from collections.abc import Iterable, Iterator

lazy from icu4py.breakers import WordBreaker

from w2vcli.corpus.unsegmented import UNSPACED_LETTERS
from w2vcli.errors import W2VError

UNSPACED_LETTER = "[" + "".join(f"{chr(a)}-{chr(b)}" for a, b in UNSPACED_LETTERS) + "]"
_MAX_RUN_LENGTH = 1000  # characters without a separator; a longer run is split, to bound memory
_SIGILS = "#@"
# A #tag or an @name, which stays intact, or a token to segment. ICU accepts only valid UTF-8.
_RUN = f"((?:[{_SIGILS}]|{UNSPACED_LETTER})[^ \n\udc80-\udcff]{{0,{_MAX_RUN_LENGTH - 1}}})"


class Segmenter:
    def __init__(self) -> None:
        try:
            self._breaker = WordBreaker  # resolves the lazy import
        except ImportError as error:
            raise W2VError(
                '--segment needs icu4py; in w2v\'s source directory run pip install ".[segment]"'
            ) from error

    def _insert_spaces(self, parts: list[str]) -> bytes:
        """`parts` is the result of splitting by _RUN, so the runs are i the odd indices."""
        indices = [i for i in range(1, len(parts), 2) if parts[i][0] not in _SIGILS]
        if indices:  # constructing a breaker is slow, so one processes all the runs
            words = " ".join(self._breaker("\n".join([parts[i] for i in indices]), ""))
            for i, run in zip(indices, words.split(" \n "), strict=True):
                parts[i] = run
        return "".join(parts).encode(errors="surrogateescape")

    def segment_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """`chunks` are tokenized text, in which no token mixes unspaced letters with others."""
        pending = ""
        for chunk in chunks:
            parts = re.split(_RUN, pending + chunk.decode(errors="surrogateescape"))
            parts[2:-1:2] = [between or " " for between in parts[2:-1:2]]
            pending = ""
            if len(parts) > 1 and not parts[-1]:  # the next chunk may continue this run
                pending, parts = parts[-2], parts[:-2]
            yield self._insert_spaces(parts)
        yield self._insert_spaces(re.split(_RUN, pending))
