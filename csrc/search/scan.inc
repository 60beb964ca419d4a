/* The kernels of search.h, written once. The including file names them KERNELS, and defines:
 *
 *   STEP_PROBES, STEP_VECTORS   the shape of the accumulator block that fits in registers
 *   PROBE_LEVELS, PROBE_OFFSET  a probe's bytes lie within PROBE_OFFSET +/- PROBE_LEVELS
 *   add_products                to each lane, the products of its four bytes of probe and rows
 *   compare_not_less            a bit for each lane where a < b is false, as it is for NaN
 *   sum_lanes                   add the upper half of the lanes to the lower, until one is left
 *   multiply_add, load_doubles, compute_min */

#include "search/exact_score.inc"
#include "search/quantize.inc"

enum { TILE_VECTORS = W2V_TILE_ROWS / WIDTH };

typedef enum { ONE_WAY, SYMMETRIC, ANALOGIES } pass_kind;

/* The queries of one scan. The first pass runs on "probes": either the queries themselves or the
 * words of their analogies. */
typedef struct {
    const w2v_index *index;
    w2v_search *search;
    size_t start, count, probe_count, group_count;
    double inverse_norms[W2V_JOB_QUERIES];
    uint64_t candidates[W2V_JOB_QUERIES];  /* a bit for each row of the current tile */
    uint8_t analogies[W2V_JOB_QUERIES][3]; /* as probe indices */
    quantized_row quantized[W2V_JOB_QUERIES];
    float estimates[W2V_JOB_QUERIES][W2V_TILE_ROWS]; /* each word's scores in the tile */
    uint8_t bytes[];                                 /* [probe][group][W2V_GROUP_BYTES] */
} job;

INLINE const float *get_query(const job *job, size_t query) {
    return job->search->queries + (job->start + query) * job->search->stride;
}

/* Bound the scores of `probe_count` probes against a tile. `row_thresholds` is used only in a
 * symmetric search. The last three arguments are compile-time constants. */
INLINE void compute_bounds(job *job, const w2v_int8_tile *tile, size_t start,
                           const float *row_thresholds, pass_kind kind, int probe_count,
                           int vector_count) {
    size_t group_count = job->group_count;
    const uint8_t *bytes = job->bytes + start * group_count * W2V_GROUP_BYTES;
    uint64_t masks[STEP_PROBES] = {0};
    for (int row = 0; row < W2V_TILE_ROWS; row += vector_count * WIDTH) {
        ints sums[STEP_PROBES][TILE_VECTORS];
        UNROLL for (int v = 0; v < vector_count; v++) {
            ints offsets = *(const ints *)(tile->sum + row + v * WIDTH) * -PROBE_OFFSET;
            UNROLL for (int t = 0; t < probe_count; t++) sums[t][v] = offsets;
        }
        const ints *values = (const ints *)(tile->values + row * W2V_GROUP_BYTES);
        size_t group = 0;
        do {
            UNROLL for (int t = 0; t < probe_count; t++) {
                int32_t bytes4;
                memcpy(&bytes4, bytes + (t * group_count + group) * W2V_GROUP_BYTES, sizeof bytes4);
                UNROLL for (int v = 0; v < vector_count; v++)
                    sums[t][v] = add_products(sums[t][v], bytes4 + (ints){0}, values[v]);
            }
            values += TILE_VECTORS;
        } while (++group < group_count);
        UNROLL for (int t = 0; t < probe_count; t++) {
            quantized_row probe = job->quantized[start + t];
            floats threshold = w2v_get_threshold(job->search, job->start + start + t) - (floats){0};
            UNROLL for (int v = 0; v < vector_count; v++) {
                int i = row + v * WIDTH;
                floats bound = __builtin_convertvector(sums[t][v], floats), cutoff = threshold;
                bound *= load_floats(tile->scale + i);
                bound = multiply_add(bound, probe.scale, load_floats(tile->bias + i));
                bound = multiply_add(load_floats(tile->projection + i), probe.projection, bound);
                if (kind == ANALOGIES) *(floats *)(job->estimates[start + t] + i) = bound;
                bound = multiply_add(load_floats(tile->margin + i), probe.margin, bound);
                if (kind == SYMMETRIC)
                    cutoff = compute_min(threshold, load_floats(row_thresholds + i));
                masks[t] |= compare_not_less(bound, cutoff) << i;
            }
        }
    }
    if (kind == ANALOGIES) return;
    UNROLL for (int t = 0; t < probe_count; t++) job->candidates[start + t] = masks[t];
}

