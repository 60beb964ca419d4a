/* Negative sampling. Each prediction needs `negative` samples from the unigram distribution. Here
 * the whole batch shares one set of negatives, weighted to give the same expected gradient. */
#include <math.h>

#include "fast/negatives.h"

enum {
    MAX_CONTEXT_WORDS = 16, /* in one kernel call, like MAX_NEGATIVES */
    SKIP_GRAM_USES = 3,     /* batches that use each sample; in CBOW, reuse costs accuracy */
    MAX_SHARED_ROWS = MAX_CONTEXT_WORDS + MAX_NEGATIVES,
};

/* The number of samples that one negative represents. A larger weight is faster and noisier. */
#define CBOW_WEIGHT 1.25f
#define SKIP_GRAM_WEIGHT 2.0f

static int round_up_to_even(float value) { return 2 * (int)(value / 2 + 0.999f); }

void w2v_restart_negatives(w2v_worker *worker) {
    const w2v_run *run = worker->run;
    w2v_negatives *negatives = &worker->negatives;
    /* Every lane updates a negative, so reduce its weight where the lane count cannot shrink. */
    float lane_count = run->cbow ? W2V_LANES : (float)w2v_get_lane_count(worker);
    float fraction = fminf(fmaxf(w2v_get_batch_fraction(worker) * W2V_LANES, 1) / lane_count, 1);
    float weight = fraction * (run->cbow ? CBOW_WEIGHT : SKIP_GRAM_WEIGHT);
    negatives->per_prediction = (float)run->negative / weight;
    negatives->retired_count = 0;
    refill_negatives(worker, 0);
}

void w2v_predict_centers(w2v_worker *worker, w2v_centers centers, const float *active_mask) {
    w2v_batch *batch = &worker->batch;
    w2v_negatives *negatives = &worker->negatives;
    const w2v_kept_words *words = &worker->words;
    float *lane_rows[W2V_LANES];
    uint32_t lane_row_ids[W2V_LANES];
    for (int lane = 0; lane < W2V_LANES; lane++) {
        int center = w2v_get_center(centers, lane);
        lane_row_ids[lane] = words->rows[center];
        lane_rows[lane] = words->outputs[center];
        batch->prefetch_rows[0][lane] = words->outputs[center + W2V_PREFETCH_BATCHES];
    }
    batch->prefetch_count = 1;
    batch->lane_rows = lane_rows;
    batch->lane_row_ids = lane_row_ids;
    batch->adds_errors = worker->run->hs_weights != NULL;
    w2v_lanes predictions = *(w2v_lanes *)worker->weights = *(const w2v_lanes *)active_mask;
    w2v_lanes *weights = w2v_get_shared_weights(worker);
    int negative = worker->run->negative, remaining = round_up_to_even(negatives->per_prediction);
    float scale = (float)negative / (float)remaining;
    worker->totals.weight += w2v_sum_lanes(predictions) * (float)(1 + negative);
    for (int count; remaining && !w2v_is_stopped(worker->run); remaining -= count) {
        count = batch->shared_count = w2v_min(remaining, MAX_NEGATIVES);
        int start = consume_negatives(worker, count);
        batch->shared_rows = negatives->vectors + start;
        batch->shared_ids = negatives->rows + start;
        batch->prefetch_shared =
            batch->shared_rows + W2V_PREFETCH_BATCHES * negatives->retired_count;
        set_negative_weights(worker, start, count, predictions, scale, lane_row_ids, NULL,
                             W2V_LANES, weights);
        w2v_train_batch(worker);
        batch->lane_rows = NULL;
        batch->adds_errors = true;
    }
    retire_negatives(worker, negatives->consumed_count);
}

/* Zero each of four centers' `weights` unless its entry in `lines` is `line`. */
static inline w2v_floats mask_by_line(w2v_floats weights, const int32_t *lines, int32_t line) {
    typedef int32_t ints __attribute__((vector_size(16), aligned(4), may_alias));
    return (w2v_floats)((ints)weights & (*(const ints *)lines == line));
}

/* A memcpy of constant length is inlined. Both arrays have capacity for the overrun. */
static inline void copy_rows(float **target, float *const *source, int count) {
    enum { STEP = 16 };
    _Static_assert(MAX_CONTEXT_WORDS % STEP == 0 && MAX_NEGATIVES % STEP == 0, "copy overrun");
    for (int i = 0; i < count; i += STEP) memcpy(target + i, source + i, STEP * sizeof *target);
}

