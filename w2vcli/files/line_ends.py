"""Preserve line boundaries in the commands that write one output line per input line.

As in `paste`, LF ends a line. A lone CR or the token `</s>` is an inner end: it ends a sentence
within the line. The exception is a file with no LF in its first megabyte, where CR ends lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from w2vcli._native.records import count_lines
from w2vcli.files.inputs import Source
from w2vcli.files.text_chunks import align_chunks_to_words

_INNER_END = re.compile(rb"\r(?!\n)|</s>(?<!\S</s>)(?!\S)")
_LONE_CR = re.compile(rb"\r(?!\n)")


class SentenceEnds:
    """Records the inner ends of the input, for a filter that writes LF after every sentence."""

    def __init__(self) -> None:
        self._is_inner = bytearray()  # a bit for each sentence, up to the last inner end
        self._sentence_count = 0

    def _record_ends(self, _name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for text in align_chunks_to_words(chunks):
            start = 0
            if (b"<" in text and b"</s>" in text) or (b"\r" in text and _LONE_CR.search(text)):
                for match in _INNER_END.finditer(text):
                    self._sentence_count += text.count(b"\n", start, match.start())
                    byte, bit = divmod(self._sentence_count, 8)
                    self._is_inner += bytes(max(byte + 1 - len(self._is_inner), 0))
                    self._is_inner[byte] |= 1 << bit
                    self._sentence_count, start = self._sentence_count + 1, match.end()
            self._sentence_count += count_lines(text[start:])
            if text:
                yield text

    def watch_sources(self, sources: Sequence[Source]) -> list[Source]:
        return [replace(source, rewrite=self._record_ends) for source in sources]

    def restore_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Replace each LF of the filter's output that corresponds to an inner end with `</s>`."""
        start = 0
        for text in chunks:
            stop = start + count_lines(text)
            if any(self._is_inner[start // 8 : stop // 8 + 1]):
                *sentences, rest = text.split(b"\n")
                bits = self._is_inner[start // 8 : stop // 8 + 1] + bytes(len(sentences) // 8 + 2)
                ends = (
                    b" </s> " if bits[i // 8] >> i % 8 & 1 else b"\n"
                    for i in range(start % 8, start % 8 + len(sentences))
                )
                text = b"".join(map(bytes.__add__, sentences, ends, strict=True)) + rest
            start = stop
            yield text
