"""Records, such as lists of tokens and cells of tables, as lines of text."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int64_t
from libc.string cimport memchr, memcpy


cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object text)


def append_line(bytearray text not None, list tokens not None):
    cdef Py_ssize_t used = len(text), capacity = used, length, i, index
    cdef const char *word
    cdef char *out = NULL
    cdef bint has_space = False
    for index in range(len(tokens)):
        token = tokens[index]
        if not isinstance(token, str):
            return index
        if PyUnicode_IS_COMPACT_ASCII(token):
            word, length = <const char *>PyUnicode_DATA(token), PyUnicode_GET_LENGTH(token)
        else:
            try:
                encoded = str.encode(token, "utf-8", "surrogateescape")
            except UnicodeEncodeError:
                return index
            word, length = encoded, len(encoded)
        if used + length >= capacity:
            capacity = used + length + 16 * (len(tokens) - index)
            PyByteArray_Resize(text, capacity)
            out = PyByteArray_AS_STRING(text)
        for i in range(length):
            out[used + i] = word[i]
            has_space |= is_space(word[i])
        if has_space:
            return index
        out[used + length] = b" "
        used += length + 1
    used += not tokens
    PyByteArray_Resize(text, used)
    PyByteArray_AS_STRING(text)[used - 1] = b"\n"
    return None


cdef void replace_line_breaks(char *text, Py_ssize_t length) noexcept nogil:
    """Called once for many cells, so that the loop is vectorized."""
    cdef Py_ssize_t i
    for i in range(length):
        text[i] = 32 if (text[i] == 10) | (text[i] == 13) | (text[i] == 0) else text[i]


def convert_cells_to_lines(array):
    cdef Column column = view_column(array)
    lines = PyBytes_FromStringAndSize(NULL, column.size + column.row_count)
    cdef char *start = lines
    cdef char *out = start
    cdef Span text
    cdef Py_ssize_t row
    with nogil:
        for row in range(column.row_count):
            text = get_cell(&column, row)
            memcpy(out, text.start, text.length)
            out += text.length + 1
            out[-1] = 32
        replace_line_breaks(start, out - start)
        out = start
        for row in range(column.row_count):
            out += get_cell(&column, row).length + 1
            out[-1] = 10
    return lines[:out - start]


def convert_cr_to_lf(bytes text not None):
    result = PyBytes_FromStringAndSize(NULL, len(text))
    cdef const char *cursor = text
    cdef const char *end = cursor + len(text)
    cdef const char *match
    cdef char *start = result
    cdef char *out = start
    while True:
        match = <const char *>memchr(cursor, 13, end - cursor)
        if not match:
            break
        memcpy(out, cursor, match - cursor)
        out += match - cursor + 1
        out[-1] = 10
        cursor = match + 1 + (match + 1 < end and match[1] == 10)
    memcpy(out, cursor, end - cursor)
    return result[:(out - start) + (end - cursor)]


def convert_cells_to_words(array):
    cdef Column column = view_column(array)
    offsets = bytearray(sizeof(int64_t) * (column.row_count + 1))
    words = PyBytes_FromStringAndSize(NULL, column.size)
    cdef int64_t *ends = <int64_t *>PyByteArray_AS_STRING(offsets) + 1
    cdef char *out = words
    cdef Span text
    cdef Py_ssize_t row, i, used = 0, first_joined = -1
    with nogil:
        for row in range(column.row_count):
            text = trim_span(get_cell(&column, row))
            for i in range(text.length):
                if not is_space(text.start[i]):
                    out[used] = text.start[i]
                    used += 1
                elif not is_space(text.start[i - 1]):
                    out[used] = b"_"
                    used += 1
                    first_joined = row if first_joined < 0 else first_joined
            ends[row] = used
    return offsets, words, None if first_joined < 0 else first_joined


def count_lines(bytes text not None):
    cdef const char *data = text
    cdef Py_ssize_t length = len(text), start, i, line_count = 0
    cdef unsigned char block_count
    for start in range(0, length, 240):  # an 8-bit accumulator vectorizes well
        block_count = 0
        for i in range(start, min(start + 240, length)):
            block_count += data[i] == 10
        line_count += block_count
    return line_count


def mask_words(array, bytes words not None):
    cdef Column column = view_column(array)
    cdef WordSet word_set = make_word_set(words)
    validity = bytearray((column.start_row + column.row_count) // 8 + 1)
    cdef char *bits = validity
    cdef Py_ssize_t row
    cdef Span text
    with nogil:
        for row in range(column.row_count):
            text = trim_span(get_cell(&column, row))
            if text.length and not has_word(&word_set, text):
                bits[(column.start_row + row) >> 3] |= 1 << ((column.start_row + row) & 7)
    return validity
