"""Sort and merge the events of a log.

A packed event is a `Header`, its sort key and its item. The sort key is the key, a NUL and the time
in big-endian order, so that comparing bytes compares keys and then times."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from w2vcli._native.records cimport Column, Span, get_cell, trim_span, view_column


cdef extern from "core/platform.h":  # rejects big-endian CPUs
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t number) nogil
    void __builtin_prefetch(const void *address) nogil

cdef enum:
    TIME_BYTES = 8
    KEY_CAPACITY = 1000  # bounds the sort's recursion depth
    PADDING = 8  # after the last event, so that eight bytes can be read from anywhere
    MAX_INSERTION_SORT = 48
    PREFETCH_DISTANCE = 16

MAX_KEY_BYTES = KEY_CAPACITY


cdef packed struct Header:
    unsigned short sort_bytes
    uint32_t item_bytes


cdef struct Entry:
    uint64_t digits  # eight bytes of the sort key
    const char *event


cdef inline size_t get_sort_bytes(const char *event) noexcept nogil:
    return (<const Header *>event).sort_bytes


cdef inline size_t get_event_bytes(const char *event) noexcept nogil:
    return sizeof(Header) + get_sort_bytes(event) + (<const Header *>event).item_bytes


cdef inline uint64_t read_digits(const char *event, size_t depth) noexcept nogil:
    cdef size_t remaining = get_sort_bytes(event) - depth
    cdef uint64_t digits = 0
    memcpy(&digits, event + sizeof(Header) + depth, 8)
    digits = swap_bytes(digits)
    return digits if remaining >= 8 else digits >> (64 - 8 * remaining) << (64 - 8 * remaining)


@cython.boundscheck(False)
@cython.wraparound(False)
def pack_events(keys, items, const int64_t[::1] times not None, int64_t since, int64_t until):
    cdef Column key_column = view_column(keys), item_column = view_column(items)
    cdef Py_ssize_t row_count = len(times), row, i, incomplete_count = 0, overlong_row = -1
    if not row_count == key_column.row_count == item_column.row_count:
        raise ValueError(f"expected {row_count} keys and items, "
                         f"got {key_column.row_count} and {item_column.row_count}")
    events = PyBytes_FromStringAndSize(
        NULL, key_column.size + item_column.size + row_count * (sizeof(Header) + 1 + TIME_BYTES)
    )
    cdef char *start = events
    cdef char *out = start
    cdef Span key, item
    cdef uint64_t time
    with nogil:
        for row in range(row_count):
            key = trim_span(get_cell(&key_column, row))
            item = trim_span(get_cell(&item_column, row))
            if not key.length or not item.length or times[row] == <int64_t>(1ULL << 63):
                incomplete_count += key.length + item.length > 0  # blank rows are not counted
            elif key.length > KEY_CAPACITY:
                overlong_row = row
                break
            elif since <= times[row] < until:
                (<Header *>out)[0] = Header(key.length + 1 + TIME_BYTES, item.length)
                out += sizeof(Header)
                for i in range(key.length):
                    out[i] = key.start[i] if key.start[i] else 32
                out[key.length] = 0
                out += key.length + 1
                time = swap_bytes(<uint64_t>times[row] ^ 1ULL << 63)
                memcpy(out, &time, TIME_BYTES)
                memcpy(out + TIME_BYTES, item.start, item.length)
                out += TIME_BYTES + item.length
    return events[:out - start], incomplete_count, None if overlong_row < 0 else overlong_row


cdef void sort_digits(Entry *entries, Entry *scratch, size_t count) noexcept nogil:
    """A stable radix sort, from the highest bits in which the entries differ."""
    cdef size_t i, target, start
    cdef Entry entry
    if count <= MAX_INSERTION_SORT:
        for i in range(1, count):
            entry, target = entries[i], i
            while target and entries[target - 1].digits > entry.digits:
                entries[target] = entries[target - 1]
                target -= 1
            entries[target] = entry
        return
    cdef uint64_t differing = 0
    for i in range(count):
        differing |= entries[i].digits ^ entries[0].digits
    if not differing:
        return
    cdef int shift = 0
    while differing >> shift > 255:
        shift += 1
    cdef uint32_t ends[256]
    memset(ends, 0, sizeof(ends))
    for i in range(count):
        ends[entries[i].digits >> shift & 255] += 1
    start = 0
    for i in range(256):
        ends[i], start = start, start + ends[i]
    for i in range(count):
        target = entries[i].digits >> shift & 255
        scratch[ends[target]] = entries[i]
        ends[target] += 1
    memcpy(entries, scratch, count * sizeof(Entry))
    start = 0
    for i in range(256):
        if ends[i] - start > 1:
            sort_digits(entries + start, scratch, ends[i] - start)
        start = ends[i]


cdef void sort_entries(Entry *entries, Entry *scratch, size_t count, size_t depth) noexcept nogil:
    """Sort entries whose sort keys share their first `depth` bytes and are longer than that."""
    cdef size_t i, start = 0
    for i in range(count):
        entries[i].digits = read_digits(entries[i].event, depth)
    sort_digits(entries, scratch, count)
    for i in range(1, count + 1):
        if i + PREFETCH_DISTANCE < count:
            __builtin_prefetch(entries[i + PREFETCH_DISTANCE].event)
        if i == count or entries[i].digits != entries[start].digits:
            if i - start > 1 and get_sort_bytes(entries[start].event) > depth + 8:
                sort_entries(entries + start, scratch, i - start, depth + 8)
            start = i


def sort_events(list packed not None):
    events = b"".join([*packed, bytes(PADDING)])
    packed.clear()
    cdef const char *start = events
    cdef size_t size = len(events) - PADDING, count = 0, offset = 0, i, length
    result = PyBytes_FromStringAndSize(NULL, size)
    cdef char *out = result
    cdef Entry *entries
    with nogil:
        while offset < size:
            offset += get_event_bytes(start + offset)
            count += 1
        entries = <Entry *>PyMem_RawMalloc(2 * count * sizeof(Entry))
    if not entries:
        raise MemoryError
    with nogil:
        for i in range(count):
            entries[i].event = start
            start += get_event_bytes(start)
        sort_entries(entries, entries + count, count, 0)
        for i in range(count):
            if i + PREFETCH_DISTANCE < count:
                __builtin_prefetch(entries[i + PREFETCH_DISTANCE].event)
            length = get_event_bytes(entries[i].event)
            memcpy(out, entries[i].event, length)
            out += length
        PyMem_RawFree(entries)
    return result


cdef struct Cursor:
    uint64_t digits
    const char *event
    const char *end
    size_t run


cdef inline bint is_less(const Cursor *left, const Cursor *right) noexcept nogil:
    if left.digits != right.digits:
        return left.digits < right.digits
    cdef size_t depth = 8
    cdef uint64_t left_digits, right_digits
    while depth < get_sort_bytes(left.event):  # no sort key is a prefix of another
        left_digits, right_digits = read_digits(left.event, depth), read_digits(right.event, depth)
        if left_digits != right_digits:
            return left_digits < right_digits
        depth += 8
    return left.run < right.run


cdef inline bint is_separator(char byte) noexcept nogil:
    return byte == 32 or byte == 10


cdef size_t count_words(const char *item, size_t size) noexcept nogil:
    """`item` is trimmed, but an empty list element leaves consecutive spaces inside it."""
    cdef size_t i, word_count = 1
    for i in range(1, size):
        word_count += item[i - 1] == 32 and item[i] != 32
    return word_count


@cython.final
cdef class SessionLines:
    cdef list runs, buffers
    cdef Cursor *heap
    cdef size_t count, key_bytes
    cdef char key[KEY_CAPACITY + 1]
    cdef uint64_t gap, time
    cdef readonly size_t event_count, line_count
    cdef size_t drop_last, word_count  # of the current line, counted until it exceeds drop_last
    cdef bytes pending  # the current line's last drop_last words, each after its separator
    cdef bint saves_keys, has_output

    def __cinit__(self, list runs not None, uint64_t gap, size_t drop_last, bint saves_keys):
        self.runs, self.buffers, self.gap = runs, [None] * len(runs), gap
        self.drop_last, self.saves_keys, self.pending = drop_last, saves_keys, b""
        self.heap = <Cursor *>PyMem_RawMalloc(len(runs) * sizeof(Cursor))
        if not self.heap:
            raise MemoryError
        cdef size_t run
        for run in range(<size_t>len(runs)):
            self.heap[self.count] = Cursor(0, &self.key[0], &self.key[0], run)  # empty, not null
            self.count += self.load_event(&self.heap[self.count])
        for run in reversed(range(self.count)):
            self.sift_down(run)

    def __dealloc__(self):
        PyMem_RawFree(self.heap)

    cdef int load_event(self, Cursor *cursor) except -1:
        """Buffer a complete event at `cursor`. Return 0 if its run is exhausted."""
        cdef size_t remaining = cursor.end - cursor.event
        while remaining < sizeof(Header) or remaining < get_event_bytes(cursor.event):
            chunk = next(self.runs[cursor.run], None)
            if chunk is None:
                return 0
            buffer = b"".join([cursor.event[:remaining], chunk, bytes(PADDING)])
            self.buffers[cursor.run] = buffer
            remaining += len(chunk)
            cursor.event = buffer
            cursor.end = cursor.event + remaining
        cursor.digits = read_digits(cursor.event, 0)
        return 1

    cdef inline void sift_down(self, size_t index) noexcept:
        cdef Cursor moved = self.heap[index]
        cdef size_t child = 2 * index + 1
        while child < self.count:
            if child + 1 < self.count:
                child += is_less(&self.heap[child + 1], &self.heap[child])
            if not is_less(&self.heap[child], &moved):
                break
            self.heap[index] = self.heap[child]
            index, child = child, 2 * child + 1
        self.heap[index] = moved

    cdef size_t drop_words(self, const char *text, size_t size) noexcept:
        """Return the size of `text` without the current line's last drop_last words."""
        cdef size_t _
        for _ in range(min(self.word_count, self.drop_last)):
            while not is_separator(text[size - 1]):
                size -= 1
            while size and is_separator(text[size - 1]):
                size -= 1
        return size

    def read(self, size_t size):
        if not self.count:
            return None
        size += 2 * len(self.pending)  # amortizes rescanning it if drop_last is large
        text, keys = bytearray(size), bytearray((size + KEY_CAPACITY) * self.saves_keys)
        text[:len(self.pending)] = self.pending
        cdef char *out = PyByteArray_AS_STRING(text)
        cdef char *keys_out = PyByteArray_AS_STRING(keys)
        cdef Cursor *top = self.heap
        cdef const char *key
        cdef size_t used = len(self.pending), keys_used = 0, key_bytes, item_bytes
        cdef uint64_t time = 0
        cdef bint is_same_key, continues, counts_words = self.drop_last or self.saves_keys
        while self.count and used < size and keys_used < size:
            key, key_bytes = top.event + sizeof(Header), get_sort_bytes(top.event) - TIME_BYTES
            item_bytes = (<const Header *>top.event).item_bytes
            if used + item_bytes + 2 > size:
                PyByteArray_Resize(text, used + item_bytes + 2)
                out = PyByteArray_AS_STRING(text)
            memcpy(&time, key + key_bytes, TIME_BYTES)
            time = swap_bytes(time)
            is_same_key = key_bytes == self.key_bytes and memcmp(key, self.key, key_bytes) == 0
            if not is_same_key:
                memcpy(self.key, key, key_bytes)
                self.key_bytes = key_bytes
            continues = is_same_key and time - self.time <= self.gap
            if counts_words:
                if not continues:
                    used, self.word_count = self.drop_words(out, used), 0
                if self.word_count <= self.drop_last:
                    self.word_count += count_words(key + key_bytes + TIME_BYTES, item_bytes)
                    if self.word_count > self.drop_last:
                        self.line_count += 1
                        if self.saves_keys:
                            memcpy(keys_out + keys_used, key, key_bytes)
                            keys_used += key_bytes
            else:
                self.line_count += not continues
            out[used] = 32 if continues else 10
            memcpy(out + used + 1, key + key_bytes + TIME_BYTES, item_bytes)
            used += 1 + item_bytes
            self.time = time
            self.event_count += 1
            top.event += get_event_bytes(top.event)
            if not self.load_event(top):
                self.count -= 1
                top[0] = self.heap[self.count]
            self.sift_down(0)
        cdef size_t end = self.drop_words(out, used)
        cdef size_t start = end > 0 and not self.has_output  # skips the first line's separator
        self.has_output |= end > 0
        self.pending = out[end:used]
        if self.has_output and not self.count:
            out[end] = 10
            end += 1
        return out[start:end], keys_out[:keys_used]
