/* The arithmetic of training, compiled from kernels.inc once for each instruction set.
 *
 * A batch is up to W2V_LANES hidden vectors that are trained together. Each lane may have output
 * rows of its own, the lane rows. All lanes are scored against the shared rows, so most of the work
 * is a small matrix product. For every pair of a hidden vector h and an output row y, with a weight
 * w that is positive for label 1, negative for label 0 and zero for padding:
 *
 *     z = -sign(w) h.y      loss += |w| log(1 + e^z)      g = alpha w sigmoid(z)
 *     error += g y          y += g h
 *
 * All scores are computed before any row changes: scoring the negatives after the positives' update
 * of h would cost skip-gram a point of accuracy. step_limit.h prevents overshooting.
 *
 * In skip-gram, a lane's error uses a positive row y as updated by the earlier lanes, as in
 * word2vec.c. Without that term the output rows grow at the expense of the input rows along their
 * principal directions, and nearest neighbors get worse on graphs and small vocabularies. */
#ifndef W2V_KERNELS_H
#define W2V_KERNELS_H

#include "kernels/step_limit.h"
#include "model/merge_rule.h"
#include "model/run.h"

#define W2V_LANES 8
#define W2V_SHARED_OFFSET W2V_ROW_ALIGN /* in train_shared's weights, after the lane rows' */
#define W2V_MAX_PAIRS (W2V_SHARED_OFFSET + W2V_LANES * W2V_MAX_PATH)
#define W2V_MAX_PREFETCH_ROWS 4
#define W2V_MAX_TILE_STEPS 16
#define W2V_SCRATCH_ROWS (2 * W2V_LANES)
#define W2V_PANEL 32

/* A vector of four floats, which every supported processor has. */
typedef float w2v_floats __attribute__((vector_size(16), aligned(4), may_alias));

typedef struct {
    int dim;
    int lane_count; /* even; unused lanes need weights of 0 and readable hidden vectors */
    float alpha;
    float max_input_step; /* see step_limit.h */
    float *hidden[W2V_LANES];
    /* In skip-gram the hidden vectors are input rows, and each receives its error times its scale.
     * In CBOW there are no scales, and the errors overwrite, or are added to, `errors`. */
    const float *input_lr_scales;
    float input_decays[W2V_LANES]; /* the coefficient of each input row's L2 penalty */
    float *errors[W2V_LANES];
    float error_steps[W2V_LANES]; /* the sum of |g| in each error */
    bool adds_errors;
    float *scratch;  /* [W2V_SCRATCH_ROWS] rows */
    uint32_t dither; /* the state of stochastic rounding to float16; any seed is valid */

    float *const *lane_rows;
    const int *path_starts; /* [W2V_LANES + 1] indices into `lane_rows` */
    float *const *shared_rows;
    int shared_count;     /* even */
    int positive_count;   /* even; in skip-gram, the leading shared rows that are positives */
    const float *weights; /* read up to a multiple of 16, with zeros for pairs that do not exist */

    /* The ids of the input rows (NULL in CBOW), the lane rows and the shared rows. */
    const uint32_t *input_ids, *lane_row_ids, *shared_ids;

    /* Rows that later batches need. The kernel interleaves their prefetches with its arithmetic,
     * because a burst of prefetches stalls until the first ones complete. */
    float *const *prefetch_shared; /* [shared_count] */
    float *prefetch_rows[W2V_MAX_PREFETCH_ROWS][W2V_LANES];
    int prefetch_count; /* at most 1 for train_shared */

    _Alignas(64) float gradients[W2V_MAX_PAIRS];
    _Alignas(64) float partial_sums[W2V_MAX_PAIRS * W2V_ROW_ALIGN]; /* must start as zeros */
    w2v_step_table step_table;
} w2v_batch;

/* Adjacent center words of one line in CBOW, and the range of words that their windows cover. */
typedef struct {
    int center_start, center_stop, word_start, word_stop;
    float *hidden, *errors;   /* a row for each center */
    const float *error_steps; /* for each center */
} w2v_tile_chunk;

/* The windows of several batches, which all have the same radius. */
typedef struct {
    int dim, radius;
    float *const *rows;     /* for each word */
    const float *lr_scales; /* multiplies each word's learning rate */
    const float *decays;    /* the coefficient of each word's L2 penalty, applied at the centers */
    float alpha;
    uint32_t dither;       /* as in w2v_batch */
    int prefetch_distance; /* in words, from the current center */
    int chunk_count;
    w2v_tile_chunk chunks[W2V_LANES * W2V_MAX_TILE_STEPS];
} w2v_cbow_tile;

/* The addresses of a matrix's rows: the first `hot_row_count` are local, the others global. */
typedef struct {
    float *local_weights, *global_weights;
    uint32_t hot_row_count, stride;
} w2v_row_layout;

/* Branchless, because whether a row is hot is unpredictable. */
static inline __attribute__((always_inline)) float *w2v_get_row(w2v_row_layout layout,
                                                                uint32_t row) {
    uintptr_t global = (uintptr_t)layout.global_weights;
    uintptr_t local_offset = (uintptr_t)layout.local_weights - global;
    uint32_t row_bytes = layout.stride * sizeof(float);
    uintptr_t start = global + (-(uintptr_t)(row < layout.hot_row_count) & local_offset);
    return (float *)(start + (uintptr_t)row * row_bytes);
}

typedef struct {
    const char *name;

    /* Run one SGD step, and return the loss. Each lane has one lane row, unless `lane_rows` is
     * NULL. The shared rows' weights are [shared_count][W2V_LANES]. */
    float (*train_shared)(w2v_batch *batch);

    /* For each step of a Huffman path, write its node's row and id, and a weight: 1 for bit 0 and
     * -1 for bit 1. `count` is rounded up to a multiple of W2V_PATH_OVERRUN. */
    void (*expand_path)(const w2v_row_layout *nodes, const uint32_t *steps, int count, float **rows,
                        uint32_t *ids, float *weights);

    /* Run one SGD step in which each lane's rows are a path, and return the loss. There are no
     * shared rows, and `errors` is overwritten. */
    float (*train_paths)(w2v_batch *batch);

    /* Set each center's hidden vector to the mean of its context words, or to 0 if it has none.
     * `scatter_errors` then adds the center's error to each of those words. */
    void (*average_windows)(const w2v_cbow_tile *tile);
    void (*scatter_errors)(w2v_cbow_tile *tile);

    /* Add the copies' deltas from `snapshot` to it, scaled as in model/merge_rule.h. */
    void (*merge_copies)(float *snapshot, float *const *copies, int count, int dim,
                         float merge_scale);

    /* Assign each row to the first class whose centroid has the largest dot product with it.
     * `centroids` is panels of classes, each [dim][W2V_PANEL]. NULL in float16 kernels. */
    void (*assign_classes)(const float *matrix, uint32_t row_count, int dim, const float *centroids,
                           uint32_t class_count, uint32_t *classes);

    /* NULL in float32 kernels. `source` and `destination` may be the same address. */
    void (*convert_to_float16)(const float *source, float *destination, size_t count);
    void (*convert_to_float32)(const float *source, float *destination, size_t count);
} w2v_kernels;

/* Return kernel set `index` of those that this CPU supports, fastest first, or NULL after the last.
 * With `use_float16`, the kernels read the model's `float *` rows as float16. The order is the
 * same, but there is no portable set. */
const w2v_kernels *w2v_get_kernels(int index, bool use_float16);

#endif
