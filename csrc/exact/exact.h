/* The exact engine: with one thread, its vectors are bit-identical to word2vec.c's.
 *
 * The rows that word2vec.c accesses depend on its RNG and never on the weights. So walk.c queues
 * the predictions in advance, and step.c computes them in word2vec.c's order while it prefetches
 * the rows of the next ones. */
#ifndef W2V_EXACT_H
#define W2V_EXACT_H

#include "model/run.h"
#include "sampling/unigram.h"

#define W2V_SIGMOID_STEPS 1000
#define W2V_SIGMOID_LIMIT 6

typedef struct {
    w2v_run *run;
    w2v_unigram unigram;
    bool subsamples;
    uint64_t vocabulary_total; /* the sum of the counts, including </s> */
    uint64_t thread_count;
    float sigmoid[W2V_SIGMOID_STEPS];
    float losses[2][W2V_SIGMOID_STEPS]; /* by label */

    /* All threads advance one schedule. */
    _Atomic uint64_t tokens_done;
    _Atomic float alpha;
} w2v_exact_plan;

typedef struct {
    float alpha;
    uint32_t center;
    int input_count;
    uint32_t *rows; /* `input_count` inputs, then the run's `negative` negatives */
} w2v_prediction;

typedef struct w2v_exact_worker w2v_exact_worker;

/* `run`, `subsamples` and `thread_count` must already be set. */
w2v_status w2v_exact_plan_init(w2v_exact_plan *plan, const uint64_t *counts, double exponent);

/* Initialize input rows [start, stop). */
void w2v_exact_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop);

/* NULL if allocation fails. */
w2v_exact_worker *w2v_exact_worker_new(w2v_exact_plan *plan, uint64_t thread_index);
void w2v_exact_worker_free(w2v_exact_worker *worker);

/* Train this thread's shard of an epoch, unless the run is stopped or the loss is not finite. */
w2v_status w2v_exact_worker_run(w2v_exact_worker *worker, w2v_totals *totals);

/* Train the predictions in order. `scratch` is two rows. */
void w2v_exact_train(const w2v_exact_plan *plan, const w2v_prediction *predictions, int count,
                     float *scratch, w2v_totals *totals);

#endif
