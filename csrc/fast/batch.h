/* From a block's words to kernel calls: cbow.c and skip_gram.c find each batch's windows, and
 * negative_sampling.c and hierarchical_softmax.c add the output rows of the two objectives. */
#ifndef W2V_BATCH_H
#define W2V_BATCH_H

#include "fast/worker.h"

#define W2V_PREFETCH_BATCHES 2 /* two batches take about as long as a fetch from memory */

/* The center words of a batch in which each lane traverses its own shard of the block. */
typedef struct {
    int start, shard_length;
} w2v_centers;

static inline int w2v_get_center(w2v_centers centers, int lane) {
    return centers.start + lane * centers.shard_length;
}

static inline void w2v_set_alpha(w2v_worker *worker, int position, int length) {
    float delta = worker->stop_alpha - worker->learning_rate;
    worker->batch.alpha = worker->learning_rate + delta * (float)position / (float)length;
}

/* word2vec.c's default learning rate over the block's, but at most 1. Above the default, a batch
 * shrinks by this fraction, so that the step limit does not cancel the rate that the user chose. */
static inline float w2v_get_batch_fraction(const w2v_worker *worker) {
    float default_alpha = worker->run->cbow ? 0.05f : 0.025f;
    return worker->learning_rate > default_alpha ? default_alpha / worker->learning_rate : 1;
}

/* Skip-gram uses 8 lanes up to twice the default learning rate, then 4, then 2. */
static inline int w2v_get_lane_count(const w2v_worker *worker) {
    float fraction = w2v_get_batch_fraction(worker);
    return fraction >= 0.5f ? W2V_LANES : fraction >= 0.25f ? W2V_LANES / 2 : W2V_LANES / 4;
}

/* Sample a window radius, which may exceed the length of every line. */
static inline int w2v_sample_radius(w2v_worker *worker) {
    const w2v_run *run = worker->run;
    if (run->fixed_window) return run->window;
    return run->window - (int)w2v_rng_next_below(&worker->rng_state, (uint32_t)run->window);
}

/* One value for each lane. */
typedef struct {
    w2v_floats low, high;
} w2v_lanes;

static inline w2v_lanes w2v_scale_lanes(w2v_lanes values, float factor) {
    return (w2v_lanes){values.low * factor, values.high * factor};
}

static inline w2v_lanes w2v_add_lanes(w2v_lanes a, w2v_lanes b) {
    return (w2v_lanes){a.low + b.low, a.high + b.high};
}

static inline float w2v_sum_lanes(w2v_lanes values) {
    w2v_floats sums = values.low + values.high;
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

/* One element for each of the batch's shared rows. */
static inline w2v_lanes *w2v_get_shared_weights(w2v_worker *worker) {
    return (w2v_lanes *)(worker->weights + W2V_SHARED_OFFSET);
}

static inline void w2v_train_batch(w2v_worker *worker) {
    worker->batch.weights = worker->weights;
    worker->totals.loss += worker->plan->kernels->train_shared(&worker->batch);
    worker->batch.prefetch_count = 0;
    memset(worker->batch.input_decays, 0, sizeof worker->batch.input_decays); /* once per batch */
}

/* Set the plan's `margin`, `context_weights` and `mean_weight`. False if allocation fails. */
bool w2v_init_context_weights(w2v_plan *plan);

/* Discard the buffered negatives, so that a block's samples depend only on its own RNG stream. */
void w2v_restart_negatives(w2v_worker *worker);

/* CBOW: each lane whose `active_mask` is 1, and not 0, predicts its center word. */
void w2v_predict_centers(w2v_worker *worker, w2v_centers centers, const float *active_mask);

/* Skip-gram: the lanes are the words from `center` on, and predict the words in [start, stop).
 * `weights` is [word][lane]. Returns the sum of the weights of the pairs within a line. */
float w2v_predict_context_words(w2v_worker *worker, int center, int start, int stop,
                                const float *weights);

/* Hierarchical softmax in CBOW: each active lane predicts its center word. */
void w2v_predict_by_path(w2v_worker *worker, w2v_centers centers, const float *active_mask);

/* Hierarchical softmax in skip-gram: context words predict their center. Returns the pair count. */
int w2v_predict_by_shared_path(w2v_worker *worker, w2v_centers centers);

#endif
