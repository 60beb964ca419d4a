"""A hash table over a list of words, which takes a fraction of a dict's time and memory."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc


cdef extern from *:
    void __builtin_prefetch(const void *address)

cdef enum:
    PREFETCH_DISTANCE = 16  # words: about the number of outstanding cache misses per core


cdef class RowTable:
    cdef readonly list words
    cdef readonly Py_ssize_t max_word_bytes
    cdef Py_ssize_t distinct_count
    cdef uint32_t *hashes  # by row, so that a probe rarely dereferences a word
    cdef uint32_t *slots  # row + 1, or 0 for a free slot
    cdef uint64_t mask

    def __cinit__(self, list words not None):
        cdef Py_ssize_t row, count = len(words)
        cdef uint32_t *slot
        cdef bytes word
        if count >> 31:
            raise OverflowError(f"expected fewer than 2**31 words, got {count:,}")
        self.words, self.mask = words, 1
        while self.mask < <uint64_t>(2 * count):
            self.mask = 2 * self.mask + 1
        self.hashes = <uint32_t *>malloc((count + 1) * sizeof(uint32_t))
        self.slots = <uint32_t *>calloc(self.mask + 1, sizeof(uint32_t))
        if not self.hashes or not self.slots:
            raise MemoryError
        for row in range(count):
            word = words[row]
            self.hashes[row] = <uint32_t>hash(word)
            self.max_word_bytes = max(self.max_word_bytes, len(word))
        for row in range(count):
            if row + PREFETCH_DISTANCE < count:
                __builtin_prefetch(&self.slots[self.hashes[row + PREFETCH_DISTANCE] & self.mask])
            slot = self.find_slot(words[row], self.hashes[row])
            if not slot[0]:
                slot[0] = <uint32_t>row + 1
                self.distinct_count += 1

    def __dealloc__(self):
        free(self.hashes)
        free(self.slots)

    @cython.final
    cdef inline uint32_t *find_slot(self, word, uint32_t word_hash) except NULL:
        """Return the word's slot, or the free slot where it would be inserted."""
        cdef uint64_t index = word_hash
        cdef uint32_t *slot
        while True:
            slot = &self.slots[index & self.mask]
            if not slot[0] or (self.hashes[slot[0] - 1] == word_hash
                               and self.words[slot[0] - 1] == word):
                return slot
            index += 1

    def __len__(self):
        return self.distinct_count

    def __contains__(self, word):
        return self.find_slot(word, <uint32_t>hash(word))[0] != 0

    def __getitem__(self, word):
        cdef uint32_t entry = self.find_slot(word, <uint32_t>hash(word))[0]
        if not entry:
            raise KeyError(word)
        return entry - 1

    def get(self, word, default=None):
        cdef uint32_t entry = self.find_slot(word, <uint32_t>hash(word))[0]
        return entry - 1 if entry else default

    def find_all(self, list words not None):
        cdef Py_ssize_t i, start, stop, row, count = len(words)
        result = PyBytes_FromStringAndSize(NULL, count * sizeof(int64_t))
        cdef int64_t *rows = <int64_t *><char *>result
        for i in range(count):
            rows[i] = <uint32_t>hash(words[i])
        # A probe is a chain of dependent cache misses, so prefetch each step for a batch.
        for start in range(0, count, PREFETCH_DISTANCE):
            stop = min(start + PREFETCH_DISTANCE, count)
            for i in range(start, stop):
                __builtin_prefetch(&self.slots[rows[i] & self.mask])
            for i in range(start, stop):
                row = <Py_ssize_t>self.slots[rows[i] & self.mask] - 1
                if 0 <= row < len(self.words):
                    __builtin_prefetch(&self.hashes[row])
                    __builtin_prefetch(PyList_GET_ITEM(self.words, row))
            for i in range(start, stop):
                rows[i] = <int64_t>self.find_slot(words[i], <uint32_t>rows[i])[0] - 1
        return memoryview(result).cast("q")

    def __iter__(self):
        return iter(self.words if len(self) == len(self.words) else dict.fromkeys(self.words))

    def __reduce__(self):
        return type(self), (self.words,)
