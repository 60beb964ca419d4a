"""Detect gzip, bzip2, xz and zstd by content, and decompress all streams or raise W2VError.

`bz2.open` and `lzma.open` treat a corrupt later stream as EOF, so they are not used for reading.
The codecs are imported lazily, because Python can be built without them."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol, cast
lazy import bz2
lazy import gzip
lazy import lzma
lazy from compression import zstd

lazy from isal import igzip
lazy from xopen import xopen

from w2vcli.errors import W2VError

_SIGNATURE_BYTES = 10
_COMPRESSED_READ_BYTES = 2**16  # small, because `unused_data` is copied after each stream


class _Decompressor(Protocol):
    """The interface of the standard library's single-stream decompressors."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _PrefixedReader(io.RawIOBase):
    """Reads `head` and then the rest of `file`, since a pipe cannot seek back."""

    def __init__(self, head: bytes, file: BinaryIO) -> None:
        self._head, self._file = io.BytesIO(head), file

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._file.read(size)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self._head.readinto(buffer) or self._file.readinto(buffer)  # type: ignore[attr-defined]


def _decompress_streams(
    file: _PrefixedReader, chunk_bytes: int, factory: Callable[[], _Decompressor], align: int = 0
) -> Iterator[bytes]:
    """NUL padding may follow the last stream or, in multiples of `align` bytes, any stream."""
    read = partial(file.read, _COMPRESSED_READ_BYTES)
    compressed = read()
    while compressed:
        stream = factory()
        while not stream.eof:
            if stream.needs_input and not (compressed := compressed or read()):
                raise EOFError("it ends in the middle of a stream")
            if data := stream.decompress(compressed, chunk_bytes):
                yield data
            compressed = b""
        rest, padding_bytes = stream.unused_data or read(), 0
        while rest and not (compressed := rest.lstrip(b"\0")):
            rest, padding_bytes = read(), padding_bytes + len(rest)
        padding_bytes += len(rest) - len(compressed)
        if compressed and (padding_bytes % align if align else padding_bytes):
            raise ValueError("there are stray bytes after a stream")


def _read_gzip(file: _PrefixedReader, chunk_bytes: int) -> Iterator[bytes]:
    try:
        open_gzip = igzip.open
    except ImportError:  # ISA-L is much faster, but is not built for every architecture
        open_gzip = gzip.open
    with open_gzip(file) as stream:  # type: ignore[no-untyped-call]
        yield from iter(partial(stream.read, chunk_bytes), b"")


def _read_bzip2(file: _PrefixedReader, chunk_bytes: int) -> Iterator[bytes]:
    return _decompress_streams(file, chunk_bytes, bz2.BZ2Decompressor)


def _read_xz(file: _PrefixedReader, chunk_bytes: int) -> Iterator[bytes]:
    factory = partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)
    return _decompress_streams(file, chunk_bytes, factory, align=4)


def _read_zstd(file: _PrefixedReader, chunk_bytes: int) -> Iterator[bytes]:
    window = zstd.DecompressionParameter.window_log_max  # raised for `zstd --long`
    options: dict[int, int] = {window: window.bounds()[1]}
    return _decompress_streams(file, chunk_bytes, partial(zstd.ZstdDecompressor, options=options))


class _Codec(NamedTuple):
    name: str
    suffix: str
    magic: bytes
    signature: bytes  # a regex that does not match the start of plain text
    read_chunks: Callable[[_PrefixedReader, int], Iterator[bytes]]

    def is_truncated(self, path: str, head: bytes) -> bool:
        """Use the suffix if `head` is too short for the signature, as after a failed download."""
        matches_magic = self.magic.startswith(head[: len(self.magic)])
        return len(head) < _SIGNATURE_BYTES and matches_magic and path.endswith(self.suffix)


_CODECS = (
    _Codec("gzip", ".gz", b"\x1f\x8b", rb"\x1f\x8b", _read_gzip),
    # The magic number is three letters, so also require a block or end-of-stream marker.
    _Codec("bzip2", ".bz2", b"BZh", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", _read_bzip2),
    _Codec("xz", ".xz", b"\xfd7zXZ\0", rb"\xfd7zXZ\0", _read_xz),
    # pzstd begins with a skippable frame.
    _Codec("zstd", ".zst", b"(\xb5/\xfd", rb"\(\xb5/\xfd|[\x50-\x5f]\*M\x18", _read_zstd),
)


def open_compressor(stream: BinaryIO, suffix: str) -> BinaryIO:
    """Return a stream that writes compressed data to `stream`, always with a checksum."""
    if suffix == "zst":  # xopen would omit the checksum
        options: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
        return cast(BinaryIO, zstd.open(stream, "wb", options=options))
    return xopen(stream, "wb", threads=0, format=suffix)


def _make_corruption_error(name: str, cause: object) -> W2VError:
    return W2VError(
        f"{name}: the compressed file is truncated or damaged ({cause}); recreate or download it"
    )


def decompress_file(
    name: str, file: BinaryIO, chunk_bytes: int, plain_chunks: Iterator[bytes] | None = None
) -> Iterator[bytes]:
    """Yield the decompressed contents of a buffered `file` in chunks of up to `chunk_bytes`.
    If it is not compressed, `plain_chunks` may supply the chunks after the first."""
    head = file.read(max(chunk_bytes, _SIGNATURE_BYTES))
    codec = next((codec for codec in _CODECS if re.match(codec.signature, head)), None)
    if codec is None:
        if any(codec.is_truncated(name, head) for codec in _CODECS):
            raise _make_corruption_error(name, "incomplete header" if head else "it is empty")
        if head:
            yield head
            yield from plain_chunks or iter(partial(file.read, chunk_bytes), b"")
        return
    try:
        yield from codec.read_chunks(_PrefixedReader(head, file), chunk_bytes)
    except ImportError as error:
        raise W2VError(
            f"{name}: is compressed with {codec.name}, which this Python was built without; "
            f"pipe it through `{codec.name} -dc`, or use another Python"
        ) from error
    except Exception as error:  # each codec has its own exception classes
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise _make_corruption_error(name, error) from error
