/* The fast engine's setup, and its Hogwild loop: claim a block, train it, merge the hot rows. */
#include <math.h>
#include <stdlib.h>

#include "fast/batch.h"

/* A thread merges its hot rows after all threads together have trained about BLOCKS_BETWEEN_MERGES
 * blocks. The per-thread minimum bounds the cost of merging. */
enum { BLOCKS_BETWEEN_MERGES = 16, MIN_BLOCKS_PER_THREAD = 4 };

w2v_status w2v_plan_init(w2v_plan *plan, const double *unigram) {
    const w2v_run *run = plan->run;
    plan->block_order = calloc(run->corpus.count + 1, sizeof *plan->block_order);
    plan->workers = calloc(plan->worker_count, sizeof *plan->workers);
    if (!plan->block_order || !plan->workers || !w2v_init_context_weights(plan))
        return W2V_NO_MEMORY;
    for (uint32_t i = 0; i < plan->worker_count; i++)
        if (!(plan->workers[i] = w2v_worker_new(plan, i))) return W2V_NO_MEMORY;
    return run->output_weights ? w2v_alias_build(&plan->unigram, unigram, run->row_count) : W2V_OK;
}

void w2v_plan_free(w2v_plan *plan) {
    for (uint32_t i = 0; plan->workers && i < plan->worker_count; i++)
        w2v_worker_free(plan->workers[i]);
    free(plan->workers);
    free(plan->block_order);
    free(plan->context_weights);
    w2v_alias_free(&plan->unigram);
}

void w2v_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop) {
    /* word2vec.c's 0.5 / dim converges more slowly, and loses half a point of accuracy. */
    float bound = (float)(1 / sqrt(run->dim));
    for (uint32_t row = start; row < stop; row++) {
        uint64_t state = w2v_rng_seed(run->seed, row);
        float *values = run->input_weights + row * w2v_get_stride(run->dim);
        for (int i = 0; i < run->dim; i++)
            values[i] = ((float)w2v_rng_next32(&state) * 0x1p-31f - 1) * bound;
    }
}

void w2v_plan_shuffle(w2v_plan *plan, uint64_t epoch) {
    const w2v_run *run = plan->run;
    uint64_t state = w2v_seed_epoch_stream(plan, epoch, run->corpus.count);
    for (uint64_t block = 0; block < run->corpus.count; block++) {
        uint64_t swap_index = w2v_rng_next_below(&state, (uint32_t)block + 1);
        plan->block_order[block] = plan->block_order[swap_index];
        plan->block_order[swap_index] = block;
    }
}

static void merge_views(w2v_worker *worker) {
    for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++)
        w2v_view_merge_hot_rows(&worker->views[matrix], worker->plan->kernels, worker->run->dim);
}

/* Claim blocks from an atomic counter, and never wait for another thread. */
static w2v_status run_hogwild(w2v_worker *worker) {
    w2v_run *run = worker->run;
    int worker_count = (int)worker->plan->worker_count;
    int period = w2v_max(BLOCKS_BETWEEN_MERGES / worker_count, MIN_BLOCKS_PER_THREAD);
    for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++)
        w2v_view_copy_hot_rows(&worker->views[matrix]);
    for (uint64_t trained_count = 1; !w2v_is_stopped(run); trained_count++) {
        uint64_t block_index = run->claimed_block_count++;
        if (block_index >= run->stop_block) break;
        w2v_status status = w2v_train_block(worker, block_index);
        if (status) return status;
        if (trained_count % (uint64_t)period == 0) merge_views(worker);
    }
    merge_views(worker);
    return W2V_OK;
}

w2v_status w2v_run_worker(w2v_plan *plan, uint32_t thread_index, w2v_totals *totals) {
    w2v_worker *worker = plan->workers[thread_index];
    worker->totals = (w2v_totals){0};
    w2v_status status = plan->merge_scales ? w2v_run_synchronous(worker) : run_hogwild(worker);
    *totals = worker->totals;
    return status;
}
