/* A worker's buffer of negative samples: fill it, consume it, and weight the samples. */
#ifndef W2V_NEGATIVES_H
#define W2V_NEGATIVES_H

#include "fast/batch.h"

enum {
    MAX_NEGATIVES = 48, /* in one kernel call, so that they stay in the first-level cache */
    MAX_CONSUMED = 128, /* a batch that consumes more retires the earlier ones */
};

static void refill_negatives(w2v_worker *worker, int kept_count) {
    w2v_negatives *negatives = &worker->negatives;
    uint32_t *rows = negatives->rows;
    memmove(rows, rows + W2V_NEGATIVE_CAPACITY - kept_count, (size_t)kept_count * sizeof *rows);
    memmove(negatives->vectors, negatives->vectors + W2V_NEGATIVE_CAPACITY - kept_count,
            (size_t)kept_count * sizeof *negatives->vectors);
    const w2v_alias unigram = worker->plan->unigram;
    uint64_t rng_state = worker->rng_state;
    /* Advance a copy of the RNG state to prefetch the buckets that the next loop reads. */
    for (int i = kept_count; i < W2V_NEGATIVE_CAPACITY; i++) {
        __builtin_prefetch(unigram.buckets + w2v_rng_next_below(&rng_state, unigram.bucket_count));
        w2v_rng_next(&rng_state);
    }
    rng_state = worker->rng_state;
    for (int i = kept_count; i < W2V_NEGATIVE_CAPACITY; i++)
        rows[i] = w2v_alias_sample(&unigram, &rng_state);
    w2v_view_claim_rows(&worker->output, rows + kept_count, W2V_NEGATIVE_CAPACITY - kept_count);
    w2v_view_find_rows(&worker->output, rows + kept_count, W2V_NEGATIVE_CAPACITY - kept_count,
                       negatives->vectors + kept_count);
    worker->rng_state = rng_state;
    negatives->start = 0;
}

/* Discard the first `count` consumed negatives. The next batch reuses the others. */
static void retire_negatives(w2v_worker *worker, int count) {
    w2v_negatives *negatives = &worker->negatives;
    negatives->start += count;
    negatives->retired_count = w2v_min(count, MAX_NEGATIVES);
    negatives->consumed_count = 0;
    int lookahead = MAX_CONSUMED + (W2V_PREFETCH_BATCHES + 1) * MAX_NEGATIVES;
    if (negatives->start + lookahead > W2V_NEGATIVE_CAPACITY)
        refill_negatives(worker, W2V_NEGATIVE_CAPACITY - negatives->start);
}

/* Consume `count` negatives, tag them with a new generation, and return their buffer index. */
static inline int consume_negatives(w2v_worker *worker, int count) {
    w2v_negatives *negatives = &worker->negatives;
    if (negatives->consumed_count + count > MAX_CONSUMED)
        retire_negatives(worker, negatives->consumed_count);
    int start = negatives->start + negatives->consumed_count;
    negatives->consumed_count += count;
    uint8_t generation = ++negatives->generation;
    for (int i = start; i < start + count; i++)
        negatives->generations[negatives->rows[i] % W2V_GENERATION_SLOTS] = generation;
    return start;
}

/* Set `weights` for the `count` negatives at buffer index `start`. As in word2vec.c, a word is
 * never a negative for its own prediction; the generations avoid most searches. `positives` has
 * the lane weights of `positive_ids`, or is NULL if lane i predicts only positive_ids[i]. */
static inline __attribute__((always_inline)) void set_negative_weights(
    w2v_worker *worker, int start, int count, w2v_lanes predictions, float scale,
    const uint32_t *positive_ids, const w2v_lanes *positives, int positive_count,
    w2v_lanes *weights) {
    const w2v_negatives *negatives = &worker->negatives;
    for (int i = 0; i < count; i++) weights[i] = w2v_scale_lanes(predictions, -scale);
    for (int word = 0; word < positive_count; word++) {
        uint32_t row = positive_ids[word];
        uint8_t generation = negatives->generations[row % W2V_GENERATION_SLOTS];
        if (__builtin_expect(generation != negatives->generation, 1)) continue;
        w2v_lanes excluded = w2v_scale_lanes(positives ? positives[word] : predictions, scale);
        for (int lane = 0; !positives && lane < W2V_LANES; lane++)
            if (lane != word) ((float *)&excluded)[lane] = 0;
        for (int i = 0; i < count; i++) {
            if (negatives->rows[start + i] != row) continue;
            weights[i] = w2v_add_lanes(weights[i], excluded);
            worker->totals.weight -= w2v_sum_lanes(excluded);
        }
    }
}

#endif
