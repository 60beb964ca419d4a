"""Parsing of ARPA lines, and the model that scores text."""

import numpy as np

from libc.stdint cimport uint32_t, uint64_t

from .status cimport check_status, w2v_status
from .words cimport WordTable, w2v_words


cdef extern from "lm/arpa.h" nogil:
    enum:
        W2V_MAX_ORDER
        W2V_WORD_PADDING
    ctypedef struct w2v_entry:
        pass
    ctypedef struct w2v_model:
        w2v_entry *slots
        uint64_t slot_count
        int order
        uint32_t bos_row
    ctypedef struct w2v_arpa_result:
        size_t entry_count, line_count
        int error
    w2v_status w2v_parse_arpa(const char *text, size_t length, int order, w2v_words *words,
                              w2v_entry *entries, w2v_arpa_result *parsed)
    void w2v_model_insert(w2v_model *model, const w2v_entry *entries, size_t count)
    void w2v_model_score(const w2v_model *model, const uint32_t *rows, size_t count, double *scores)


def parse_arpa_lines(bytes lines not None, int order, WordTable words not None):
    if not lines.endswith(b"\n") or not 1 <= order <= W2V_MAX_ORDER:
        raise ValueError(f"expected a final LF and a valid order, got {lines[-1:]!r} and {order}")
    padded = lines + bytes(W2V_WORD_PADDING)
    cdef const char *text = padded
    cdef size_t length = len(lines)
    # The shortest line has one byte for the number and for each word, and one after each.
    entries = np.empty((length // (2 * order + 2) + 1, 2), np.uint64)
    cdef w2v_entry *out = <w2v_entry *><size_t>entries.ctypes.data
    cdef w2v_arpa_result parsed
    with nogil:
        check_status(w2v_parse_arpa(text, length, order, &words.words, out, &parsed))
    return entries[:parsed.entry_count], parsed.line_count, parsed.error


cdef class NgramTable:
    cdef w2v_model model
    cdef object slots
    cdef uint64_t free_count

    def __cinit__(self, int order, uint64_t ngram_count):
        if not 1 <= order <= W2V_MAX_ORDER:
            raise ValueError(f"expected an order from 1 to {W2V_MAX_ORDER}, got {order}")
        self.free_count = ngram_count
        self.model.order, self.model.slot_count = order, ngram_count + ngram_count // 3 + 1
        self.slots = np.zeros((self.model.slot_count, 2), np.uint64)
        self.model.slots = <w2v_entry *><size_t>self.slots.ctypes.data

    def insert(self, const uint64_t[:, ::1] entries not None):
        cdef size_t count = entries.shape[0]
        if count > self.free_count or entries.shape[1] != 2:
            raise ValueError(f"expected at most {self.free_count} x 2 values, "
                             f"got {count} x {entries.shape[1]}")
        self.free_count -= count
        if not count:
            return
        with nogil:
            w2v_model_insert(&self.model, <const w2v_entry *>&entries[0, 0], count)

    def score(self, const uint32_t[::1] rows not None, uint32_t bos_row):
        cdef w2v_model model = self.model
        model.bos_row = bos_row
        scores = np.empty(rows.shape[0])
        cdef double *out = <double *><size_t>scores.ctypes.data
        with nogil:
            w2v_model_score(&model, &rows[0], rows.shape[0], out)
        return scores
