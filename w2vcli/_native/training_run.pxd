# One training run, for the extensions of the two engines.

from libc.stdint cimport uint32_t, uint64_t

from .status cimport w2v_status


cdef extern from "model/run.h" nogil:
    ctypedef struct w2v_tree:
        pass
    ctypedef struct w2v_block_file:
        int file
        const uint64_t *offsets
        uint64_t count
    ctypedef struct w2v_token_info:
        pass
    ctypedef struct w2v_run:
        w2v_block_file corpus
        const w2v_token_info *token_infos
        int dim, window, negative
        bint cbow, fixed_window
        float alpha
        uint64_t seed, epoch_count
        uint32_t row_count
        float *input_weights
        float *output_weights
        float *hs_weights
        w2v_tree tree
        uint64_t stop_block
    ctypedef struct w2v_totals:
        uint64_t words, kept, predictions
        double weight, loss
    size_t w2v_get_stride(int dim)


cdef class Run:
    cdef w2v_run run
    cdef const uint64_t[::1] counts
    cdef object owners  # keeps alive the memory that `run` points to
