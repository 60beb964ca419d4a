"""Output for every command: written atomically, and validated before the work starts."""

import codecs
import errno
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from io import BytesIO
from itertools import chain
from typing import BinaryIO, NamedTuple

from w2vcli.errors import OutputBusyError, SettingError, W2VError, wrap_os_errors
from w2vcli.files.compression import open_compressor
from w2vcli.files.inputs import Source, reject_output_in_input_directory
from w2vcli.files.staging import StagedFile
from w2vcli.files.table_output import (
    Chunks,
    Row,
    convert_table_to_csv,
    escape_controls,
    format_csv_rows,
    has_csv_name,
)

_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
# Suffixes that imply a format. An output may have one only if it is in `Target.suffixes`.
_FORMAT_SUFFIXES = """csv json jsonl ndjson npy png svg parquet arrow feather orc avro npz pt pth
    pkl pickle joblib h5 hdf5 safetensors onnx gguf ftz xls xlsx ods sqlite pdf jpg jpeg zip tar tgz
    7z lz4 lzma br snappy"""
_STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


def split_compression(path: str) -> tuple[str, str | None]:
    """Return ("v.bin", "gz") for "v.bin.gz"."""
    stem, dot, suffix = path.rpartition(".")
    return (stem, suffix.lower()) if dot and suffix.lower() in _COMPRESSIONS else (path, None)


def get_suffix(path: str) -> str:
    """Return "bin" for "v.BIN.gz"."""
    return os.path.splitext(split_compression(path)[0])[1][1:].lower()


class Target(NamedTuple):
    """An output's path (None if not requested), and the suffixes that match its format."""

    path: str | None
    suffixes: tuple[str, ...] = ()

    @classmethod
    def for_table(cls, path: str | None, as_json: bool = False) -> Target:
        return cls(path, ("json",) if as_json else ("csv",))

    def validate_suffix(self) -> None:
        suffix = get_suffix(self.path or "")
        if suffix in _FORMAT_SUFFIXES.split() and suffix not in self.suffixes:
            hint = ", or choose that format with --json or --to" * (suffix in ("json", "npy"))
            raise SettingError(
                f"{self.path}: the suffix implies {suffix.upper()}, but the output is in another "
                f"format; give another name{hint}"
            )


def _get_inherited_descriptor(path: str) -> int | None:
    """Return the descriptor that `path` refers to. Reopening it would lose the O_APPEND of `>>`."""
    directory, name = os.path.split(path)
    if directory in ("/dev/fd", "/proc/self/fd") and name.isdecimal():
        return int(name)
    return _STANDARD_STREAMS.get(path)


