/* A fast-engine worker's state. */
#ifndef W2V_WORKER_H
#define W2V_WORKER_H

#include "fast/matrix_view.h"
#include "fast/plan.h"

#define W2V_NEGATIVE_CAPACITY 512
#define W2V_GENERATION_SLOTS 8192
#define W2V_OVERRUN 64 /* words that a batch may read beyond the block and its windows */

/* A block's words after subsampling. Each array except `line_starts` has `radius` + W2V_OVERRUN
 * elements of padding at both ends, which belong to no line. */
typedef struct {
    int count;
    int radius; /* the window, or less if every line is shorter */
    uint32_t *rows;
    float **inputs, **outputs;
    float *lr_scales;         /* multiplies the input row's learning rate */
    float *limited_lr_scales; /* `lr_scales` under the step limit, for CBOW's current tile */
    float *decays;            /* the coefficient of the input row's L2 penalty */
    int32_t *lines;           /* equal only for words of the same line, and negative for padding */
    int16_t line_starts[W2V_BLOCK_TOKENS + 2];
} w2v_kept_words;

/* The concatenated Huffman paths of one batch's center words. */
typedef struct {
    const uint32_t *centers;
    int starts[W2V_LANES + 1];
    float *rows[W2V_MAX_PAIRS + W2V_PATH_OVERRUN];
    uint32_t ids[W2V_MAX_PAIRS + W2V_PATH_OVERRUN];
    float weights[W2V_MAX_PAIRS + W2V_PATH_OVERRUN];
} w2v_paths;

typedef struct {
    float per_prediction; /* negatives to consume; constant within a block */

    /* Sampled in advance, so that they can be prefetched. */
    uint32_t rows[W2V_NEGATIVE_CAPACITY];
    float *vectors[W2V_NEGATIVE_CAPACITY];
    int start, consumed_count; /* this batch has used rows [start, start + consumed_count) */
    int retired_count;         /* the last increment of `start` */
    /* generations[row % W2V_GENERATION_SLOTS] == generation for the rows last consumed. */
    uint8_t generations[W2V_GENERATION_SLOTS], generation;
} w2v_negatives;

struct w2v_worker {
    w2v_batch batch;
    _Alignas(64) float weights[W2V_MAX_PAIRS];
    w2v_cbow_tile tile;
    float error_steps[W2V_LANES][W2V_MAX_TILE_STEPS]; /* of the tile's centers */
    w2v_paths paths[2];                               /* for even and odd batches */

    w2v_plan *plan;
    w2v_run *run;
    uint32_t thread_index;
    union {
        struct {
            w2v_view input, output, nodes;
        };
        w2v_view views[W2V_MATRIX_COUNT];
    };
    w2v_totals totals;
    uint64_t rng_state;
    float learning_rate, stop_alpha; /* alpha is interpolated linearly over the block */

    float *scratch; /* the batch's rows, and then the tile's */
    void *word_memory;
    w2v_kept_words words;
    w2v_negatives negatives;
    w2v_block block;
};

/* A center's error is in row `step` and its hidden vector in row `step` + 1. The overlap reduces
 * the cache footprint. */
static inline float *w2v_get_tile_row(const w2v_worker *worker, int lane, int step) {
    size_t row = (size_t)(W2V_SCRATCH_ROWS + lane * (W2V_MAX_TILE_STEPS + 1) + step);
    return worker->scratch + row * w2v_get_stride(worker->tile.dim);
}

w2v_worker *w2v_worker_new(w2v_plan *plan, uint32_t thread_index); /* NULL if allocation fails */
void w2v_worker_free(w2v_worker *worker);

w2v_status w2v_run_synchronous(w2v_worker *worker);

/* Train block `block_order[block_index]`. Its RNG stream depends only on `block_index`, so any
 * thread may train it. */
w2v_status w2v_train_block(w2v_worker *worker, uint64_t block_index);

/* Subsample the worker's block into its `words`. */
void w2v_subsample_block(w2v_worker *worker);

/* Train each of the worker's `words` as a center word. */
void w2v_train_cbow(w2v_worker *worker);
void w2v_train_skip_gram(w2v_worker *worker);

#endif