INLINE uint64_t find_analogy_candidates(const job *job, const w2v_int8_tile *tile, size_t query) {
    int a = job->analogies[query][0], b = job->analogies[query][1], c = job->analogies[query][2];
    float margin = job->quantized[a].margin + job->quantized[b].margin + job->quantized[c].margin;
    float inverse_norm = (float)job->inverse_norms[query];
    floats threshold = w2v_get_threshold(job->search, job->start + query) - (floats){0};
    uint64_t mask = 0;
    UNROLL for (int i = 0; i < W2V_TILE_ROWS; i += WIDTH) {
        floats sum = load_floats(job->estimates[b] + i) - load_floats(job->estimates[a] + i) +
                     load_floats(job->estimates[c] + i);
        floats bound = multiply_add(load_floats(tile->margin + i), margin, sum) * inverse_norm;
        mask |= compare_not_less(bound, threshold) << i;
    }
    return mask;
}

INLINE void find_candidates(job *job, size_t position, pass_kind kind) {
    const w2v_int8_tile *tile = get_tile(job->index, position);
    float score_thresholds[W2V_TILE_ROWS];
    for (int i = 0; kind == SYMMETRIC && i < W2V_TILE_ROWS; i++)
        score_thresholds[i] = w2v_get_threshold(job->search, position + i);
    size_t probe = 0;
    for (; probe + STEP_PROBES <= job->probe_count; probe += STEP_PROBES)
        compute_bounds(job, tile, probe, score_thresholds, kind, STEP_PROBES, STEP_VECTORS);
    for (; probe < job->probe_count; probe++)
        compute_bounds(job, tile, probe, score_thresholds, kind, 1, TILE_VECTORS);
    for (size_t query = 0; kind == ANALOGIES && query < job->count; query++)
        job->candidates[query] = find_analogy_candidates(job, tile, query);
}

INLINE void score_pair(const job *job, size_t query, size_t position, double inverse_norm) {
    w2v_search *search = job->search;
    int64_t row = w2v_get_row(job->index, position);
    if (isnan(inverse_norm)) __atomic_store_n(&search->non_finite_row, row, __ATOMIC_RELAXED);
    float score = compute_exact_score(job->index, get_query(job, query), row,
                                      job->inverse_norms[query] * inverse_norm);
    query += job->start;
    if (score >= w2v_get_threshold(search, query)) w2v_search_offer(search, query, row, score);
    if (search->is_symmetric && score >= w2v_get_threshold(search, position))
        w2v_search_offer(search, position, (int64_t)query, score);
}

/* Score the candidates of the tile at `position` that are before `stop`. */
static void score_candidates(const job *job, size_t position, size_t stop) {
    /* List the queries that have candidates without branching, since they are unpredictable. */
    uint8_t queries[W2V_JOB_QUERIES];
    size_t count = 0;
    uint64_t any_query = 0;
    for (size_t query = 0; query < job->count; query++) {
        queries[count] = (uint8_t)query;
        count += job->candidates[query] != 0;
        any_query |= job->candidates[query];
    }
    for (; any_query && position + __builtin_ctzll(any_query) < stop; any_query &= any_query - 1) {
        int64_t row = w2v_get_row(job->index, position + __builtin_ctzll(any_query));
        for (size_t i = 0; i < job->index->dim; i += W2V_CACHE_LINE / sizeof(float))
            __builtin_prefetch(get_vector(job->index, row) + i);
    }
    for (size_t i = 0; i < count; i++) {
        size_t query = queries[i], end = job->search->is_symmetric ? job->start + query : stop;
        for (uint64_t bits = job->candidates[query]; bits; bits &= bits - 1) {
            size_t candidate = position + __builtin_ctzll(bits);
            if (candidate >= end) break;
            score_pair(job, query, candidate, job->index->inverse_norms[candidate]);
        }
    }
}

