"""Input for every command: files, directories and pipes, decompressed and converted to UTF-8."""

import codecs
import os
import re
import stat
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

import webencodings

from w2vcli._native.records import convert_cr_to_lf, count_lines
from w2vcli.errors import SettingError, W2VError, wrap_os_errors
from w2vcli.files.compression import decompress_file
from w2vcli.system.threads import map_in_order

READ_BYTES = 2**20
NO_STAT = os.stat_result([0] * 10)
_SEQUENTIAL_CHUNK_COUNT = 4  # reader threads start only for a file with more chunks

# Latin-1 maps each byte to itself, so text without a byte-order mark passes through unchanged.
_PASSTHROUGH = webencodings.Encoding("unchanged", codecs.lookup("latin-1"))
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

# Marker files of Spark, Hive and Hadoop. Other names that start with _ are data.
_JOB_MARKER = re.compile(
    r"_(SUCCESS|temporary|logs|(common_|spark_)?metadata|impala_insert_staging|tmp\..*"
    r"|(committed|started)_.*)|.*_\$folder\$"
)
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}

_Inode = tuple[int, int]
ReadCallback = Callable[[int], None]  # receives the number of stored bytes read so far
PositionedChunk = tuple[bytes, int]  # decompressed data, and the source offset at its end


@dataclass(frozen=True)
class Source:
    """One file or pipe. The path `-` is standard input.

    Corpus readers use only `name`, `size` and `read_chunks`, so a subclass need not be a file."""

    path: str
    file_stat: os.stat_result
    encoding: str | None = None
    span: tuple[int, int] | None = None  # (start, stop) offsets, to read part of a plain file
    # The directories that were walked to find it. No output may be written into them.
    directories: frozenset[_Inode] = field(default=frozenset(), repr=False, compare=False)
    # Called as `rewrite(name, chunks)` to transform the text when it is read as a corpus.
    rewrite: Callable[[str, Iterator[bytes]], Iterator[bytes]] | None = None
    prefetched_chunks: Iterator[PositionedChunk] | None = None  # set by `prefetch_sources`
    reader_count: int = 1  # threads that may read an uncompressed regular file
    sidecars: tuple[Source, ...] = ()  # companion files, such as the words of a .npy matrix
    is_private: bool = False  # if so, its permissions limit those of the outputs

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def size(self) -> int | None:
        if self.span:
            return self.span[1] - self.span[0]
        return self.file_stat.st_size if stat.S_ISREG(self.file_stat.st_mode) else None

    @property
    def includes_eof(self) -> bool:
        return self.span is None or self.span[1] == self.file_stat.st_size

    @property
    def is_splittable(self) -> bool:
        """Whether a byte range may be readable without the bytes before it."""
        return not self.encoding

    def read_chunks(self, on_read: ReadCallback) -> Iterator[bytes]:
        """Yield the corpus text in nonempty chunks, and report progress toward `size`."""
        return read_text(self, on_read)


@dataclass(frozen=True, kw_only=True)
class StreamSource(Source):
    """A corpus that the program generates. It can be read once."""

    text: Iterator[bytes]

    def read_chunks(self, on_read: ReadCallback) -> Iterator[bytes]:
        byte_count = 0
        for chunk in filter(None, self.text):
            on_read(byte_count := byte_count + len(chunk))
            yield chunk


def _wrap_read_errors(name: str) -> AbstractContextManager[None]:
    return wrap_os_errors(name, "read", "check the path and its permissions")


def find_sources(paths: Iterable[str], encoding: str | None = None) -> list[Source]:
    """Expand directories in sorted order, skipping hidden files, and check that all are readable.
    A file that one directory contains twice, through links, is returned once."""
    if encoding is not None:
        try:
            "".encode(encoding)
        except LookupError, ValueError:
            raise SettingError(
                f"--encoding {encoding} is unknown; give a name such as latin-1, cp1252 or utf-16le"
            ) from None
    sources = []
    for path in paths:
        walked: set[_Inode] = set()
        entries = list(_walk_files(path, walked, files=set()))
        if not entries:
            raise W2VError(f"{path}: the directory contains no files; check the path")
        inodes = frozenset(walked)
        sources += [Source(*entry, encoding, directories=inodes) for entry in entries]
    return sources


