/* The limit on one row's update from one batch.
 *
 * word2vec.c scores each pair after the previous update, so a row that has converged gets no
 * further gradient. A batch computes all its scores first, so a row that occurs in it many times
 * would receive the same gradient repeatedly, and overshoot.
 *
 * A row's step is the sum of |g| over all its pairs in the batch, times its `lr_scale`, with g as
 * in kernels.h. A step above the limit is scaled down to the limit. Below the limit, the gradient
 * is word2vec's. */
#ifndef W2V_STEP_LIMIT_H
#define W2V_STEP_LIMIT_H

#include <stdint.h>

/* A step changes a row's scores by about its size times the dot product of two rows paired with it.
 * That product is a few units, so a larger step would cross the sigmoid's linear range. An input
 * row's step mixes positives and negatives, which partly cancel. */
#define W2V_MAX_INPUT_STEP 0.4f /* up to the default learning rate, and in proportion above it */
#define W2V_MAX_OUTPUT_STEP 0.25f

/* A hash table from row ids to steps, all zeros between batches. Ids are frequency ranks, so the
 * frequent rows never collide with each other. A collision only makes two rows share one limit. */
enum { W2V_STEP_SLOTS = 2048 };
typedef struct {
    float sums[W2V_STEP_SLOTS];
} w2v_step_table;

/* Returns the larger of `max_step` and the row's accumulated step. */
static inline float w2v_add_step(w2v_step_table *table, uint32_t row, float step, float max_step) {
    float sum = table->sums[row % W2V_STEP_SLOTS] += step;
    return sum > max_step ? sum : max_step;
}

static inline float w2v_get_step_scale(const w2v_step_table *table, uint32_t row, float limit) {
    float step = table->sums[row % W2V_STEP_SLOTS];
    return limit / (step > limit ? step : limit);
}

static inline void w2v_clear_steps(w2v_step_table *table, const uint32_t *rows, int count) {
    for (int i = 0; i < count; i++) table->sums[rows[i] % W2V_STEP_SLOTS] = 0;
}

#endif