/* List the distinct words of the job's analogies. Returns false if that saves no probes. */
static bool collect_analogy_words(job *job, int64_t words[W2V_JOB_QUERIES]) {
    size_t count = 0;
    for (size_t i = 0; i < 3 * job->count; i++) {
        int64_t word = job->search->analogies[3 * job->start + i];
        size_t probe = 0;
        while (probe < count && words[probe] != word) probe++;
        if (probe == count && ++count == job->count) return false;
        words[probe] = word;
        job->analogies[i / 3][i % 3] = (uint8_t)probe;
    }
    job->probe_count = count;
    return true;
}

static w2v_status scan_tiles(job *job, size_t start, size_t stop) {
    const w2v_search *search = job->search;
    workspace scratch = allocate_workspace(job->index);
    if (!scratch.axis) return W2V_NO_MEMORY;
    int64_t words[W2V_JOB_QUERIES];
    bool has_word_probes = search->analogies && collect_analogy_words(job, words);
    for (size_t i = 0; i < job->probe_count; i++)
        job->quantized[i] = quantize_row(
            job->index, scratch,
            has_word_probes ? search->words + words[i] * job->index->dim : get_query(job, i),
            has_word_probes ? 1 : job->inverse_norms[i], PROBE_LEVELS, PROBE_OFFSET,
            job->bytes + i * job->group_count * W2V_GROUP_BYTES);
    free(scratch.axis);
    size_t tile_count = (stop - start + W2V_TILE_ROWS - 1) / W2V_TILE_ROWS;
    for (size_t i = 0; i < tile_count; i++) {
        /* Nearest neighbors tend to have similar frequency, so a symmetric search scans backward
         * from the queries' own rows, which raises the thresholds early. */
        size_t position = start + (search->is_symmetric ? tile_count - 1 - i : i) * W2V_TILE_ROWS;
        if (search->is_symmetric)
            find_candidates(job, position, SYMMETRIC);
        else if (has_word_probes)
            find_candidates(job, position, ANALOGIES);
        else
            find_candidates(job, position, ONE_WAY);
        score_candidates(job, position, stop);
    }
    return W2V_OK;
}

static w2v_status scan_floats(const job *job, size_t start, size_t stop) {
    const w2v_index *index = job->index;
    for (size_t position = start; position < stop; position++) {
        double inverse_norm =
            compute_inverse_norm(get_vector(index, w2v_get_row(index, position)), index->dim);
        for (size_t i = 0; i < job->count; i++) score_pair(job, i, position, inverse_norm);
    }
    return W2V_OK;
}

static w2v_status scan_rows(const w2v_index *index, w2v_search *search, size_t query_start,
                            size_t query_stop, size_t start, size_t stop) {
    size_t count = query_stop - query_start, group_count = w2v_count_groups(index->dim);
    job *job = malloc(sizeof *job + count * group_count * W2V_GROUP_BYTES);
    if (!job) return W2V_NO_MEMORY;
    job->index = index;
    job->search = search;
    job->start = query_start;
    job->count = job->probe_count = count;
    job->group_count = group_count;
    for (size_t query = 0; query < count; query++)
        job->inverse_norms[query] = compute_inverse_norm(get_query(job, query), index->dim);
    w2v_status status = index->tiles ? scan_tiles(job, start, stop) : scan_floats(job, start, stop);
    free(job);
    return status;
}

const w2v_search_kernels KERNELS = {quantize_int8, scan_rows};
