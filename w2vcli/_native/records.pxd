# The cells of a column, for the extensions that read them.

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcmp, memset, strlen


cdef inline bint is_space(unsigned char byte) noexcept nogil:
    """NUL counts as whitespace, since words must not contain it."""
    return byte <= 32 and (byte == 32 or byte == 0 or 9 <= byte <= 13)


cdef struct Span:
    const char *start
    Py_ssize_t length


cdef inline Span trim_span(Span text) noexcept nogil:
    while text.length and is_space(text.start[text.length - 1]):
        text.length -= 1
    while text.length and is_space(text.start[0]):
        text.start += 1
        text.length -= 1
    return text


cdef struct WordSet:
    const char *words  # each ends in NUL, and an empty one ends the list
    uint64_t lengths[256]  # by first byte: a bit for each word's length modulo 64


cdef inline WordSet make_word_set(const char *words) noexcept:
    cdef WordSet result
    result.words = words
    memset(result.lengths, 0, sizeof(result.lengths))
    while words[0]:
        result.lengths[<unsigned char>words[0]] |= 1ULL << (strlen(words) & 63)
        words += strlen(words) + 1
    return result


cdef inline bint has_word(const WordSet *word_set, Span text) noexcept nogil:
    cdef const char *word = word_set.words
    if text.length and word_set.lengths[<unsigned char>text.start[0]] >> (text.length & 63) & 1:
        while word[0]:
            if strlen(word) == <size_t>text.length and not memcmp(word, text.start, text.length):
                return True
            word += strlen(word) + 1
    return False


cdef struct Column:
    const unsigned char *validity
    const void *offsets
    bint is_large
    const char *data
    Py_ssize_t start_row, row_count, size


cdef inline int64_t get_offset(const Column *column, Py_ssize_t index) noexcept nogil:
    if column.is_large:
        return (<const int64_t *>column.offsets)[index]
    return (<const int32_t *>column.offsets)[index]


cdef inline Span get_cell(const Column *column, Py_ssize_t row) noexcept nogil:
    """A null cell is empty."""
    row += column.start_row
    if column.validity and not column.validity[row >> 3] >> (row & 7) & 1:
        return Span(column.data, 0)
    cdef int64_t start = get_offset(column, row)
    return Span(column.data + start, get_offset(column, row + 1) - start)


cdef inline Column view_column(array) except *:
    """Return a view of a PyArrow string array, which must outlive the view."""
    kind = str(array.type)
    if kind.removeprefix("large_") not in ("binary", "string"):
        raise TypeError(f"expected a string or binary array, got {kind}")
    cdef Column column = Column(NULL, NULL, "large" in kind, NULL, array.offset, len(array), 0)
    validity, offsets, data = array.buffers()
    if column.row_count:
        column.validity = <const unsigned char *><size_t>(validity.address if validity else 0)
        column.offsets = <const void *><size_t>offsets.address
        column.data = <const char *><size_t>(data.address if data is not None else 0)
        column.size = get_offset(&column, column.start_row + column.row_count)
        column.size -= get_offset(&column, column.start_row)
    return column