/* Train the context words [start, start + count) and their negatives. */
static float predict_context_range(w2v_worker *worker, int center, int start, int count,
                                   const w2v_lanes *window_weights) {
    w2v_batch *batch = &worker->batch;
    w2v_negatives *negatives = &worker->negatives;
    const w2v_kept_words *words = &worker->words;
    const int32_t *lines = words->lines;
    int32_t center_lines[W2V_LANES]; /* an unused lane matches no line */
    for (int lane = 0; lane < W2V_LANES; lane++)
        center_lines[lane] = lane < batch->lane_count ? lines[center + lane] : INT32_MIN;
    w2v_lanes positives[MAX_CONTEXT_WORDS + 1], predictions = {{0}, {0}};
    for (int i = 0; i < count; i++) {
        positives[i].low = mask_by_line(window_weights[i].low, center_lines, lines[start + i]);
        positives[i].high =
            mask_by_line(window_weights[i].high, center_lines + 4, lines[start + i]);
        predictions = w2v_add_lanes(predictions, positives[i]);
    }
    float total = w2v_sum_lanes(predictions);
    if (!total) return 0;
    /* Sample in proportion to a lane's mean prediction count, which is lower on short lines. */
    w2v_lanes squares = {predictions.low * predictions.low, predictions.high * predictions.high};
    int negative = worker->run->negative;
    float weighted_mean = w2v_sum_lanes(squares) / total;
    int remaining = w2v_max(round_up_to_even(negatives->per_prediction * weighted_mean), 2);
    float scale = (float)negative / (float)remaining;
    worker->totals.weight += total * (float)(1 + negative);

    float *rows[MAX_SHARED_ROWS], *prefetch_rows[MAX_SHARED_ROWS];
    uint32_t ids[MAX_SHARED_ROWS];
    batch->shared_rows = rows;
    batch->shared_ids = ids;
    memcpy(ids, words->rows + start, MAX_CONTEXT_WORDS * sizeof *ids);
    batch->prefetch_shared = prefetch_rows;
    w2v_lanes *weights = w2v_get_shared_weights(worker);
    positives[count] = (w2v_lanes){{0}, {0}}; /* pads the row count to even */
    int positive_count = count + count % 2;
    for (int i = 0; i < positive_count; i++) weights[i] = positives[i];
    copy_rows(rows, words->outputs + start, positive_count);
    copy_rows(prefetch_rows, words->outputs + start + W2V_PREFETCH_BATCHES * W2V_LANES,
              positive_count);
    for (int draw_count; remaining && !w2v_is_stopped(worker->run); remaining -= draw_count) {
        draw_count = w2v_min(remaining, MAX_NEGATIVES);
        int draw_start = consume_negatives(worker, draw_count);
        float *const *vectors = negatives->vectors + draw_start;
        copy_rows(rows + positive_count, vectors, draw_count);
        memcpy(ids + positive_count, negatives->rows + draw_start, MAX_NEGATIVES * sizeof *ids);
        copy_rows(prefetch_rows + positive_count,
                  vectors + W2V_PREFETCH_BATCHES * negatives->retired_count, draw_count);
        set_negative_weights(worker, draw_start, draw_count, predictions, scale,
                             words->rows + start, positives, count, weights + positive_count);
        batch->shared_count = positive_count + draw_count;
        batch->positive_count = positive_count;
        w2v_train_batch(worker);
        positive_count = 0;
    }
    return total;
}

float w2v_predict_context_words(w2v_worker *worker, int center, int start, int stop,
                                const float *weights) {
    const w2v_negatives *negatives = &worker->negatives;
    /* Split the context so that each kernel call has positives together with their negatives. */
    float per_word = fmaxf(negatives->per_prediction, 2) * worker->plan->mean_weight;
    float word_capacity = (float)MAX_NEGATIVES / per_word;
    int max_count = w2v_min(w2v_max(1, (int)word_capacity), MAX_CONTEXT_WORDS);
    float total = 0;
    const w2v_lanes *window_weights = (const w2v_lanes *)weights;
    for (int count; start < stop; start += count, window_weights += count) {
        count = stop - start;
        if (count > max_count) count = w2v_min(max_count, (count + 3) / 4 * 2);
        total += predict_context_range(worker, center, start, count, window_weights);
    }
    retire_negatives(worker, (negatives->consumed_count + SKIP_GRAM_USES - 1) / SKIP_GRAM_USES);
    return total;
}
