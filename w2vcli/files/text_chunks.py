"""A corpus as chunks of text that can be tokenized independently."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain

from w2vcli._native.words import MAX_WORD_BYTES
from w2vcli.files.inputs import ReadCallback, Source, end_last_line, normalize_newlines
from w2vcli.files.read_ahead import prefetch_sources
from w2vcli.progress import Progress

# Large enough that most tokens repeat within a chunk, small enough that its words stay in cache.
CHUNK_BYTES = 2**20

_WHITESPACE = b" \t\n\v\f\r"
_WORD_BYTES = bytes(byte for byte in range(256) if byte not in _WHITESPACE)


def track_read_progress(
    sources: Sequence[Source], progress: Progress, threads: int = 1
) -> Iterator[tuple[Source, ReadCallback]]:
    """Yield each source with a callback that advances one progress stage for all of them."""
    sizes = [source.size for source in sources]
    progress.start("reading", None if None in sizes else sum(filter(None, sizes)), "bytes")
    base_offset = byte_count = 0

    def on_read(position: int) -> None:
        nonlocal byte_count
        byte_count = base_offset + position
        progress.advance_to(byte_count)

    with closing(prefetch_sources(sources, threads)) as prefetched:
        for source in prefetched:
            yield source, on_read
            base_offset = byte_count


def _convert_cr_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Convert CR to LF if the file has no LF in its first megabyte."""
    head = b""
    for chunk in chunks:
        if b"\n" in (head := head + chunk) or len(head) >= CHUNK_BYTES:
            break
    chunks = chain([head] if head else [], chunks)
    return normalize_newlines(chunks) if b"\n" not in head and b"\r" in head[:-1] else chunks


def read_sources(
    sources: Sequence[Source], progress: Progress, ends_last_line: bool = True, threads: int = 1
) -> Iterator[tuple[Source, Iterator[bytes]]]:
    """Yield each source with its chunks. LF is appended to an unterminated last line, except in
    the final source if `ends_last_line` is false."""

    def read_chunks(source: Source, on_read: ReadCallback, ends_line: bool) -> Iterator[bytes]:
        text = _convert_cr_lines(source.read_chunks(on_read))
        text = end_last_line(text) if ends_line and source.includes_eof else text
        yield from source.rewrite(source.name, text) if source.rewrite else text

    for number, (source, on_read) in enumerate(track_read_progress(sources, progress, threads), 1):
        yield source, read_chunks(source, on_read, ends_last_line or number < len(sources))


def read_corpus(sources: Sequence[Source], progress: Progress) -> Iterator[bytes]:
    for _, chunks in read_sources(sources, progress):
        yield from chunks


def _split_after_last_word(pending: list[bytes]) -> tuple[bytes, bytes]:
    """Return (complete words, remainder). The text is copied once unless it ends in a long word."""
    tail = pending[-1][-MAX_WORD_BYTES:]
    if not tail.rstrip(_WORD_BYTES):
        tail = b"".join(pending)
        pending = [tail]
    tail_bytes = 1 if tail.endswith(b"\r") else len(tail) - len(tail.rstrip(_WORD_BYTES))
    last_chunk, offset = pending[-1], len(pending[-1]) - tail_bytes
    # A word that is already too long will be skipped, so the rest of it is discarded.
    rest = last_chunk[offset : offset + MAX_WORD_BYTES + 1]
    return b"".join([*pending[:-1], memoryview(last_chunk)[:offset]]), rest


def align_chunks_to_words(
    chunks: Iterable[bytes], chunk_bytes: int = CHUNK_BYTES
) -> Iterator[bytes]:
    """Regroup `chunks` into about `chunk_bytes` or more, never splitting a word or a CRLF. A last
    word with no whitespace after it is dropped."""
    pending: list[bytes] = []
    pending_bytes, min_bytes = 0, chunk_bytes
    for chunk in chunks:
        pending.append(chunk)
        pending_bytes += len(chunk)
        if pending_bytes < min_bytes:
            continue
        complete, rest = _split_after_last_word(pending)
        pending, pending_bytes, min_bytes = [rest], len(rest), max(chunk_bytes, 2 * len(rest))
        yield complete
    yield b"".join(pending).rstrip(_WORD_BYTES)


def join_token_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each chunk has a space before its first token. Remove that space at the start of a line."""
    follows_word = False
    for chunk in filter(None, chunks):
        yield chunk if follows_word else chunk.removeprefix(b" ")
        follows_word = not chunk.endswith(b"\n")
