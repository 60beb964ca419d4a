"""Character n-grams, their rows and write-back, and the dictionary of a fastText model."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint32_t

import numpy as np


cdef extern from "subwords/write_back.h" nogil:
    ctypedef struct w2v_ngram_scheme:
        uint32_t min_length, max_length, bucket_count
    ctypedef struct w2v_index_lists:
        const int64_t *starts
        const uint32_t *entries
    ctypedef struct w2v_write_back:
        size_t stride
        w2v_index_lists ngrams, words_by_ngram
        float *vectors
        float *snapshots
        float *ngram_rows
        const float *ngram_lr_scales
        const float *ngram_weights
        const float *transfer_fractions
        uint32_t *word_deltas
        float *squared_norms
        uint32_t *ngram_deltas
    size_t w2v_list_buckets(w2v_ngram_scheme scheme, const char *word, size_t length, uint32_t *out)
    void w2v_add_indexed_rows(w2v_index_lists lists, size_t count, const char *rows,
                              size_t row_bytes, size_t dim, float *sums)
    uint32_t w2v_keep_shared_buckets(int64_t *starts, uint32_t *entries, uint32_t word_count,
                                     uint32_t private_row_base, uint32_t *row_by_bucket)
    void w2v_invert_lists(w2v_index_lists lists, uint32_t count, uint32_t value_count,
                          int64_t *starts, uint32_t *entries)
    void w2v_compute_word_deltas(const w2v_write_back *state, size_t start, size_t stop)
    void w2v_update_ngrams(const w2v_write_back *state, size_t start, size_t stop, float *sum)
    void w2v_update_words(const w2v_write_back *state, size_t start, size_t stop, float *sum)

cdef extern from "formats/fasttext_dictionary.h" nogil:
    size_t w2v_read_fasttext_entries(const char *data, size_t length, size_t entry_count,
                                     char *words, int64_t *counts)

PRIVATE_ROW_BASE = 2**31


cdef w2v_index_lists validate_lists(lists, size_t count, size_t value_count) except *:
    cdef const int64_t[::1] starts = lists[0]
    cdef const uint32_t[::1] entries = lists[1]
    if <size_t>starts.shape[0] != count + 1 or starts[count] > entries.shape[0]:
        raise ValueError(f"expected {count} complete index lists, got {starts.shape[0] - 1}")
    max_index = lists[1][starts[0]:starts[count]].max(initial=0)
    if max_index >= (value_count or 1):
        raise IndexError(f"expected indices below {value_count}, got {max_index}")
    cdef const uint32_t *data = &entries[0] if entries.shape[0] else NULL
    return w2v_index_lists(&starts[0], data)


def list_buckets(list words not None, uint32_t min_length, uint32_t max_length,
                 uint32_t bucket_count):
    cdef w2v_ngram_scheme scheme = w2v_ngram_scheme(min_length, max_length, bucket_count)
    if not (0 < min_length <= max_length and bucket_count):
        raise ValueError(f"expected 0 < min_length <= max_length and 0 < bucket_count: {scheme}")
    cdef size_t count = len(words), word, length
    cdef bytes joined = b"<" + b"><".join(words) + b">"
    starts = np.zeros(count + 1, np.int64)
    entries = np.empty(len(joined) * <size_t>(max_length - min_length + 1), np.uint32)
    cdef int64_t[::1] ends = starts[1:]
    for word in range(count):  # `ends` first holds the bracketed lengths, negated for </s>
        ends[word] = -6 if words[word] == b"</s>" else len(<bytes?>words[word]) + 2
    cdef uint32_t[::1] entry_view = entries
    cdef const char *text = joined
    cdef uint32_t *out = &entry_view[0]
    cdef int64_t total = 0
    with nogil:
        for word in range(count):
            length = max(ends[word], -ends[word])
            if ends[word] > 0:
                total += w2v_list_buckets(scheme, text, length, out + total)
            text += length
            ends[word] = total
    return starts, entries[:total]


def add_indexed_rows(lists, rows, float[:, ::1] sums not None):
    cdef const unsigned char[:, :] row_bytes = rows.view(np.uint8)
    cdef size_t count = sums.shape[0], dim = sums.shape[1]
    if rows.dtype != np.float32 or rows.shape[1] < dim:
        raise ValueError(f"expected float32 rows of dim >= {dim}, got {rows.dtype} {rows.shape}")
    cdef w2v_index_lists index_lists = validate_lists(lists, count, len(rows))
    cdef const char *data = <const char *>&row_bytes[0, 0]
    cdef float *out = &sums[0, 0]
    with nogil:
        w2v_add_indexed_rows(index_lists, count, data, row_bytes.strides[0], dim, out)


def keep_shared_buckets(lists, uint32_t[::1] row_by_bucket not None):
    cdef uint32_t word_count = len(lists[0]) - 1, private_row_base = PRIVATE_ROW_BASE, shared_count
    cdef w2v_index_lists buckets = validate_lists(lists, word_count, row_by_bucket.shape[0])
    cdef uint32_t *rows = &row_by_bucket[0]
    with nogil:
        shared_count = w2v_keep_shared_buckets(
            <int64_t *>buckets.starts, <uint32_t *>buckets.entries, word_count, private_row_base,
            rows)
    return shared_count


def invert_lists(lists, uint32_t value_count):
    cdef uint32_t count = len(lists[0]) - 1
    cdef w2v_index_lists index_lists = validate_lists(lists, count, value_count)
    starts, entries = np.zeros(value_count + 2, np.int64), np.empty(len(lists[1]) + 1, np.uint32)
    cdef int64_t[::1] start_view = starts
    cdef uint32_t[::1] entry_view = entries
    with nogil:
        w2v_invert_lists(index_lists, count, value_count, &start_view[0], &entry_view[0])
    return starts[:-1], entries[:-1]


cdef class WriteBackPasses:
    cdef w2v_write_back state
    cdef size_t word_count, ngram_count
    cdef list owners  # keeps alive the memory that `state` points to

    cdef float *borrow_array(self, array, size_t length, size_t width) except NULL:
        if array.shape[0] != length or array.size != length * width or not array.flags.c_contiguous:
            raise ValueError(f"expected a contiguous ({length}, {width}) array, got {array.shape}")
        cdef float[::1] values = array.reshape(-1)
        self.owners.append(array)
        return &values[0]

    def __cinit__(self, *, ngrams, words_by_ngram, vectors, snapshots, ngram_rows,
                  ngram_lr_scales, ngram_weights, transfer_fractions, word_deltas, ngram_deltas):
        cdef w2v_write_back *state = &self.state
        cdef size_t word_count = len(vectors), ngram_count = len(ngram_rows)
        cdef size_t stride = vectors.shape[1]
        if stride % 8:
            raise ValueError(f"expected a row stride that is a multiple of 8, got {stride}")
        self.word_count, self.ngram_count, state.stride = word_count, ngram_count, stride
        self.owners = [ngrams, words_by_ngram]
        state.ngrams = validate_lists(ngrams, word_count, ngram_count)
        state.words_by_ngram = validate_lists(words_by_ngram, ngram_count, word_count)
        state.vectors = self.borrow_array(vectors, word_count, stride)
        state.snapshots = self.borrow_array(snapshots, word_count, stride)
        state.ngram_rows = self.borrow_array(ngram_rows, ngram_count, stride)
        state.ngram_lr_scales = self.borrow_array(ngram_lr_scales, ngram_count, 1)
        state.ngram_weights = self.borrow_array(ngram_weights, word_count, 1)
        state.transfer_fractions = self.borrow_array(transfer_fractions, word_count, 1)
        state.word_deltas = <uint32_t *>self.borrow_array(word_deltas, word_count, stride // 2)
        state.squared_norms = self.borrow_array(np.zeros(word_count, np.float32), word_count, 1)
        state.ngram_deltas = <uint32_t *>self.borrow_array(ngram_deltas, ngram_count, stride // 2)

    def compute_word_deltas(self, size_t start, size_t stop):
        with nogil:
            w2v_compute_word_deltas(&self.state, start, min(stop, self.word_count))

    def update_ngrams(self, size_t start, size_t stop):
        cdef float[::1] scratch = np.empty(self.state.stride, np.float32)
        with nogil:
            w2v_update_ngrams(&self.state, start, min(stop, self.ngram_count), &scratch[0])

    def update_words(self, size_t start, size_t stop):
        cdef float[::1] scratch = np.empty(self.state.stride, np.float32)
        with nogil:
            w2v_update_words(&self.state, start, min(stop, self.word_count), &scratch[0])


def read_dictionary(const unsigned char[::1] data not None, size_t entry_count):
    cdef size_t length = data.shape[0]
    if not (length and entry_count):
        return None
    cdef const char *start = <const char *>&data[0]
    length = w2v_read_fasttext_entries(start, length, entry_count, NULL, NULL)
    if not length:
        return None
    words = PyBytes_FromStringAndSize(NULL, length - 9 * entry_count)
    counts = np.empty(entry_count, np.int64)
    cdef int64_t[::1] out = counts
    w2v_read_fasttext_entries(start, length, entry_count, words, &out[0])
    return words, counts, length
