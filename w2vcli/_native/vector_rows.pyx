"""Rows of vector files, read and written."""

from cpython.bytes cimport PyBytes_FromStringAndSize


cdef extern from "formats/vector_rows.h" nogil:
    enum:
        W2V_TEXT_FLOAT_BYTES
        W2V_MAX_DECIMALS
        W2V_BINARY
        W2V_SHORTEST
    ctypedef struct w2v_row_format:
        int decimals
        char separator
        bint ends_with_separator
    ctypedef struct w2v_read_result:
        size_t row_count, line_count, bytes_read, word_bytes
        int error
    size_t w2v_format_vectors(const char *words, const float *matrix, size_t row_count,
                              size_t stride, size_t dim, w2v_row_format format, char *out)
    w2v_read_result w2v_read_binary_rows(const char *data, size_t length, size_t dim,
                                         size_t max_rows, bint has_newlines, char *words,
                                         float *matrix)
    w2v_read_result w2v_read_text_rows(const char *data, size_t length, size_t dim, size_t max_rows,
                                       char *words, float *matrix)

BINARY, SHORTEST, MAX_DECIMALS = W2V_BINARY, W2V_SHORTEST, W2V_MAX_DECIMALS


def format_rows(words, const float[:, :] matrix not None, int decimals, bytes separator,
                bint ends_with_separator):
    cdef size_t row_count = matrix.shape[0], dim = matrix.shape[1], length
    cdef bytes joined = b"" if words is None else b"\n".join([*words, b""])
    if words is not None and joined.count(b"\n") != matrix.shape[0]:
        raise ValueError(f"expected {row_count} words without newlines, one per row")
    if dim > 1 and matrix.strides[1] != sizeof(float) or not BINARY <= decimals <= MAX_DECIMALS:
        raise ValueError(f"expected contiguous rows and valid decimals, got decimals={decimals}")
    cdef w2v_row_format format = w2v_row_format(decimals, separator[0], ends_with_separator)
    cdef size_t value_bytes = sizeof(float) if decimals == BINARY else <size_t>W2V_TEXT_FLOAT_BYTES
    buffer = PyBytes_FromStringAndSize(NULL, len(joined) + row_count * (dim * value_bytes + 1))
    cdef char *out = buffer
    cdef const char *word_data = NULL
    if words is not None:
        word_data = joined
    cdef size_t stride = matrix.strides[0] // sizeof(float)
    with nogil:
        length = w2v_format_vectors(word_data, &matrix[0, 0], row_count, stride, dim, format, out)
    return out[:length]


def read_rows(bytes data not None, float[:, ::1] matrix not None, bint binary,
              bint has_newlines=False):
    cdef size_t length = len(data), max_rows = matrix.shape[0], dim = matrix.shape[1]
    if not binary:
        if not data.endswith(b"\n"):
            raise ValueError(f"expected data to end in LF, got {data[-1:]!r}")
        data += bytes(16)
    buffer = PyBytes_FromStringAndSize(NULL, length)
    cdef char *words = buffer
    cdef const char *start = data
    cdef float *values = &matrix[0, 0]
    cdef w2v_read_result result
    with nogil:
        if binary:
            result = w2v_read_binary_rows(start, length, dim, max_rows, has_newlines, words, values)
        else:
            result = w2v_read_text_rows(start, length, dim, max_rows, words, values)
    word_list = words[:result.word_bytes].split(b"\n")[:-1]
    return word_list, result.line_count, result.bytes_read, result.error
