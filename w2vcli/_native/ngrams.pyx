"""The n-gram counter's records, and the estimation of language models from them."""

import numpy as np

from libc.stdint cimport uint32_t, uint64_t

from .status cimport check_status, w2v_status
from .words cimport WordTable, w2v_words


cdef extern from "ngrams/ngrams.h" nogil:
    enum:
        W2V_MAX_KEYS
        W2V_TABLE_SUFFIX_BYTES
        W2V_WORD_PADDING
    ctypedef struct w2v_records:
        const uint32_t *fields
        size_t count
        int width, key_width
    ctypedef enum w2v_combine_rule:
        W2V_KEEP_ALL
        W2V_SUM
        W2V_MIN
    w2v_status w2v_sort_records(w2v_records records, w2v_combine_rule combine, uint32_t *out,
                                size_t *written_count)
    size_t w2v_count_records_below(w2v_records records, const uint32_t *key)
    size_t w2v_list_ngrams(const uint32_t *rows, size_t count, int order, bint for_model,
                           uint32_t *out)
    size_t w2v_count_ngram_bytes(const w2v_words *words, w2v_records records, int start_field)
    size_t w2v_format_table(const w2v_words *words, w2v_records records, double token_count,
                            double lambda_, double denominator, char *out)

cdef extern from "lm/estimate.h" nogil:
    enum:
        W2V_ARPA_LINE_BYTES
    ctypedef struct w2v_level:
        bint kneser_ney
        double discounts[4]
        double lambda_ "lambda"
        double outcome_count
        uint64_t threshold
        uint32_t unk_row
    ctypedef struct w2v_type_counts:
        uint64_t with_count[5]
        uint64_t seen_count, kept_count
    w2v_type_counts w2v_count_ngram_types(const w2v_level *level, w2v_records counts)
    void w2v_shorten_ngrams(w2v_records counts, uint32_t *out)
    size_t w2v_list_backoffs(const w2v_level *level, w2v_records counts, uint32_t *out)
    size_t w2v_format_ngrams(const w2v_level *level, const w2v_words *words, w2v_records counts,
                             w2v_records lower, w2v_records backoffs, char *out,
                             uint32_t *probabilities, size_t *record_count)

cdef dict COMBINE_RULES = {None: W2V_KEEP_ALL, "sum": W2V_SUM, "min": W2V_MIN}


cdef w2v_records view_records(const uint32_t[:, ::1] array, int key_width, int value_width):
    cdef int width = key_width + value_width
    if array is None or not 0 <= key_width <= W2V_MAX_KEYS or array.shape[1] < width:
        raise ValueError(f"expected records of {key_width} key and {value_width} value fields")
    if array.shape[0] >> 32:
        raise ValueError(f"expected fewer than 2**32 records, got {array.shape[0]:,}")
    cdef const uint32_t *fields = NULL
    if array.shape[0]:
        fields = &array[0, 0]
    return w2v_records(fields, array.shape[0], array.shape[1], key_width)


cdef class Buffer:
    """An uninitialized output array, with one extra row that branchless writers may overwrite."""

    cdef object array
    cdef void *start

    def __cinit__(self, size_t rows, size_t width, dtype=np.uint32):
        self.array = np.empty((rows + 1, width), dtype)
        self.start = <void *><size_t>self.array.ctypes.data

    cdef get_bytes(self, size_t length):
        return memoryview(self.array.ravel())[:length]


def sort_records(array, int key_width, combine):
    cdef w2v_combine_rule rule = COMBINE_RULES[combine]
    cdef w2v_records records = view_records(array, key_width, 2 if combine else 0)
    cdef Buffer out = Buffer(records.count, records.width)
    cdef size_t written_count
    with nogil:
        check_status(w2v_sort_records(records, rule, <uint32_t *>out.start, &written_count))
    out.array.resize((written_count, records.width), refcheck=False)
    return out.array


def count_records_below(array, const uint32_t[::1] key not None):
    return w2v_count_records_below(view_records(array, key.shape[0], 0), &key[0])


def list_ngrams(const uint32_t[::1] rows not None, int order, bint for_model):
    cdef Buffer out = Buffer(rows.shape[0], order + 2)
    cdef const uint32_t *data = &rows[0]
    cdef size_t record_count
    with nogil:
        record_count = w2v_list_ngrams(data, rows.shape[0], order, for_model, <uint32_t *>out.start)
    return out.array[:record_count]


cdef Buffer allocate_text(WordTable words, w2v_records records, int start_field, size_t line_bytes):
    cdef size_t length
    with nogil:
        length = w2v_count_ngram_bytes(&words.words, records, start_field)
    return Buffer(length + records.count * line_bytes + W2V_WORD_PADDING, 1, np.uint8)


def format_table(WordTable words not None, array, double token_count, double lambda_,
                 double denominator):
    cdef w2v_records records = view_records(array, array.shape[1], 0)
    cdef Buffer out = allocate_text(words, records, 2, W2V_TABLE_SUFFIX_BYTES)
    cdef size_t length
    with nogil:
        length = w2v_format_table(&words.words, records, token_count, lambda_, denominator,
                                  <char *>out.start)
    return out.get_bytes(length)


cdef class Level:
    cdef w2v_level level
    cdef int order

    def __cinit__(self, int order, *, uint64_t threshold, uint32_t unk_row):
        self.order, self.level.threshold, self.level.unk_row = order, threshold, unk_row

    def use_kneser_ney(self, double outcome_count, discounts):
        self.level.kneser_ney, self.level.outcome_count = True, outcome_count
        self.level.discounts = [0, *discounts]

    def use_lidstone(self, double outcome_count, double lambda_):
        self.level.outcome_count, self.level.lambda_ = outcome_count, lambda_

    def count_types(self, array):
        cdef w2v_records counts = view_records(array, self.order, 2)
        cdef w2v_type_counts types
        with nogil:
            types = w2v_count_ngram_types(&self.level, counts)
        return [types.seen_count, types.kept_count, *list(types.with_count)[1:]]

    def shorten_ngrams(self, array):
        cdef w2v_records counts = view_records(array, self.order, 2)
        cdef Buffer out = Buffer(counts.count, self.order + 2)
        with nogil:
            w2v_shorten_ngrams(counts, <uint32_t *>out.start)
        return out.array[:counts.count]

    def list_backoffs(self, array):
        cdef w2v_records counts = view_records(array, self.order, 2)
        cdef Buffer out = Buffer(counts.count, self.order)
        cdef size_t record_count
        with nogil:
            record_count = w2v_list_backoffs(&self.level, counts, <uint32_t *>out.start)
        return out.array[:record_count]

    def format_ngrams(self, WordTable words not None, array, lower_array, backoff_array):
        cdef w2v_records counts = view_records(array, self.order, 2)
        cdef w2v_records lower = view_records(lower_array, self.order - 1, 1)
        cdef w2v_records backoffs = view_records(backoff_array, self.order, 1)
        cdef Buffer text = allocate_text(words, counts, 0, W2V_ARPA_LINE_BYTES)
        cdef Buffer out = Buffer(counts.count if counts.width > self.order + 2 else 0,
                                 self.order + 1)
        cdef size_t length, record_count
        with nogil:
            length = w2v_format_ngrams(&self.level, &words.words, counts, lower, backoffs,
                                       <char *>text.start, <uint32_t *>out.start, &record_count)
        out.array.resize((record_count, self.order + 1), refcheck=False)
        return text.get_bytes(length), out.array
