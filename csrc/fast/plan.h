/* The fast engine. Each thread runs one worker, and the workers partition an epoch's blocks, so
 * every token is trained exactly once for any thread count. */
#ifndef W2V_PLAN_H
#define W2V_PLAN_H

#include "kernels/kernels.h"
#include "sampling/alias.h"

enum { W2V_INPUT, W2V_OUTPUT, W2V_NODES, W2V_MATRIX_COUNT };

/* A synchronous round trains the blocks before `stop_block`, then merges rows [0, row_count). */
typedef struct {
    uint64_t stop_block, row_count;
} w2v_round;

typedef struct w2v_worker w2v_worker;

typedef struct {
    w2v_run *run;
    /* With float16 kernels, two matrices are stored consecutively in `input_weights`. */
    const w2v_kernels *kernels;
    uint32_t worker_count, hot_row_count;
    const float *merge_scales; /* [W2V_MATRIX_COUNT][row_count]; NULL selects Hogwild mode */
    uint8_t *changed; /* [W2V_MATRIX_COUNT][row_count], set for each trained row; or NULL */
    /* An input row's steps are scaled by lr_multipliers[row >> multiplier_shift]. weight_decays
     * has the same index, and gives the coefficient of its L2 penalty at each occurrence. */
    const float *lr_multipliers, *weight_decays;
    int multiplier_shift;
    uint64_t rank; /* each MPI rank has its own RNG streams */

    /* These may change between segments. */
    float alpha; /* decays to 0 over `epoch_count` */
    uint64_t epoch_count, epochs_done;
    float input_lr_scale;    /* multiplies the learning rate of input rows */
    const w2v_round *rounds; /* the last ends the segment, and merges every row */

    w2v_alias unigram;
    int margin;             /* context words on each side of a skip-gram batch */
    float *context_weights; /* [margin + W2V_LANES + margin][W2V_LANES], and a spare row */
    float mean_weight;      /* of `context_weights` */
    uint64_t *block_order;  /* for this epoch */
    w2v_worker **workers;
    char padding[W2V_CACHE_LINE];
    _Atomic uint64_t arrival_count; /* at the barrier of synchronous mode */
} w2v_plan;

/* Each epoch has its own family of RNG streams, distinct from those of the initial weights. */
static inline uint64_t w2v_seed_epoch_stream(const w2v_plan *plan, uint64_t epoch, uint64_t index) {
    return w2v_rng_seed(w2v_rng_seed(~plan->run->seed, epoch + (plan->rank << 32)), index);
}

/* The fields up to `rank` must be set. `unigram` is each row's probability as a negative. */
w2v_status w2v_plan_init(w2v_plan *plan, const double *unigram);
void w2v_plan_free(w2v_plan *plan);

/* Initialize input rows [start, stop). */
void w2v_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop);

/* Choose the order of the blocks for an epoch. No worker may be running. */
void w2v_plan_shuffle(w2v_plan *plan, uint64_t epoch);

/* Run one worker until the segment is over, the run is stopped, or the loss is not finite. */
w2v_status w2v_run_worker(w2v_plan *plan, uint32_t thread_index, w2v_totals *totals);

#endif
