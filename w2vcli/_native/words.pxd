# The word table, for the extensions that write words.

from libc.stdint cimport uint32_t, uint64_t


cdef extern from "core/words.h" nogil:
    ctypedef struct w2v_words:
        uint32_t size
        char *text
        uint64_t *offsets
        uint64_t *counts


cdef class WordTable:
    cdef w2v_words words
