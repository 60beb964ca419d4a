"""Memory-map a source, so that a large model opens without being read."""

import mmap

from w2vcli.files.inputs import Source


def map_source(source: Source, head: bytes, *, writable: bool = False) -> mmap.mmap | None:
    """Return None unless `source` is a regular file whose stored bytes start with `head`.
    A `writable` mapping is copy-on-write, so the file never changes."""
    if source.path == "-" or source.size is None:
        return None
    access = mmap.ACCESS_COPY if writable else mmap.ACCESS_READ
    try:
        with open(source.path, "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=access)
    except OSError, ValueError:  # mmap may be unsupported; the caller's read reports real errors
        return None
    return memory if memory[: len(head)] == head else None  # differs in a compressed file
