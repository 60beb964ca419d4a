"""Extract the text of HTML documents with lexbor's HTML5 parser."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise

import webencodings
from selectolax.lexbor import LexborHTMLParser

from w2vcli.errors import warn
from w2vcli.files.tables.blocks import split_blocks
from w2vcli.text.line_markup import INLINE_TAGS, strip_escaped_markup

_BOUNDARY = re.compile(rb"</(?:html|HTML)>\s*+(?=<(?i:!|\?xml|html))")
_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=["'\s]*([\w:.-]+)""", re.I)
_HIDDEN_TAGS = ["script", "style", "rt", "rp", "iframe", "noembed", "noframes", "annotation"]
_BLOCK_END = "\f"  # HTML treats it as a space, and so does the tokenizer
_BLOCK_TAGS = """address article aside blockquote br caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option
    p pre section summary table td th title tr ul"""
_SEPARATORS = dict.fromkeys(_BLOCK_TAGS.split(), _BLOCK_END)
_SEPARATORS |= dict.fromkeys(["html", *INLINE_TAGS.split()], "")


def split_documents(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield each document of a file, which may be a concatenation of several."""

    def split_text(text: bytes, _line: int, is_last: bool) -> tuple[list[bytes], int]:
        offset = max(text.find(b"</html>"), 0)  # much faster than the pattern
        ends = [0, *(m.end() for m in _BOUNDARY.finditer(text, offset)), *[len(text)] * is_last]
        return [text[start:end] for start, end in pairwise(ends)], ends[-1]

    return chain.from_iterable(split_blocks(name, chunks, split_text))


def _decode_document(name: str, document: bytes) -> bytes | str:
    """Valid UTF-8 overrides the declared charset, which --encoding or an editor made stale."""
    with suppress(UnicodeDecodeError):
        if "\x1b" not in document.decode() or b"\x1b$" not in document:  # ISO-2022-JP passes too
            return document
    match = _CHARSET.search(document)
    encoding = match and webencodings.lookup(match[1].decode())
    if not encoding:
        warn(f"{name}: is not UTF-8 and names no charset, so it is read as Windows-1252")
    return str(webencodings.decode(document, encoding or "windows-1252")[0])


def extract_text(name: str, document: bytes) -> bytes:
    """Return UTF-8 with a line for each block element that has text."""
    tree = LexborHTMLParser(_decode_document(name, document))
    tree.strip_tags(_HIDDEN_TAGS)
    for node in list(tree.root.traverse()) if tree.root else ():
        tag = node.tag or "-"  # a comment node's tag also starts with "-"
        if separator := _SEPARATORS.get(tag, " " * tag[0].isalpha()):
            node.insert_before(separator)
            node.insert_after(separator)
        elif tag in ("a", "span") and (following := node.next) and following.tag in ("a", "span"):
            node.insert_after(" ")  # adjacent links or spans are menu items
    blocks = tree.text().encode().replace(b"\n", b" ").split(_BLOCK_END.encode())
    text = b"".join(block + b"\n" for block in map(bytes.strip, blocks) if block)
    return strip_escaped_markup(text.replace(b"<", b"\0"))
