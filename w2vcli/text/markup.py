"""Strip each file of web text on threads, with the HTML5 parser or line by line."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from w2vcli.files.corpus_files import FieldSource
from w2vcli.files.inputs import Source
from w2vcli.system.threads import map_in_order
from w2vcli.text.line_markup import strip_markup
lazy from w2vcli.text.html_documents import extract_text, split_documents

_MAX_LINE_BYTES = 2**22  # a longer line is stripped in chunks
_DOCUMENT_NAME = re.compile(r"\.[sx]?html?(\.(gz|bz2|xz|zst))?\Z", re.IGNORECASE)
_DOCUMENT_START = re.compile(
    rb"(?:\s++|<\?xml[^>]*+>|<!--(?>.*?-->))*+<(?:!doctype\s+html|html|head|body|meta)[\s>]",
    re.I | re.S,
)


def _iter_jobs(source: Source, chunks: Iterator[bytes]) -> Iterator[Callable[[], bytes]]:
    head = next(chunks, b"")
    chunks = chain([head], chunks)
    is_document = _DOCUMENT_NAME.search(source.path) or _DOCUMENT_START.match(head)
    if is_document and not isinstance(source, FieldSource):
        for document in split_documents(source.name, chunks):
            yield partial(extract_text, source.name, document)
        return
    pending = b""
    for chunk in chunks:
        pending += chunk
        end = pending.rfind(b"\n", len(pending) - len(chunk)) + 1
        if not end and len(pending) > _MAX_LINE_BYTES:
            end = max(pending.rfind(b"</"), 0) or pending.rfind(b" ") + 1 or len(pending)
        if end:
            yield partial(strip_markup, pending[:end])
            pending = pending[end:]
    yield partial(strip_markup, pending)


def strip_sources(
    texts: Iterable[tuple[Source, Iterator[bytes]]], threads: int
) -> Iterator[tuple[Source, bytes]]:
    """Yield the clean text in chunks, each with its source."""
    jobs = ((source, job) for source, chunks in texts for job in _iter_jobs(source, chunks))
    return map_in_order(lambda job: (job[0], job[1]()), jobs, threads, max_threads=threads)
