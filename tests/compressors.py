"""A compressor for each codec."""

import bz2
import gzip
import lzma
from compression import zstd


def compress_zstd(data):
    """With a checksum, as the zstd command writes it."""
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": compress_zstd}