class Output:
    """One destination. A regular file is staged, and then renamed over the original."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard output" if path == "-" else path
        self._real_path = os.path.realpath(path)
        self._inherited = _get_inherited_descriptor(path)
        self._staged: StagedFile | None = None
        self._descriptor: int | None = None  # if it is written directly
        self._stat: os.stat_result | None = None
        self.is_written = False
        with self._wrap_errors(), suppress(FileNotFoundError):
            self._stat = os.stat(path if self._inherited is None else self._inherited)

    def _wrap_errors(self) -> AbstractContextManager[None]:
        hint = "check the directory, its permissions and its free space"
        return wrap_os_errors(self.name, "write", hint)

    @property
    def is_file(self) -> bool:
        return self._stat is None or stat.S_ISREG(self._stat.st_mode)

    @property
    def is_staged(self) -> bool:
        """Whether it is written through a staged file rather than directly."""
        return self.is_file and self._inherited is None

    def would_overwrite(self, source: Source) -> bool:
        files = [file for file in (source, *source.sidecars) if file.size is not None]
        return any(self._stat and os.path.samestat(self._stat, file.file_stat) for file in files)

    def collides_with(self, other: Output) -> bool:
        if self._stat is None or other._stat is None:
            return self._real_path == other._real_path
        is_same_file = os.path.samestat(self._stat, other._stat)
        return is_same_file and not stat.S_ISCHR(self._stat.st_mode)  # outputs may share /dev/null

    def open(self, private_stats: Sequence[os.stat_result]) -> None:
        self._check_codec()
        with self._wrap_errors():
            if self._inherited is not None:
                self._descriptor = os.dup(self._inherited)
            elif self.is_file:
                self._open_staged_file(private_stats)
            else:
                self._descriptor = os.open(self.path, os.O_WRONLY)

    def _check_codec(self) -> None:
        try:
            if compression := split_compression(self.path)[1]:
                open_compressor(BytesIO(), compression).close()
        except ImportError as error:
            raise W2VError(
                f"{self.name}: this Python cannot compress it ({error}); "
                "give a plain name, or write to - and pipe that to a compressor"
            ) from error

    def _open_staged_file(self, private_stats: Sequence[os.stat_result]) -> None:
        if not os.path.basename(self.path):
            raise OSError(errno.EISDIR, "it is not the name of a file")
        self._staged = StagedFile(self._real_path, self._stat, private_stats)
        try:
            self._staged.open()
        except BlockingIOError:
            raise OutputBusyError(
                f"{self.name}: another run is writing it; wait for that run to end"
            ) from None

    def _write_chunks(self, descriptor: int, chunks: Chunks) -> None:
        compression = split_compression(self.path)[1]
        if os.isatty(descriptor):
            chunks, compression = escape_controls(chunks), None
        with ExitStack() as streams:
            stream: BinaryIO = streams.enter_context(open(descriptor, "wb", 2**16, closefd=False))
            if compression:
                stream = streams.enter_context(open_compressor(stream, compression))
            for chunk in chunks:
                stream.write(chunk)

    def write(self, chunks: Chunks) -> None:
        """Write the contents, compressed according to the suffix or escaped for a terminal."""
        descriptor = self._staged.descriptor if self._staged else self._descriptor
        assert descriptor is not None
        with self._wrap_errors():
            self._write_chunks(descriptor, chunks)
        self.is_written = True

    @property
    def can_rewrite(self) -> bool:
        """Whether it is staged and uncompressed, as `rewrite_start` requires."""
        return self.is_staged and not split_compression(self.path)[1]

    def rewrite_start(self, data: bytes) -> None:
        """Replace the first bytes that were written."""
        with (
            self._use_staged_file() as staged,
            open(staged.descriptor, "r+b", closefd=False) as file,
        ):
            file.seek(0)
            file.write(data)

    def write_table(self, chunks: Chunks, separator: bytes = b"\t") -> None:
        """Write delimited lines unchanged, or as CSV if the suffix is .csv."""
        if has_csv_name(self.path):
            self._write_csv(convert_table_to_csv(chunks, separator))
        else:
            self.write(chunks)

    def write_rows(self, rows: Iterable[Row]) -> None:
        """Like `write_table`, for cells that may contain a tab, such as a vector file's words."""
        if has_csv_name(self.path):
            self._write_csv(format_csv_rows(rows))
        else:
            self.write(b"\t".join(row) + b"\n" for row in rows)

    def _write_csv(self, lines: Iterable[bytes]) -> None:
        # Without a BOM, Excel assumes a legacy code page. Interactive queries call this repeatedly.
        self.write(chain([] if self.is_written else [codecs.BOM_UTF8], lines))

    @contextmanager
    def _use_staged_file(self) -> Iterator[StagedFile]:
        assert self._staged is not None
        with self._wrap_errors():
            yield self._staged

    def replace(self, chunks: Chunks) -> None:
        """Publish `chunks` immediately, and keep the path locked for later replacements."""
        with self._use_staged_file() as staged, staged.open_replacement() as descriptor:
            self._write_chunks(descriptor, chunks)

    def create_backup(self, *, is_required: bool) -> bool:
        """Hard-link the existing file, or copy it if `is_required`. Return True on success."""
        with self._use_staged_file() as staged:
            try:
                staged.create_backup(may_copy=is_required)
            except OSError as error:
                if not is_required:
                    return False
                if error.errno == errno.EXDEV:
                    raise W2VError(
                        f"{self.name}: is a mount point, so it cannot be replaced safely; "
                        "mount its directory instead"
                    ) from error
                raise
        return True

    def restore_backup(self) -> None:
        with self._use_staged_file() as staged:
            staged.restore_backup()

    def sync_to_disk(self) -> None:
        with self._use_staged_file() as staged:
            staged.sync_to_disk()

    def publish(self) -> None:
        with self._use_staged_file() as staged:
            staged.publish()

    def close(self) -> None:
        """Discard whatever has not been published."""
        if self._staged is not None:
            self._staged.close()
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self._staged = None


def _publish_outputs(outputs: list[Output]) -> None:
    """If one output fails, roll back the earlier ones. Outputs without a backup go last."""
    for output in outputs:
        output.sync_to_disk()
    backed_up = [o for o in outputs if len(outputs) > 1 and o.create_backup(is_required=False)]
    with ExitStack() as rollback:
        for output in sorted(outputs, key=lambda output: output not in backed_up):
            output.publish()
            if output in backed_up:
                rollback.callback(output.restore_backup)
        rollback.pop_all()


@contextmanager
def open_outputs(
    paths: Iterable[Target | str | None],
    inputs: Sequence[Source] = (),
    private_inputs: Iterable[Source] = (),
) -> Iterator[dict[str, Output]]:
    """Open and lock the paths that are not None. No file is replaced until all are synced.

    `private_inputs` limit the outputs' permissions as private `inputs` do, but may be replaced."""
    targets = [path if isinstance(path, Target) else Target(path) for path in paths]
    for target in targets:
        target.validate_suffix()
    outputs = [Output(target.path) for target in targets if target.path is not None]
    private_stats = [source.file_stat for source in (*inputs, *private_inputs) if source.is_private]
    for output in outputs:
        if any(map(output.would_overwrite, inputs)):
            raise SettingError(f"{output.name}: is also an input; give the output another name")
    for index, output in enumerate(outputs):
        reject_output_in_input_directory(output.path, inputs)
        if any(output.collides_with(other) for other in outputs[:index]):
            raise SettingError(f"{output.name}: is given for two outputs; give each its own name")
    with ExitStack() as stack:
        for output in outputs:
            stack.callback(output.close)
            output.open(private_stats)
        yield {output.path: output for output in outputs}
        _publish_outputs([output for output in outputs if output.is_written and output.is_staged])
