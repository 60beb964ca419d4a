/* A fast-engine worker's memory, and its training of one block. */
#include <math.h>
#include <stdlib.h>

#include "fast/batch.h"

static w2v_status init_views(w2v_worker *worker) {
    const w2v_plan *plan = worker->plan;
    const w2v_run *run = worker->run;
    float *matrices[W2V_MATRIX_COUNT] = {run->input_weights, run->output_weights, run->hs_weights};
    w2v_status status = W2V_OK;
    for (size_t matrix = 0; matrix < W2V_MATRIX_COUNT && !status; matrix++) {
        if (!matrices[matrix]) continue;
        w2v_view *view = &worker->views[matrix];
        view->global_weights = matrices[matrix];
        view->stride = w2v_get_stride(run->dim);
        if (plan->kernels->convert_to_float16) {
            view->stride /= 2;
            view->global_weights =
                run->input_weights + (matrix == W2V_INPUT ? 0 : run->row_count * view->stride);
        }
        view->hot_row_count = plan->hot_row_count;
        if (plan->changed)
            view->changed = (_Atomic uint8_t *)plan->changed + matrix * run->row_count;
        status = w2v_view_init(view, run->row_count, plan->merge_scales != NULL);
    }
    return status;
}

static bool init_scratch(w2v_worker *worker) {
    int dim = worker->batch.dim = worker->tile.dim = worker->run->dim;
    size_t row_count = W2V_SCRATCH_ROWS + (W2V_MAX_TILE_STEPS + 1) * W2V_LANES;
    size_t bytes = row_count * w2v_get_stride(dim) * sizeof(float);
    if (!(worker->scratch = aligned_alloc(W2V_CACHE_LINE, bytes))) return false;
    worker->batch.scratch = memset(worker->scratch, 0, bytes);
    return true;
}

static bool init_words(w2v_worker *worker) {
    size_t padding = (size_t)w2v_min(worker->run->window, W2V_BLOCK_TOKENS) + W2V_OVERRUN;
    size_t length = W2V_BLOCK_TOKENS + 2 * padding;
    w2v_kept_words *words = &worker->words;
    worker->word_memory = malloc(length * (2 * sizeof *words->inputs + sizeof *words->rows +
                                           3 * sizeof *words->lr_scales + sizeof *words->lines));
    if (!worker->word_memory) return false;
    words->inputs = (float **)worker->word_memory + padding;
    words->outputs = words->inputs + length;
    words->rows = (uint32_t *)(words->outputs - padding + length) + padding;
    words->lr_scales = (float *)(words->rows + length);
    words->decays = words->lr_scales + length;
    words->limited_lr_scales = words->decays + length;
    words->lines = (int32_t *)(words->limited_lr_scales + length);
    return true;
}

w2v_worker *w2v_worker_new(w2v_plan *plan, uint32_t thread_index) {
    w2v_worker *worker = aligned_alloc(_Alignof(w2v_worker), sizeof *worker);
    if (!worker) return NULL;
    memset(worker, 0, sizeof *worker);
    worker->plan = plan;
    worker->thread_index = thread_index;
    worker->run = plan->run;
    if (!init_scratch(worker) || !init_words(worker) || init_views(worker)) {
        w2v_worker_free(worker);
        return NULL;
    }
    return worker;
}

void w2v_worker_free(w2v_worker *worker) {
    if (!worker) return;
    for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++) w2v_view_free(&worker->views[matrix]);
    free(worker->scratch);
    free(worker->word_memory);
    free(worker);
}

/* word2vec.c's schedule: linear decay to 0, with a lower bound. */
static float compute_alpha(const w2v_plan *plan, uint64_t block_index) {
    double elapsed =
        (double)plan->epochs_done + (double)block_index / (double)plan->run->corpus.count;
    return plan->alpha * (float)fmax(1 - elapsed / (double)plan->epoch_count, 1e-4);
}

w2v_status w2v_train_block(w2v_worker *worker, uint64_t block_index) {
    const w2v_plan *plan = worker->plan;
    w2v_run *run = worker->run;
    w2v_status status =
        w2v_block_read(&run->corpus, plan->block_order[block_index], &worker->block);
    if (status) return status;
    worker->rng_state = w2v_seed_epoch_stream(plan, run->epoch, block_index);
    worker->batch.dither = worker->tile.dither = (uint32_t)worker->rng_state;
    worker->learning_rate = compute_alpha(plan, block_index);
    worker->stop_alpha = compute_alpha(plan, block_index + 1);
    /* A smaller batch does not split one input row's pairs, so the limit must grow with alpha. */
    worker->batch.max_input_step = W2V_MAX_INPUT_STEP / w2v_get_batch_fraction(worker);
    /* An error's step grows with its Huffman path, and the limit is meant for 6 output rows. */
    if (run->cbow && run->hs_weights)
        worker->batch.max_input_step *= fmaxf(log2f((float)run->row_count) / 6, 1);
    w2v_subsample_block(worker);
    if (worker->words.radius) {
        if (run->output_weights) w2v_restart_negatives(worker);
        (run->cbow ? w2v_train_cbow : w2v_train_skip_gram)(worker);
    }
    if (!isfinite(worker->totals.loss)) w2v_stop_run(run);
    if (!worker->thread_index && worker->totals.predictions)
        run->recent_loss = (float)(worker->totals.loss / (double)worker->totals.predictions);
    for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++)
        if (worker->views[matrix].copies.out_of_memory) return W2V_NO_MEMORY;
    return W2V_OK;
}
