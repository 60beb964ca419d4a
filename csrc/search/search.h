/* Exact top-k search for a batch of queries.
 *
 * A first pass multiplies int8 copies to get an upper bound on each score. A row is scored in
 * floating point only if its bound reaches the query's threshold, the k-th best score so far. That
 * score is summed in a fixed order, and the lower row wins ties, so results depend on neither the
 * instruction set nor the thread count. */
#ifndef W2V_SEARCH_H
#define W2V_SEARCH_H

#include "core/status.h"

enum {
    W2V_TILE_ROWS = 64,    /* one bit of a mask for each */
    W2V_GROUP_BYTES = 4,   /* bytes per lane of a dot-product instruction */
    W2V_JOB_QUERIES = 240, /* queries per scan, so that their int8 copies fit in the L2 cache */
};

/* The int8 copies of W2V_TILE_ROWS rows. A row is about projection * axis + scale * values. */
typedef struct {
    float scale[W2V_TILE_ROWS];
    float projection[W2V_TILE_ROWS];
    float margin[W2V_TILE_ROWS]; /* times the query's margin, bounds the score's error */
    float bias[W2V_TILE_ROWS];
    int32_t sum[W2V_TILE_ROWS]; /* of the values */
    int8_t values[];            /* [group][row][W2V_GROUP_BYTES] */
} w2v_int8_tile;

static inline size_t w2v_count_groups(size_t dim) {
    return (dim + W2V_GROUP_BYTES - 1) / W2V_GROUP_BYTES;
}

static inline size_t w2v_get_tile_bytes(size_t dim) {
    return sizeof(w2v_int8_tile) + w2v_count_groups(dim) * W2V_GROUP_BYTES * W2V_TILE_ROWS;
}

/* The searchable rows. A "position" is an index into this subset of the matrix. */
typedef struct {
    const float *matrix;
    size_t stride, dim;  /* in floats */
    const int64_t *rows; /* [count] the row at each position; NULL for all rows */
    size_t count;
    const double *bias; /* per row; the score is dot product + bias, or the cosine if NULL */

    /* The int8 copy. If it is NULL, every row is scored in floating point. */
    char *tiles;           /* zeroed, and aligned to 64 bytes */
    double *inverse_norms; /* [count] */
    /* Any unit vector, or zeros. Word vectors cluster around their mean, so storing that component
     * separately leaves the 8 bits for the residual that distinguishes them. */
    const float *axis;
} w2v_index;

typedef struct {
    const float *queries;
    size_t stride, count;
    const int64_t *excluded; /* [count][excluded_per_query] */
    size_t excluded_per_query;
    int64_t excluded_row; /* excluded for every query, or -1 */
    /* The queries are exactly the index's rows, so each pair is scored once. */
    bool is_symmetric;
    /* If not NULL, query i is b - a + c for the unit vectors in `words` that analogies[i] indexes.
     * Analogies share words, so the first pass scores each word once and adds the results. */
    const int64_t *analogies; /* [count][3] */
    const float *words;       /* [word][dim] */

    /* All threads share these. */
    size_t k;
    uint64_t *heaps;         /* [count][k], zeroed: heaps of keys, with the worst first */
    float *score_thresholds; /* initially -inf; padded to complete tiles */
    uint8_t *locks;          /* zeroed */
    int64_t non_finite_row;  /* a row that contains NaN or infinity, or -1 */
} w2v_search;

typedef struct {
    /* Fill the int8 copy for positions [start, stop). `start` must begin a tile. */
    w2v_status (*quantize_int8)(const w2v_index *index, size_t start, size_t stop);

    /* Score positions [start, stop) for at most W2V_JOB_QUERIES queries. `start` begins a tile. */
    w2v_status (*scan_rows)(const w2v_index *index, w2v_search *search, size_t query_start,
                            size_t query_stop, size_t start, size_t stop);
} w2v_search_kernels;

/* Return the fastest kernels for `instruction_set`, which the CPU must support. */
const w2v_search_kernels *w2v_get_search_kernels(const char *instruction_set);

/* Call before any scan. Fills the results of zero queries, for which all rows tie. */
void w2v_search_begin(const w2v_index *index, w2v_search *search);

/* Add `row` to the query's top k, unless it is excluded or scores too low. Thread-safe. */
void w2v_search_offer(w2v_search *search, size_t query, int64_t row, float score);

/* Write the k results of each query in [start, stop), best first, padded with row -1 and score
 * -inf. Consumes their heaps. */
void w2v_search_pop_results(w2v_search *search, size_t start, size_t stop, int64_t *rows,
                            float *scores);

static inline int64_t w2v_get_row(const w2v_index *index, size_t position) {
    return index->rows ? index->rows[position] : (int64_t)position;
}

/* Thresholds only increase, so a stale value is safe. */
static inline float w2v_get_threshold(const w2v_search *search, size_t query) {
    float threshold;
    __atomic_load(&search->score_thresholds[query], &threshold, __ATOMIC_RELAXED);
    return threshold;
}

#endif
