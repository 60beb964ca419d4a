"""Split delimited text into records and cells."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memchr, memcmp, memcpy

from w2vcli._native.records cimport Span, WordSet, has_word, make_word_set, trim_span


cdef inline const char *find_byte(const char *cursor, const char *end, char byte) noexcept nogil:
    cursor = <const char *>memchr(cursor, byte, end - cursor)
    return cursor if cursor else end


cdef inline const char *find_delimiter(const char *cursor, const char *end,
                                       Span delimiter) noexcept nogil:
    cursor = find_byte(cursor, end, delimiter.start[0])
    while delimiter.length > 1 and cursor < end and (
        end - cursor < delimiter.length or memcmp(cursor, delimiter.start, delimiter.length)
    ):
        cursor = find_byte(cursor + 1, end, delimiter.start[0])
    return cursor


cdef const char *unquote_cell(const char *cursor, const char *end, bint has_backslashes,
                              char **out) noexcept nogil:
    """Copy a cell from after its opening quote. Return the end of its closing quote, or NULL."""
    cdef const char *stop
    cdef const char *quote = cursor - 1
    while True:
        quote = quote if quote >= cursor else find_byte(cursor, end, b'"')
        if quote == end:
            return NULL
        stop = find_byte(cursor, quote, b"\\") if has_backslashes else quote
        memcpy(out[0], cursor, stop - cursor)
        out[0] += stop - cursor
        if stop[0] == b'"' and stop[1] != b'"':
            return stop + 1
        cursor = stop + (stop[1] == b'"' or stop[1] == b"\\")
        out[0][0] = cursor[0]
        out[0] += 1
        cursor += 1


@cython.final
cdef class Records:
    cdef char *data  # the cells without their quotes, concatenated
    cdef uint32_t *offsets  # [cell_count + 1] into data
    cdef uint32_t *first_cells  # [record_count + 1] into offsets
    cdef uint32_t *line_indices  # [record_count + 1]
    cdef Py_ssize_t record_count
    cdef readonly Py_ssize_t byte_count
    cdef readonly bint has_bad_quote

    def __cinit__(self, bytes text not None, bytes delimiter not None, str quoting not None,
                  Py_ssize_t lenient_count=0):
        cdef Py_ssize_t size = text.rfind(b"\n") + 1
        if not delimiter or size >= 2**32:
            raise ValueError(f"expected a delimiter and size < 2**32, got {delimiter!r} and {size}")
        self.offsets = <uint32_t *>PyMem_RawMalloc((3 * sizeof(uint32_t) + 1) * (size + 1))
        if not self.offsets:
            raise MemoryError
        self.first_cells, self.line_indices = self.offsets + size + 1, self.offsets + 2 * (size + 1)
        self.data = <char *>(self.line_indices + size + 1)
        self.offsets[0] = self.first_cells[0] = self.line_indices[0] = 0
        cdef Span source = Span(text, size), separator = Span(delimiter, len(delimiter))
        cdef bint has_quotes = quoting != "none", has_backslashes = quoting == "backslash"
        with nogil:
            self.split_records(source, separator, has_quotes, has_backslashes, lenient_count)

    def __dealloc__(self):
        PyMem_RawFree(self.offsets)

    cdef void split_records(self, Span text, Span delimiter, bint has_quotes, bint has_backslashes,
                            Py_ssize_t lenient_count) noexcept nogil:
        cdef const char *cursor = text.start
        cdef const char *end = text.start + text.length
        cdef const char *line_end
        cdef const char *start
        cdef const char *stop
        cdef char *out = self.data
        cdef uint32_t cell_count = 0, line_count = 0
        cdef bint is_space = delimiter.start[0] == b" "
        while cursor < end and not 0 < lenient_count <= self.record_count:
            line_end = find_byte(cursor, end, b"\n")
            while True:
                start, stop = cursor, NULL
                while start[0] == b" ":
                    start += 1
                if has_quotes and start[0] == b'"':
                    # After a space, a quote may be ordinary text, so it cannot span lines.
                    stop = end if start == cursor else line_end
                    stop = unquote_cell(start + 1, stop, has_backslashes, &out)
                    while stop and stop[0] == b" " and not is_space:
                        stop += 1
                    if stop and stop[0] != b"\n" and find_delimiter(
                        stop, stop + min(end - stop, delimiter.length), delimiter
                    ) != stop:
                        stop, self.has_bad_quote = NULL, start == cursor and not lenient_count
                    if not stop and start == cursor and not lenient_count:
                        return
                if not stop:
                    start = start if is_space else cursor
                    stop = find_delimiter(start, line_end, delimiter)
                    out = self.data + self.offsets[cell_count]
                    memcpy(out, start, stop - start)
                    out += stop - start
                while line_end < stop:
                    line_end, line_count = find_byte(line_end + 1, end, b"\n"), line_count + 1
                cell_count += 1
                self.offsets[cell_count] = out - self.data
                if stop == line_end:
                    break
                cursor = stop + delimiter.length
            cursor, line_count = line_end + 1, line_count + 1
            self.record_count += 1
            self.first_cells[self.record_count] = cell_count
            self.line_indices[self.record_count] = line_count
            self.byte_count = cursor - text.start

    cdef inline Span get_cells(self, Py_ssize_t record, uint32_t start,
                               uint32_t stop) noexcept nogil:
        """Return the joined text of a range of columns, as far as the record has them."""
        cdef uint32_t *offsets = self.offsets + self.first_cells[record]
        cdef uint32_t width = self.first_cells[record + 1] - self.first_cells[record]
        start = offsets[min(start, width)]
        return Span(self.data + start, offsets[min(stop, width)] - start)

    def __len__(self):
        return self.record_count

    def get_line(self, Py_ssize_t record):
        if not 0 <= record <= self.record_count:
            raise IndexError(record)
        return self.line_indices[record]

    def __getitem__(self, Py_ssize_t record):
        if not 0 <= record < self.record_count:
            raise IndexError(record)
        cdef uint32_t *offsets = self.offsets + self.first_cells[record]
        cdef Py_ssize_t i, width = self.first_cells[record + 1] - self.first_cells[record]
        return [self.data[offsets[i]:offsets[i + 1]] for i in range(width)]

    def find_irregular_records(self, uint32_t min_width, uint32_t max_width, uint32_t column,
                       bytes words not None):
        cdef WordSet word_set = make_word_set(words)
        cdef Py_ssize_t i
        cdef list indices = []
        with nogil:
            for i in range(self.record_count):
                if (self.first_cells[i + 1] - self.first_cells[i] < min_width
                        or trim_span(self.get_cells(i, max_width, <uint32_t>-1)).length
                        or has_word(&word_set, trim_span(self.get_cells(i, column, column + 1)))):
                    with gil:
                        indices.append(i)
        return indices

    def get_column(self, uint32_t column, const unsigned char[::1] is_kept, bint are_ids):
        if len(is_kept) != self.record_count:
            raise ValueError(f"expected {self.record_count} flags, got {len(is_kept)}")
        offsets = bytearray(sizeof(int64_t) * (self.record_count + 1))
        data = PyBytes_FromStringAndSize(NULL, self.byte_count)
        cdef int64_t *ends = <int64_t *>PyByteArray_AS_STRING(offsets)
        cdef char *out = data
        cdef Py_ssize_t i, row_count = 0
        cdef Span cell
        with nogil, cython.boundscheck(False), cython.wraparound(False):
            for i in range(self.record_count):
                if is_kept[i]:
                    cell = trim_span(self.get_cells(i, column, column + 1))
                    cell = strip_zero_fraction(cell) if are_ids else cell
                    memcpy(out + ends[row_count], cell.start, cell.length)
                    ends[row_count + 1] = ends[row_count] + cell.length
                    row_count += 1
        return offsets, data, row_count


cdef inline Span strip_zero_fraction(Span cell) noexcept nogil:
    cdef Py_ssize_t i, point = cell.length - 1
    while point > 0 and cell.start[point] == b"0":
        point -= 1
    if not 0 < point < cell.length - 1 or cell.start[point] != b".":
        return cell
    for i in range(cell.start[0] == b"-" and point > 1, point):
        if not 48 <= cell.start[i] <= 57:
            return cell
    return Span(cell.start, point)
