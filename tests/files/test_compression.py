"""A compressed file yields all of its text or an error, regardless of its name or read sizes."""

import gzip
import io
import random
import struct
import subprocess
from pathlib import Path

import pytest
from compressors import COMPRESSORS
from support import generate_zipf_lines, hide_modules, run_cli, write_source

from w2vcli.errors import W2VError
from w2vcli.files import compression
from w2vcli.files.inputs import read_text
from w2vcli.files.outputs import open_outputs

PARTS = [generate_zipf_lines(200, seed=seed).encode() for seed in range(10)]
TEXT = b"".join(PARTS)
parametrize_codecs = pytest.mark.parametrize("suffix", COMPRESSORS)


def read_data(data, name="corpus"):
    return b"".join(read_text(write_source(data, name)[0]))


def compress_parts(suffix):
    return [COMPRESSORS[suffix](part) for part in PARTS]


def make_skippable_frame(content, number=0):
    return struct.pack("<II", 0x184D2A50 + number, len(content)) + content


def make_pzstd_data():
    return b"".join(
        make_skippable_frame(struct.pack("<I", len(frame))) + frame
        for frame in compress_parts("zst")
    )


@parametrize_codecs
def test_bit_flip_yields_original_text_or_error(suffix):
    streams = compress_parts(suffix)
    clean = b"".join(streams)
    headers = [8 * start + bit for start in (0, len(streams[0])) for bit in range(8 * 12)]
    error_count = 0
    for bit in random.Random(0).sample(range(8 * len(clean)), 200) + headers:
        flipped = bytearray(clean)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            assert read_data(flipped) == TEXT, bit
        except W2VError as error:
            error_count += "damaged" in str(error)
    assert error_count > 250


@parametrize_codecs
def test_truncated_later_stream_is_rejected(suffix):
    first, second = COMPRESSORS[suffix](PARTS[0]), COMPRESSORS[suffix](b"a b c\n")
    for length in range(1, len(second)):
        with pytest.raises(W2VError, match="truncated or damaged"):
            read_data(first + second[:length])


@parametrize_codecs
def test_truncated_header_is_rejected(suffix):
    for length in range(12):
        with pytest.raises(W2VError, match="truncated or damaged"):
            read_data(compress_parts(suffix)[0][:length], f"corpus.{suffix}")


@parametrize_codecs
@pytest.mark.parametrize("junk", [b"\n", b"junk", b"more text\n" * 9, b"\0\0\0\0x"])
def test_garbage_between_or_after_streams_is_rejected(suffix, junk):
    first, second, *_ = compress_parts(suffix)
    for data in (first + junk + second, first + second + junk):
        with pytest.raises(W2VError, match="truncated or damaged"):
            read_data(data)


@parametrize_codecs
@pytest.mark.parametrize("nul_count", [1, 4, 200_000])
def test_empty_streams_and_trailing_nuls_are_ignored(suffix, nul_count):
    empty = COMPRESSORS[suffix](b"")
    assert read_data(empty + empty.join(compress_parts(suffix)) + bytes(nul_count)) == TEXT


@pytest.mark.parametrize("nul_count", [4, 12, 200_000])
def test_xz_padding_between_streams(nul_count):
    assert read_data(bytes(nul_count).join(compress_parts("xz"))) == TEXT


@pytest.mark.parametrize(("suffix", "nul_count"), [("xz", 3), ("bz2", 4), ("zst", 4)])
def test_invalid_padding_between_streams_is_rejected(suffix, nul_count):
    with pytest.raises(W2VError, match="stray bytes"):
        read_data(bytes(nul_count).join(compress_parts(suffix)))


def test_skippable_zstd_frames():
    assert (
        read_data(
            make_skippable_frame(b"", 15)
            + make_pzstd_data()
            + make_skippable_frame(bytes(200_000), 14)
        )
        == TEXT
    )
    piped = run_cli("vocab", "-", input=make_pzstd_data())
    assert piped.stdout == run_cli("vocab", "-", input=TEXT).stdout


@parametrize_codecs
def test_codec_is_detected_by_content(suffix):
    for other_suffix in COMPRESSORS:
        assert read_data(b"".join(compress_parts(suffix)), f"corpus.{other_suffix}") == TEXT
    assert read_data(TEXT, f"plain.{suffix}") == TEXT
    assert read_data(b"a b\n", f"short.{suffix}") == b"a b\n"


@pytest.mark.parametrize(
    "text", [b"BZh", b"BZh is a word\n", b"BZh91 and more\n", b"P*M x\n", b"("]
)
def test_text_with_partial_magic_number_is_plain(text):
    assert read_data(text) == text


class OneBytePipe(io.BytesIO):
    """A pipe that delivers one byte at a time."""

    def readinto(self, buffer):
        return super().readinto(memoryview(buffer)[:1])


@parametrize_codecs
@pytest.mark.parametrize("size", [1, 2**20])
def test_one_byte_reads(monkeypatch, suffix, size):
    monkeypatch.setattr(compression, "_COMPRESSED_READ_BYTES", size)
    pipe = io.BufferedReader(OneBytePipe(b"".join(compress_parts(suffix))))
    assert b"".join(compression.decompress_file("pipe", pipe, size)) == TEXT


@parametrize_codecs
def test_chunk_size_is_bounded_at_high_compression_ratio(suffix):
    file = io.BytesIO(COMPRESSORS[suffix](b"a" * 2**20))
    sizes = [len(chunk) for chunk in compression.decompress_file("corpus", file, 2**12)]
    assert (max(sizes), sum(sizes)) == (2**12, 2**20)


def test_gzip_without_isal():
    result = run_cli(
        "vocab", "-", input=b"".join(compress_parts("gz")), program=hide_modules("isal")
    )
    assert result.stdout == run_cli("vocab", "-", input=TEXT).stdout


def run_vocab_without_codecs(*paths):
    command = [*hide_modules("bz2", "lzma", "_zstd"), "vocab", *paths]
    return subprocess.run(command, capture_output=True, timeout=120)


def test_plain_text_and_gzip_need_no_other_codec():
    Path("plain").write_bytes(TEXT)
    Path("input").write_bytes(gzip.compress(TEXT))
    assert (
        run_vocab_without_codecs("plain", "input").stdout
        == run_cli("vocab", "plain", "plain").stdout
    )


@pytest.mark.parametrize(("suffix", "codec"), [("bz2", "bzip2"), ("xz", "xz"), ("zst", "zstd")])
def test_error_names_missing_codec(suffix, codec):
    Path("input").write_bytes(COMPRESSORS[suffix](TEXT))
    result = run_vocab_without_codecs("input")
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1
    assert line.startswith(f"w2v: input: is compressed with {codec}, which this Python was")


def test_zstd_output_has_checksum():
    with open_outputs(["out.zst"]) as outputs:
        outputs["out.zst"].write([b"some words\n"])
    assert Path("out.zst").read_bytes()[4] & 0b100  # the frame header's flag, by RFC 8878
