"""Replace a regular file atomically, through hidden temporary files in its directory."""

import errno
import fcntl
import glob
import os
import shutil
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import stat_result

from w2vcli.system.signals import DeferredSignals

_COPY_BYTES = 2**20


def _is_same_file(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False


def _remove_file(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _try_lock(descriptor: int) -> bool:
    """Return False if locking is unsupported, which file systems report with various errnos."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _copy_range(source: int, target: int, start: int, stop: int) -> None:
    while data := os.pread(source, min(_COPY_BYTES, stop - start), start):
        start += os.pwrite(target, data, start)
    os.fsync(target)


class StagedFile:
    """The pending contents of `target`. `target_stat` is None if the target does not exist.

    The staged file's name is derived from the target's, and it is locked while open. A concurrent
    run therefore gets BlockingIOError, and the stale files of a killed run can be removed."""

    def __init__(
        self, target: str, target_stat: stat_result | None, private_stats: Sequence[stat_result]
    ) -> None:
        """`private_stats` are the stats of the private inputs, which limit the file's mode."""
        self._target, self._stat, self._private_stats = target, target_stat, private_stats
        self._directory, name = os.path.split(target)
        self._stem = os.path.join(self._directory, f".w2v-{zlib.crc32(os.fsencode(name)):08x}")
        self._path = f"{self._stem}.tmp"
        self._backup: str | None = None
        self.descriptor = -1

    def _make_unique_path(self) -> str:
        return f"{self._stem}.{os.urandom(6).hex()}.tmp"

    def _create_file(self, path: str) -> int:
        mode = 0o600 if self._stat else 0o660 if self._private_stats else 0o666
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        if self._private_stats:
            self._set_mode(descriptor, stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    def _set_mode(self, descriptor: int, mode: int) -> None:
        for private_stat in self._private_stats:
            has_group = os.fstat(descriptor).st_gid == private_stat.st_gid
            mode &= ~0o077 | (private_stat.st_mode & 0o070 if has_group else 0)
        with suppress(OSError):
            os.fchmod(descriptor, mode)

    def _check_permissions(self, owner_id: int) -> None:
        if not os.access(self._target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        parent = os.stat(self._directory)
        if parent.st_mode & stat.S_ISVTX and os.geteuid() not in (0, owner_id, parent.st_uid):
            raise OSError(errno.EPERM, "only its owner may replace it in this directory")

    def open(self) -> None:
        if self._stat is not None:
            self._check_permissions(self._stat.st_uid)
        while self.descriptor < 0:
            try:
                self.descriptor = self._create_file(self._path)
            except FileExistsError:
                self._remove_stale_files()
                continue
            try:
                _try_lock(self.descriptor)
            except BlockingIOError:  # another run locked it as stale, and will remove it
                self._close_descriptor()
                raise
            if not _is_same_file(self.descriptor, self._path):
                self._close_descriptor()

    def _remove_stale_files(self) -> None:
        with suppress(FileNotFoundError), ExitStack() as stack:
            descriptor = os.open(self._path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            if not _try_lock(descriptor):  # its owner may still be running
                self._path = self._make_unique_path()
            elif _is_same_file(descriptor, self._path):  # its owner may have just published it
                for stale_path in glob.glob(f"{glob.escape(self._stem)}.*.tmp"):
                    _remove_file(stale_path)
                os.unlink(self._path)

    def _sync_file(self, descriptor: int) -> None:
        if self._stat is not None:
            # FAT and SMB have no owners or modes, and a rootless container cannot name all owners.
            for owner in ((-1, self._stat.st_gid), (self._stat.st_uid, -1)):
                with suppress(OSError):
                    os.fchown(descriptor, *owner)
            self._set_mode(descriptor, stat.S_IMODE(self._stat.st_mode))
        os.fsync(descriptor)

    def _rename_to_target(self, path: str) -> None:
        os.replace(path, self._target)
        with suppress(OSError), ExitStack() as stack:  # not every file system can sync a directory
            directory = os.open(self._directory, os.O_RDONLY)
            stack.callback(os.close, directory)
            os.fsync(directory)

    def sync_to_disk(self) -> None:
        self._sync_file(self.descriptor)
        if not _is_same_file(self.descriptor, self._path):
            raise OSError(errno.ENOENT, "its temporary file or its directory was removed")

    def publish(self) -> None:
        try:
            self._rename_to_target(self._path)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.EXDEV):
                raise
            self._overwrite_target()

    def _overwrite_target(self) -> None:
        """Copy into a target that is a mount point, which cannot be renamed over. The bytes past
        its old end are written first, so that a full disk leaves it unchanged."""
        with DeferredSignals(), ExitStack() as stack:
            target = os.open(self._target, os.O_WRONLY)
            stack.callback(os.close, target)
            size = os.fstat(self.descriptor).st_size
            old_size = os.fstat(target).st_size
            try:
                _copy_range(self.descriptor, target, min(old_size, size), size)
            except OSError:
                os.ftruncate(target, old_size)
                raise
            os.ftruncate(target, size)
            _copy_range(self.descriptor, target, 0, min(old_size, size))

    @contextmanager
    def open_replacement(self) -> Iterator[int]:
        """Yield a descriptor whose contents are published on exit. The staged file stays locked."""
        path = self._make_unique_path()
        with ExitStack() as stack:
            stack.callback(_remove_file, path)
            descriptor = self._create_file(path)
            stack.callback(os.close, descriptor)
            yield descriptor
            self._sync_file(descriptor)
            self._rename_to_target(path)

    def create_backup(self, may_copy: bool) -> None:
        """Hard-link or copy the target. Raise OSError with EXDEV if it is a mount point."""
        if not os.path.exists(self._target):
            return
        self._backup = self._make_unique_path()
        try:
            os.link(self._target, self._backup)
        except OSError as error:
            if error.errno == errno.EXDEV or not may_copy:
                raise
            descriptor = self._create_file(self._backup)
            with open(descriptor, "wb") as copy, open(self._target, "rb") as file:
                shutil.copyfileobj(file, copy)
                copy.flush()
                self._sync_file(copy.fileno())

    def restore_backup(self) -> None:
        """Roll the target back to its state at `create_backup`."""
        if self._backup is None:
            _remove_file(self._target)
            return
        backup, self._backup = self._backup, None  # if the rename fails, this is the only copy
        self._rename_to_target(backup)
        _remove_file(backup)  # a rename does nothing if both names are links to one file

    def _close_descriptor(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        os.close(descriptor)

    def close(self) -> None:
        """Discard whatever has not been published."""
        if self._backup is not None:
            _remove_file(self._backup)
        if self.descriptor >= 0:
            with suppress(OSError):
                if _is_same_file(self.descriptor, self._path):
                    os.unlink(self._path)
            self._close_descriptor()
