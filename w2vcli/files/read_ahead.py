"""Read and decompress the next files of a corpus on threads, while an earlier one is in use."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace

from w2vcli.errors import W2VError
from w2vcli.files.inputs import PositionedChunk, Source, read_positioned_chunks
from w2vcli.system.temp_files import ScratchFile
from w2vcli.system.threads import ThreadPool

_MAX_READERS = 16
_MIN_FILE_BYTES = 2**16  # below this, dispatching to a thread costs more than reading
# Prefetch limits per file. Only decompressed text is spilled to disk.
_MAX_MEMORY_BYTES = 2**21
_MAX_SPILL_BYTES = 2**28


class _Prefetch:
    """The buffered start of a file, and the generator that reads the rest."""

    def __init__(self, source: Source, pool: ThreadPool) -> None:
        self._unread, self._files = read_positioned_chunks(source), ExitStack()
        # Each entry is (data, position), or (scratch file, offset, length, position) if spilled.
        self._buffer: deque[PositionedChunk | tuple[ScratchFile, int, int, int]] = deque()
        self.is_canceled = False
        self._future: Future[None] = pool.submit(self._fill_buffer)

    def _fill_buffer(self) -> None:
        file, byte_count = None, 0
        for data, position in self._unread:
            self._buffer.append((data, position))
            byte_count += len(data)
            is_uncompressed = byte_count <= position
            limit = _MAX_MEMORY_BYTES - 1 if is_uncompressed else _MAX_SPILL_BYTES
            if self.is_canceled or byte_count > limit:
                return
            if byte_count > _MAX_MEMORY_BYTES:
                try:
                    file = file or self._files.enter_context(closing(ScratchFile("file data")))
                    file.append_bytes(data)
                except W2VError:  # no scratch space, so the rest is read on demand
                    return
                self._buffer[-1] = file, file.size - len(data), len(data), position

    def iter_chunks(self) -> Iterator[PositionedChunk]:
        """Raise a read error at the same position as without prefetching."""
        error = self._future.exception()
        while self._buffer:
            entry = self._buffer.popleft()
            yield entry if len(entry) == 2 else (entry[0].read_bytes(entry[1], entry[2]), entry[3])
        self._files.close()
        if error:
            raise error
        yield from self._unread

    def close(self) -> None:
        self.is_canceled = True
        self._future.exception()
        self._unread.close()
        self._files.close()


def _should_prefetch(source: Source) -> bool:
    return source.path != "-" and not source.span and (source.size or 0) >= _MIN_FILE_BYTES


def prefetch_sources(sources: Sequence[Source], threads: int) -> Generator[Source]:
    """Yield `sources` in order. Each can be read once, and only until the next is requested."""
    reader_count = min(threads // 2, _MAX_READERS)
    if reader_count < 2:  # one reader is enough to keep so few threads busy
        yield from sources
        return
    queued_indices = deque(i for i in range(1, len(sources)) if _should_prefetch(sources[i]))
    sources = [replace(s, reader_count=reader_count) if _should_prefetch(s) else s for s in sources]
    prefetches: dict[int, _Prefetch] = {}
    with ThreadPool(reader_count) as pool:
        try:
            for index, source in enumerate(sources):
                while queued_indices and len(prefetches) <= reader_count:
                    next_index = queued_indices.popleft()
                    prefetches[next_index] = _Prefetch(sources[next_index], pool)
                if index in prefetches:
                    yield replace(source, prefetched_chunks=prefetches[index].iter_chunks())
                    prefetches.pop(index).close()
                else:
                    yield source
        finally:
            for prefetch in prefetches.values():
                prefetch.is_canceled = True
            for prefetch in prefetches.values():
                prefetch.close()
