"""The filters that write text: subsample, phrases, tokenize and pairs."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free
from cpython.unicode cimport PyUnicode_AsUCS4Copy
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from .status cimport check_status, w2v_status
from .words cimport WordTable, w2v_words


cdef extern from "text/tokenize.h" nogil:
    size_t w2v_find_unclassified(const uint32_t *text, size_t start, size_t count,
                                 const uint8_t *kinds)
    size_t w2v_split_prose(const uint32_t *text, size_t count, size_t start, size_t stop,
                           const uint8_t *kinds, bint keep_symbols, uint8_t *out)

cdef extern from "text/urls.h" nogil:
    size_t w2v_strip_urls(const uint8_t *text, size_t length, uint8_t *out)

cdef extern from "text/unspaced.h" nogil:
    size_t w2v_count_unsegmented_bytes(const uint8_t *text, size_t count, const uint8_t *weights,
                                       size_t weight_count, size_t max_word_weight)

cdef extern from "text/rewrite.h" nogil:
    ctypedef struct w2v_phrases:
        const uint32_t *starts
        const uint32_t *seconds
        uint32_t row_count
    void w2v_mark_phrases(w2v_phrases phrases, const uint32_t *rows, size_t count,
                          uint32_t previous, uint32_t *marked)
    size_t w2v_subsample_rows(const uint32_t *rows, size_t count, const uint16_t *keep_thresholds,
                              uint64_t state, uint32_t *kept)
    size_t w2v_count_joined_bytes(const w2v_words *words, const uint32_t *rows, size_t count)
    size_t w2v_join_words(const w2v_words *words, const uint32_t *rows, size_t count, char *out)

cdef extern from "text/pairs.h" nogil:
    enum:
        W2V_PAIR_BYTES
    ctypedef struct w2v_unigram:
        pass
    ctypedef struct w2v_pair_writer:
        const w2v_words *words
        int negative
        w2v_unigram unigram
        uint64_t rng_state
    uint64_t w2v_rng_jump(uint64_t state, uint64_t step_count)
    w2v_status w2v_unigram_build(w2v_unigram *table, const uint64_t *counts, uint32_t row_count,
                                 double exponent)
    uint32_t w2v_unigram_get_row(const w2v_unigram *table, uint32_t slot)
    void w2v_unigram_free(w2v_unigram *table)
    size_t w2v_list_pairs(const uint32_t *rows, size_t count, size_t start, size_t stop,
                          size_t left, size_t right, uint32_t *pairs)
    size_t w2v_format_pairs(w2v_pair_writer *writer, const uint32_t *pairs, size_t count,
                            size_t *next, char *out, size_t capacity)


cdef const uint32_t *validate_rows(const uint32_t[::1] rows, WordTable vocabulary) except NULL:
    cdef const uint32_t *data = &rows[0]
    cdef uint32_t max_row = 0
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            max_row = max(max_row, data[i])
    if max_row >= vocabulary.words.size:
        raise IndexError(f"expected rows below {vocabulary.words.size}, got {max_row}")
    return data


cdef bytes join_words(WordTable vocabulary, const uint32_t *rows, size_t count):
    cdef size_t length
    with nogil:
        length = w2v_count_joined_bytes(&vocabulary.words, rows, count)
    buffer = PyBytes_FromStringAndSize(NULL, length)
    cdef char *text = buffer
    with nogil:
        length = w2v_join_words(&vocabulary.words, rows, count, text)
    return text[:length]


def subsample_rows(WordTable vocabulary not None, const uint32_t[::1] rows not None,
              const uint16_t[::1] keep_thresholds not None, uint64_t seed, uint64_t rng_offset):
    cdef size_t count = rows.shape[0]
    if keep_thresholds.shape[0] != vocabulary.words.size:
        raise ValueError(f"expected {vocabulary.words.size} thresholds, got {len(keep_thresholds)}")
    if not count:
        return b"", 0
    cdef const uint32_t *data = validate_rows(rows, vocabulary)
    kept_buffer = PyBytes_FromStringAndSize(NULL, count * sizeof(uint32_t))
    cdef uint32_t *kept = <uint32_t *><char *>kept_buffer
    with nogil:
        seed = w2v_rng_jump(seed, rng_offset)
        count = w2v_subsample_rows(data, count, &keep_thresholds[0], seed, kept)
    return join_words(vocabulary, kept, count), count


def join_phrases(WordTable vocabulary not None, const uint32_t[::1] rows not None,
                 const uint32_t[::1] starts not None, const uint32_t[::1] seconds not None,
                 uint32_t previous):
    cdef size_t count = rows.shape[0]
    cdef const uint32_t *data = validate_rows(rows, vocabulary)
    cdef w2v_phrases phrases = w2v_phrases(&starts[0], &seconds[0], starts.shape[0] - 1)
    buffer = PyBytes_FromStringAndSize(NULL, count * sizeof(uint32_t))
    cdef uint32_t *marked = <uint32_t *><char *>buffer
    with nogil:
        w2v_mark_phrases(phrases, data, count, previous, marked)
    return join_words(vocabulary, marked, count), marked[count - 1]


def split_prose(str text not None, size_t start, size_t stop, bytearray kinds not None,
                classify_character, bint keep_symbols):
    cdef size_t count = len(text), i = 0, length
    if not start <= stop <= count:
        raise IndexError(f"expected a range within [0, {count}), got [{start}, {stop})")
    if len(kinds) <= 0x10FFFF:
        raise ValueError(f"expected {0x110000} kinds, one per code point, got {len(kinds)}")
    cdef uint8_t *table = kinds
    buffer = PyBytes_FromStringAndSize(NULL, 5 * count + 1)
    cdef char *out = buffer
    cdef uint32_t *codes = <uint32_t *>PyUnicode_AsUCS4Copy(text)
    try:
        while (i := w2v_find_unclassified(codes, i, count, table)) < count:
            table[codes[i]] = classify_character(chr(codes[i]))
        with nogil:
            length = w2v_split_prose(codes, count, start, stop, table, keep_symbols,
                                     <uint8_t *>out)
    finally:
        PyMem_Free(codes)
    return out[:length]


def strip_urls(bytes text not None):
    cdef size_t length = len(text)
    cdef const uint8_t *data = text
    buffer = PyBytes_FromStringAndSize(NULL, length)
    cdef char *out = buffer
    with nogil:
        length = w2v_strip_urls(data, length, <uint8_t *>out)
    return out[:length]


def count_unsegmented_bytes(bytes text not None, bytearray weights not None, size_t max_weight):
    return w2v_count_unsegmented_bytes(text, len(text), weights, len(weights), max_weight)


def list_pairs(const uint32_t[::1] rows not None, size_t start, size_t stop, size_t left,
               size_t right):
    cdef size_t count = rows.shape[0], pair_count
    if not start < stop <= count:
        raise IndexError(f"expected centers within [0, {count}), got [{start}, {stop})")
    pairs = PyBytes_FromStringAndSize(NULL, (stop - start) * (left + right) * 2 * sizeof(uint32_t))
    cdef uint32_t *out = <uint32_t *><char *>pairs
    with nogil:
        pair_count = w2v_list_pairs(&rows[0], count, start, stop, left, right, out)
    return memoryview(pairs).cast("I")[:2 * pair_count]


@cython.no_gc_clear
cdef class PairWriter:
    cdef w2v_pair_writer writer
    cdef WordTable vocabulary
    cdef bytearray buffer

    def __cinit__(self, WordTable vocabulary not None, *, int negative, double exponent,
                  uint64_t seed):
        cdef const w2v_words *words = &vocabulary.words
        self.vocabulary = vocabulary
        self.buffer = bytearray(2**18 + (1 + negative) * W2V_PAIR_BYTES)
        self.writer.words, self.writer.negative, self.writer.rng_state = words, negative, seed
        if not negative:
            return
        if words.size < 3:
            raise ValueError(f"expected at least 2 words for negatives, got {words.size - 1}")
        check_status(w2v_unigram_build(&self.writer.unigram, words.counts, words.size, exponent))

    def __dealloc__(self):
        w2v_unigram_free(&self.writer.unigram)

    def get_slot_row(self, uint32_t slot):
        if not self.writer.negative or slot >= 10**8:
            raise IndexError(f"expected negative > 0 and a slot below 10**8, got slot {slot}")
        return w2v_unigram_get_row(&self.writer.unigram, slot)

    def write(self, pairs):
        cdef size_t count = pairs.size // 2, capacity = len(self.buffer), next_pair = 0, length
        cdef char *out = self.buffer
        cdef const uint32_t[::1] rows = pairs.ravel()
        cdef const uint32_t *data = validate_rows(rows, self.vocabulary) if count else NULL
        while next_pair < count:
            with nogil:
                length = w2v_format_pairs(&self.writer, data, count, &next_pair, out, capacity)
            yield out[:length]
