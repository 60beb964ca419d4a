"""The mean of each line's unit vectors."""

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.stdlib cimport calloc, free

import numpy as np


cdef extern from "vectors/line_means.h" nogil:
    ctypedef struct w2v_term:
        const float *vector
        float weight
    void w2v_compute_line_means(const uint32_t *tokens, size_t count, w2v_term *terms,
                                size_t term_count, size_t dim, double *first_sum, double *last_sum,
                                float *means, double *total_weights)
    void w2v_convert_sum_to_mean(const double *sum, size_t dim, float *mean)


cdef class PartialMeans:
    cdef readonly object means, line_weights, first_sum, last_sum

    @cython.boundscheck(False)
    @cython.wraparound(False)
    def __init__(self, const uint32_t[::1] tokens not None, const int64_t[::1] rows not None,
                 const float[::1] weights not None, const float[:, :] matrix not None,
                 const float[:, ::1] oov_matrix not None):
        cdef Py_ssize_t i, line_count = 0, term_count = rows.shape[0], dim = matrix.shape[1]
        if dim > 1 and matrix.strides[1] != sizeof(float) or oov_matrix.shape[1] != dim:
            raise ValueError(f"expected contiguous rows of {dim} values in both matrices")
        if len(weights) != term_count or np.max(rows, initial=-1) >= len(matrix) + len(oov_matrix):
            raise ValueError(f"expected {term_count} weights, and rows that are in the matrices")
        with nogil:
            for i in range(tokens.shape[0]):
                line_count += tokens[i] >= term_count
        cdef float[:, ::1] means = np.empty((line_count, dim), np.float32)
        cdef double[::1] line_weights = np.empty(line_count)
        self.means, self.line_weights = means.base, line_weights.base
        self.first_sum, self.last_sum = np.zeros((2, dim + 1))
        cdef double[::1] first_sum = self.first_sum, last_sum = self.last_sum
        cdef w2v_term *terms = <w2v_term *>calloc(term_count + 1, sizeof(w2v_term))
        if not terms:
            raise MemoryError
        with nogil:
            for i in range(term_count):
                terms[i].weight = weights[i]
                if rows[i] >= matrix.shape[0]:
                    terms[i].vector = &oov_matrix[rows[i] - matrix.shape[0], 0]
                elif rows[i] >= 0:
                    terms[i].vector = &matrix[rows[i], 0]
            w2v_compute_line_means(&tokens[0], tokens.shape[0], terms, term_count, dim,
                                   &first_sum[0], &last_sum[0], &means[0, 0], &line_weights[0])
        free(terms)

    def complete_first_line(self, open_sum):
        if not len(self.means):
            return open_sum + self.last_sum
        cdef double[::1] first_sum = open_sum + self.first_sum
        cdef float[::1] mean = self.means[0]
        w2v_convert_sum_to_mean(&first_sum[0], len(mean), &mean[0])
        self.line_weights[0] = first_sum[len(mean)]
        return self.last_sum
