"""Strip the `<s>` and `</s>` markers that may enclose the sentences of a language model's text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.files.text_chunks import align_chunks_to_words

_BLANKS = b" \t\v\f"
# Each pattern looks behind only after its marker, because a leading literal is found much faster.
_END = rb"</s>(?<!\S</s>)(?!\S)"
_REDUNDANT_END = re.compile(_END + rb"(?=[ \t\v\f]*(?:[\r\n]|</s>(?!\S)))")
_LAST_END = re.compile(_END + rb"[ \t\v\f]*\Z")
_INNER_END = re.compile(_END)
_LEADING_START = re.compile(rb"([\r\n])(?:[ \t\v\f]*<s>(?!\S))+")
_START = re.compile(rb"<s>(?<!\S<s>)(?!\S)")


def _strip_markers(name: str, chunks: Iterator[bytes], for_model: bool) -> Iterator[bytes]:
    """Every LF is kept, and a `</s>` inside a line becomes a CR. A dropped marker becomes a space,
    so that a CR before it and an LF after it never form a CRLF."""
    line, starts_sentence, pending = 1, True, b""
    for chunk in align_chunks_to_words(chunks, chunk_bytes=1):
        text, pending = pending + chunk, b""
        if b"s>" in text:
            text = _REDUNDANT_END.sub(b" ", text)
            if final_end := _LAST_END.search(text, max(text.rfind(b"</s>"), 0)):
                text, pending = (
                    text[: final_end.start()],
                    b"</s> ",
                )  # the LF may be in the next chunk
            text = _INNER_END.sub(b"\r", text)
            before = b"\n" if starts_sentence else b" "
            text = _LEADING_START.sub(lambda match: match[1] + b" ", before + text)[1:]
            if for_model and (inner_start := _START.search(text)):
                line += text.count(b"\n", 0, inner_start.start())
                raise W2VError(
                    f"{name}:{line}: has <s> inside a sentence; remove it, or put </s> before it"
                )
        if last_byte := text.rstrip(_BLANKS)[-1:]:
            starts_sentence = last_byte in b"\r\n"
        line += text.count(b"\n")
        if text:
            yield text


def strip_sentence_markers(
    sources: Sequence[Source], *, for_model: bool, on_text: Callable[[bytes], None] | None = None
) -> list[Source]:
    """A `<s>` inside a sentence is a word or, if `for_model`, an error. `on_text` is called with
    each chunk of the result; no chunk ends inside a CRLF."""

    def rewrite_chunks(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for text in _strip_markers(name, chunks, for_model):
            if on_text:
                on_text(text)
            yield text

    return [replace(source, rewrite=rewrite_chunks) for source in sources]
