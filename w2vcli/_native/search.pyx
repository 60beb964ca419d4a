"""Exact top-k search. See csrc/search/search.h."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .status cimport check_status, w2v_status

import numpy as np


cdef extern from "search/search.h" nogil:
    enum:
        W2V_TILE_ROWS
        W2V_JOB_QUERIES
    ctypedef struct w2v_index:
        const float *matrix
        size_t stride, dim
        const int64_t *rows
        size_t count
        const double *bias
        char *tiles
        double *inverse_norms
        const float *axis
    ctypedef struct w2v_search:
        const float *queries
        size_t stride, count
        const int64_t *excluded
        size_t excluded_per_query
        int64_t excluded_row
        bint is_symmetric
        const int64_t *analogies
        const float *words
        size_t k
        uint64_t *heaps
        float *score_thresholds
        uint8_t *locks
        int64_t non_finite_row
    ctypedef struct w2v_search_kernels:
        w2v_status (*quantize_int8)(const w2v_index *index, size_t start,
                                    size_t stop) noexcept nogil
        w2v_status (*scan_rows)(const w2v_index *index, w2v_search *search, size_t query_start,
                                size_t query_stop, size_t start, size_t stop) noexcept nogil
    size_t w2v_get_tile_bytes(size_t dim)
    const w2v_search_kernels *w2v_get_search_kernels(const char *instruction_set)
    void w2v_search_begin(const w2v_index *index, w2v_search *search)
    void w2v_search_pop_results(w2v_search *search, size_t start, size_t stop, int64_t *rows,
                                float *scores)

TILE_ROWS, JOB_QUERIES = W2V_TILE_ROWS, W2V_JOB_QUERIES


cdef size_t get_stride(const float[:, :] matrix) except? 0:
    if not (matrix.shape[0] and matrix.shape[1]) or matrix.strides[0] < 0:
        raise ValueError("expected a nonempty matrix with a nonnegative row stride")
    if matrix.shape[1] > 1 and matrix.strides[1] != sizeof(float):
        raise ValueError(f"expected contiguous rows, got a stride of {matrix.strides[1]} bytes")
    return matrix.strides[0] // sizeof(float)


cdef class Index:
    cdef w2v_index index
    cdef const w2v_search_kernels *kernels
    cdef list references

    def __init__(self, const float[:, :] matrix not None, const int64_t[::1] rows,
                 const double[::1] bias, const float[::1] axis, str instruction_set):
        self.kernels = w2v_get_search_kernels(instruction_set.encode())
        self.references = [matrix, rows, bias, axis]
        self.index.stride, self.index.dim = get_stride(matrix), matrix.shape[1]
        self.index.matrix, self.index.count = &matrix[0, 0], matrix.shape[0]
        if rows is not None:
            if np.min(rows) < 0 or np.max(rows) >= matrix.shape[0]:
                raise ValueError(f"expected rows within [0, {matrix.shape[0]})")
            self.index.rows, self.index.count = &rows[0], rows.shape[0]
        if bias is not None:
            if bias.shape[0] != matrix.shape[0]:
                raise ValueError(f"expected {matrix.shape[0]} biases, got {bias.shape[0]}")
            self.index.bias = &bias[0]
        if axis is None:
            return
        if axis.shape[0] != matrix.shape[1]:
            raise ValueError(f"expected an axis of {matrix.shape[1]} values, got {axis.shape[0]}")
        tile_count = (self.index.count + W2V_TILE_ROWS - 1) // W2V_TILE_ROWS
        tile_bytes = w2v_get_tile_bytes(self.index.dim)
        cdef uint8_t[::1] tiles = np.zeros(tile_count * tile_bytes + 64, "u1")
        cdef double[::1] inverse_norms = np.zeros(self.index.count)
        self.references += [tiles, inverse_norms]
        self.index.tiles = <char *>&tiles[(64 - <size_t>&tiles[0] % 64) % 64]
        self.index.inverse_norms, self.index.axis = &inverse_norms[0], &axis[0]

    def __len__(self):
        return self.index.count

    cdef int check_positions(self, size_t start, size_t stop) except -1:
        if start % W2V_TILE_ROWS or not start <= stop <= self.index.count:
            raise ValueError(f"expected a tile-aligned range in the index, got [{start}, {stop})")

    def quantize_int8(self, size_t start, size_t stop):
        self.check_positions(start, stop)
        if not self.index.tiles:
            raise ValueError("quantization requires an index with an axis")
        with nogil:
            check_status(self.kernels.quantize_int8(&self.index, start, stop))


cdef class Search:
    cdef w2v_search search
    cdef Index index
    cdef list references

    def __init__(self, Index index not None, const float[:, :] queries not None, size_t k,
                 const int64_t[:, ::1] excluded, int64_t excluded_row, bint is_symmetric=False):
        cdef size_t count = queries.shape[0]
        self.search.stride = get_stride(queries)
        if <size_t>queries.shape[1] != index.index.dim or not k:
            raise ValueError(f"expected dim={index.index.dim} and k > 0, "
                             f"got dim={queries.shape[1]} and k={k}")
        if is_symmetric and (index.index.rows or index.index.bias or not index.index.tiles
                             or count != index.index.count):
            raise ValueError("is_symmetric requires all rows as queries, an axis and no bias")
        if excluded is not None and excluded.shape[1]:
            if excluded.shape[0] != queries.shape[0]:
                raise ValueError(f"expected excluded rows for {count} queries, got {len(excluded)}")
            self.search.excluded = &excluded[0, 0]
            self.search.excluded_per_query = excluded.shape[1]
        cdef uint64_t[:, ::1] heaps = np.zeros((count, k), np.uint64)
        cdef float[::1] score_thresholds = np.full(count + W2V_TILE_ROWS, -np.inf, np.float32)
        cdef uint8_t[::1] locks = np.zeros(count, np.uint8)
        self.index, self.references = index, [queries, excluded, heaps, score_thresholds, locks]
        self.search.queries, self.search.count, self.search.k = &queries[0, 0], count, k
        self.search.excluded_row, self.search.is_symmetric = excluded_row, is_symmetric
        self.search.heaps, self.search.score_thresholds = &heaps[0, 0], &score_thresholds[0]
        self.search.locks, self.search.non_finite_row = &locks[0], -1
        with nogil:
            w2v_search_begin(&index.index, &self.search)

    def set_analogies(self, const float[:, ::1] words not None,
                    const int64_t[:, ::1] analogies not None):
        if (<size_t>words.shape[1] != self.index.index.dim or self.index.index.bias != NULL
                or <size_t>analogies.shape[0] != self.search.count or analogies.shape[1] != 3
                or np.min(analogies) < 0 or np.max(analogies) >= words.shape[0]):
            raise ValueError("expected no bias, and three valid indices into words for each query")
        self.references += [words, analogies]
        self.search.words, self.search.analogies = &words[0, 0], &analogies[0, 0]

    @property
    def non_finite_row(self):
        return self.search.non_finite_row

    cdef int check_queries(self, size_t start, size_t stop) except -1:
        if not start < stop <= self.search.count:
            raise ValueError(f"expected queries in [0, {self.search.count}), got [{start}, {stop})")

    def scan(self, size_t query_start, size_t query_stop, size_t start, size_t stop):
        self.check_queries(query_start, query_stop)
        self.index.check_positions(start, stop)
        if query_stop - query_start > W2V_JOB_QUERIES:
            raise ValueError(f"expected at most {W2V_JOB_QUERIES} queries, "
                             f"got {query_stop - query_start}")
        with nogil:
            check_status(self.index.kernels.scan_rows(&self.index.index, &self.search, query_start,
                                               query_stop, start, stop))

    def pop_results(self, size_t start, size_t stop):
        self.check_queries(start, stop)
        shape = stop - start, self.search.k
        results = np.empty(shape, np.int64), np.empty(shape, np.float32)
        cdef int64_t[:, ::1] rows = results[0]
        cdef float[:, ::1] scores = results[1]
        with nogil:
            w2v_search_pop_results(&self.search, start, stop, &rows[0, 0], &scores[0, 0])
        return results
