"""Temporary files. They are unlinked, so they are freed however the process exits."""

import errno
import os
import tempfile
from contextlib import AbstractContextManager
from contextvars import ContextVar
from io import FileIO

from w2vcli.errors import wrap_os_errors

_directory_override = ContextVar[str | None]("temp_directory", default=None)


def _create_file(directory: str) -> FileIO:
    with wrap_os_errors(directory, "make a temporary file", "check --tmp-dir or TMPDIR"):
        return tempfile.TemporaryFile(buffering=0, dir=directory)


def use_temp_directory(path: str | None) -> AbstractContextManager[object]:
    """Override TMPDIR, unless `path` is None, for this thread and its `ThreadPool` jobs."""
    if path is not None:
        _create_file(path).close()
    return _directory_override.set(path)


def get_temp_directory() -> str:
    """Reject an unusable TMPDIR, where `tempfile` would silently use /tmp, which may be tmpfs."""
    if (directory := _directory_override.get()) is not None:
        return directory
    if directory := os.environ.get("TMPDIR"):
        _create_file(directory).close()
    return tempfile.gettempdir()


class ScratchFile:
    """One thread appends; any may read. `contents` describes the data in error messages."""

    def __init__(self, contents: str) -> None:
        self._contents = contents
        self.size = 0
        self._directory = get_temp_directory()
        self._file = _create_file(self._directory)

    def wrap_errors(self) -> AbstractContextManager[None]:
        hint = "free some space, or give another --tmp-dir"
        return wrap_os_errors(self._directory, f"store {self._contents}", hint)

    def append_bytes(self, data: bytes | memoryview) -> None:
        remaining = memoryview(data).cast("B")
        self.size += len(remaining)
        with self.wrap_errors():
            while remaining:
                remaining = remaining[self._file.write(remaining) :]

    def read_bytes(self, offset: int, length: int) -> bytes:
        with self.wrap_errors():
            data = os.pread(self.fileno(), length, offset)
            if len(data) < length:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return data

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()