def find_file(path: str, encoding: str | None = None) -> Source:
    if path != "-" and os.path.isdir(path):
        raise W2VError(f"{path}: expected a file, got a directory; give one file")
    return find_sources([path], encoding)[0]


def _get_inode(file_stat: os.stat_result) -> _Inode:
    return file_stat.st_dev, file_stat.st_ino


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or bool(_JOB_MARKER.fullmatch(name))


def _walk_files(
    path: str, directories: set[_Inode], files: set[_Inode]
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield (path, stat) for each file not in `files`, and add the visited inodes to the sets."""
    with _wrap_read_errors(path):
        file_stat = os.fstat(0) if path == "-" else os.stat(path)
        is_directory = path != "-" and stat.S_ISDIR(file_stat.st_mode)
        visited = directories if is_directory else files
        if _get_inode(file_stat) in visited:
            return
        visited.add(_get_inode(file_stat))
        names = sorted(os.listdir(os.fsencode(path))) if is_directory else []
        if stat.S_ISREG(file_stat.st_mode) and path != "-":
            os.close(os.open(path, os.O_RDONLY))
    if not is_directory:
        yield path, file_stat
    for name in map(os.fsdecode, names):
        if name in _TRANSACTION_LOGS:
            raise W2VError(
                f"{path}: is a {_TRANSACTION_LOGS[name]} table, whose files include deleted rows; "
                "export it as Parquet, or name the files to read"
            )
        if not _is_hidden(name):
            yield from _walk_files(os.path.join(path, name), directories, files)


def reject_output_in_input_directory(path: str, sources: Iterable[Source]) -> None:
    """Raise SettingError if the next run would read the output `path` as an input."""
    directory, name = os.path.split(os.path.realpath(path))
    if path == "-" or _is_hidden(name):
        return
    try:
        inode = _get_inode(os.stat(directory))
    except OSError:  # opening the output will report the error
        return
    if any(inode in source.directories for source in sources):
        raise SettingError(
            f"{path}: is inside an input directory, so a rerun would read it; write it elsewhere"
        )


def _read_uncompressed(file: BinaryIO, reader_count: int) -> Generator[bytes]:
    chunks = iter(partial(file.read, READ_BYTES), b"")
    if reader_count > 1:
        yield from islice(chunks, _SEQUENTIAL_CHUNK_COUNT)
        offsets = range(file.tell(), os.fstat(file.fileno()).st_size, READ_BYTES)
        read_chunk = partial(os.pread, file.fileno(), READ_BYTES)
        for data in map_in_order(read_chunk, offsets, reader_count):
            if len(data) < READ_BYTES:  # EOF, or a short read that would leave a gap
                break
            file.seek(len(data), os.SEEK_CUR)
            yield data
    yield from chunks


def read_positioned_chunks(source: Source) -> Generator[PositionedChunk]:
    is_stdin = source.path == "-"
    with (
        _wrap_read_errors(source.name),
        open(sys.stdin.fileno() if is_stdin else source.path, "rb", closefd=not is_stdin) as file,
        closing(_read_uncompressed(file, source.reader_count)) as plain_chunks,
    ):
        byte_count = 0
        for data in decompress_file(source.name, file, READ_BYTES, plain_chunks):
            byte_count += len(data)
            yield data, byte_count if source.size is None else file.tell()


def read_bytes(source: Source, on_read: ReadCallback | None = None) -> Iterator[bytes]:
    """Yield the decompressed contents in chunks."""
    for data, position in source.prefetched_chunks or read_positioned_chunks(source):
        if on_read:
            on_read(position)
        yield data


def read_head(source: Source) -> bytes:
    """Return the first decompressed chunk of a file that can be read again, or else b""."""
    if source.size is None or source.path == "-":
        return b""
    with closing(read_positioned_chunks(source)) as chunks:
        return next(chunks, (b"", 0))[0]


def read_span(source: Source, start: int, stop: int) -> Iterator[bytes]:
    """Yield the stored bytes in [start, stop), without decompressing or decoding them."""
    with _wrap_read_errors(source.name), open(source.path, "rb", buffering=0) as file:
        file.seek(start)
        while data := file.read(min(READ_BYTES, stop - file.tell())):
            yield data


def _make_nul_byte_error(source: Source) -> W2VError:
    return W2VError(
        f"{source.name}: has NUL bytes, so it is not plain text; extract it if it is a zip or "
        "tar archive, download it again if it is damaged, or give its --encoding"
    )


def read_text(source: Source, on_read: ReadCallback | None = None) -> Generator[bytes]:
    """Like `read_bytes`, but as UTF-8 with no byte-order mark. No chunk is empty."""
    if source.span is None:
        yield from decode_chunks(source, read_bytes(source, on_read))
        return
    byte_count = 0
    for data in read_span(source, *source.span):
        if 0 in data:
            raise _make_nul_byte_error(source)
        byte_count += len(data)
        if on_read:
            on_read(byte_count)
        yield data


def decode_chunks(source: Source, data: Iterator[bytes]) -> Iterator[bytes]:
    """Convert to UTF-8 according to a byte-order mark or `source.encoding`, and reject NULs."""
    head = next(data, b"")
    data = chain([head], data)
    if not source.encoding and not any(bom.startswith(head[: len(bom)]) for bom in _BOMS):
        for text in data:  # fast path: skips decoding and re-encoding
            if 0 in text:
                raise _make_nul_byte_error(source)
            yield text
        return
    fallback, errors = _PASSTHROUGH, "surrogateescape"
    if name := source.encoding:
        fallback, errors = webencodings.Encoding(name, codecs.lookup(name)), "strict"
    try:
        if fallback.codec_info.name == "utf-32":  # its BOM starts with UTF-16's
            chunks, encoding = codecs.iterdecode(data, "utf-32"), fallback
        else:
            chunks, encoding = webencodings.iter_decode(data, fallback, errors)
        for chunk in chunks:
            if "\0" in chunk:
                raise _make_nul_byte_error(source)
            yield chunk.encode("latin-1" if encoding is _PASSTHROUGH else "utf-8", errors)
    except UnicodeError as error:
        raise W2VError(
            f"{source.name}: cannot be decoded ({getattr(error, 'reason', error)} in "
            f"{getattr(error, 'encoding', source.encoding)}); check the file and --encoding"
        ) from error


def normalize_newlines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Replace CRLF and CR with LF."""
    follows_cr = False
    for chunk in chunks:
        text = chunk.removeprefix(b"\n") if follows_cr else chunk
        follows_cr = chunk.endswith(b"\r")
        if text:
            yield convert_cr_to_lf(text) if b"\r" in text else text


def end_last_line(chunks: Iterable[bytes]) -> Iterator[bytes]:
    last_byte = b"\n"
    for chunk in chunks:
        last_byte = chunk[-1:] or last_byte
        yield chunk
    if last_byte != b"\n":
        yield b"\n"


def iter_complete_lines(name: str, chunks: Iterable[bytes], max_line_bytes: int) -> Iterator[bytes]:
    """Yield blocks of LF-terminated lines. `max_line_bytes` is checked at each chunk boundary."""
    pending, line_number = b"", 1
    for chunk in end_last_line(normalize_newlines(chunks)):
        text = pending + chunk
        if end := text.rfind(b"\n") + 1:
            yield text[:end]
        pending, line_number = text[end:], line_number + count_lines(chunk)
        if len(pending) > max_line_bytes:
            raise W2VError(
                f"{name}:{line_number}: the line exceeds the limit of {max_line_bytes:,} bytes; "
                "check the file's format"
            )


def read_lines(source: Source) -> Iterator[bytes]:
    """Yield the lines, without LF, of a file that has a few words per line."""
    for block in iter_complete_lines(source.name, read_text(source), max_line_bytes=2**16):
        yield from block.splitlines()
