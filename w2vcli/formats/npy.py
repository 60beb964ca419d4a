"""NumPy's .npy format, for a row-major matrix of floats."""

import io
from typing import NamedTuple

import numpy as np

from w2vcli.data.vector_set import Matrix
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.files.mapping import map_source

MAGIC = np.lib.format.MAGIC_PREFIX


class Header(NamedTuple):
    row_count: int
    dim: int
    dtype: np.dtype[np.floating]
    offset: int  # of the first row


def format_header(row_count: int, dim: int) -> bytes:
    """The header's length is independent of `row_count`, so it can be overwritten in place."""
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (row_count, dim)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def parse_header(source_name: str, head: bytes) -> Header:
    file, npy = io.BytesIO(head), np.lib.format
    try:
        is_version_1 = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_column_major, dtype = read_header(file)
    except Exception as error:  # NumPy propagates its tokenizer's and parser's errors
        raise W2VError(f"{source_name}: its NumPy header is corrupt; save it again") from error
    if len(shape) != 2 or shape[0] < 1 or is_column_major or dtype.kind != "f":
        raise W2VError(
            f"{source_name}: expected a non-empty row-major float matrix, found shape {shape}, "
            f"dtype {dtype}, fortran_order={is_column_major}; "
            "save numpy.ascontiguousarray(matrix, 'float32')"
        )
    return Header(shape[0], shape[1], dtype, file.tell())


def map_matrix(source: Source, head: bytes, header: Header) -> Matrix | None:
    """Memory-map the matrix of the file that starts with `head`, or return None if unsupported."""
    if header.dtype != np.float32 or header.offset % 4:
        return None
    memory = map_source(source, head, writable=True)
    if memory is None or len(memory) != header.offset + 4 * header.row_count * header.dim:
        return None
    matrix = np.frombuffer(memory, np.float32, offset=header.offset)
    return matrix.reshape(header.row_count, header.dim)
