/* word2vec.c's traversal of the corpus. Every RNG call and the precision of every operation match
 * the original. So do its bugs, such as dropping the last sentence of an epoch. */
#include "exact/exact.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_SENTENCE = 1000,
    ALPHA_UPDATE_TOKENS = 10000,
    MAX_QUEUED = 512,
    MAX_QUEUED_ROWS = 8192, /* several times MAX_SENTENCE plus the largest `negative` */
};

struct w2v_exact_worker {
    w2v_exact_plan *plan;
    uint64_t thread_index, rng_state;
    w2v_totals totals;
    float *scratch;

    w2v_block block;
    size_t next_token;
    uint64_t next_block;
    uint64_t tokens_read, tokens_reported; /* in this epoch */
    w2v_status status;

    w2v_prediction queue[MAX_QUEUED];
    uint32_t queued_rows[MAX_QUEUED_ROWS];
    int queued_count, queued_row_count;
};

/* Seed 0 gives word2vec.c's states. */
static uint64_t get_initial_state(const w2v_run *run, uint64_t original_state) {
    return run->seed ? w2v_rng_seed(run->seed, original_state) : original_state;
}

w2v_status w2v_exact_plan_init(w2v_exact_plan *plan, const uint64_t *counts, double exponent) {
    for (int step = 0; step < W2V_SIGMOID_STEPS; step++) {
        float score = ((float)step / W2V_SIGMOID_STEPS * 2 - 1) * W2V_SIGMOID_LIMIT;
        float power = (float)exp(score);
        plan->sigmoid[step] = power / (power + 1);
        plan->losses[0][step] = log1pf(power);
        plan->losses[1][step] = log1pf(1 / power);
    }
    for (uint32_t row = 0; row < plan->run->row_count; row++) plan->vocabulary_total += counts[row];
    plan->alpha = plan->run->alpha;
    return w2v_unigram_build(&plan->unigram, counts, plan->run->row_count, exponent);
}

void w2v_exact_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop) {
    uint64_t state = w2v_rng_jump(get_initial_state(run, 1), (uint64_t)start * (uint64_t)run->dim);
    for (uint32_t row = start; row < stop; row++) {
        float *values = run->input_weights + row * w2v_get_stride(run->dim);
        for (int i = 0; i < run->dim; i++)
            values[i] = (float)((w2v_rng_next16(&state) / 65536.0 - 0.5) / run->dim);
    }
}

w2v_exact_worker *w2v_exact_worker_new(w2v_exact_plan *plan, uint64_t thread_index) {
    w2v_exact_worker *worker = calloc(1, sizeof *worker);
    float *scratch =
        aligned_alloc(W2V_CACHE_LINE, 2 * w2v_get_stride(plan->run->dim) * sizeof(float));
    if (!worker || !scratch) {
        free(worker);
        free(scratch);
        return NULL;
    }
    worker->plan = plan;
    worker->thread_index = thread_index;
    worker->rng_state = get_initial_state(plan->run, thread_index);
    worker->scratch = scratch;
    return worker;
}

void w2v_exact_worker_free(w2v_exact_worker *worker) {
    if (worker) free(worker->scratch);
    free(worker);
}

static bool read_block(w2v_exact_worker *worker) {
    w2v_run *run = worker->plan->run;
    if (worker->status || worker->next_block == run->corpus.count) return false;
    worker->status = w2v_block_read(&run->corpus, worker->next_block++, &worker->block);
    worker->next_token = 0;
    run->claimed_block_count++;
    return !worker->status;
}

/* Thread i of n starts i/n of the way into the corpus. */
static void seek_to_shard(w2v_exact_worker *worker) {
    uint64_t thread_count = worker->plan->thread_count;
    uint64_t scaled_offset = worker->plan->run->corpus.count * worker->thread_index;
    worker->next_block = scaled_offset / thread_count;
    worker->next_token = worker->block.count = 0;
    if (read_block(worker))
        worker->next_token = worker->block.count * (scaled_offset % thread_count) / thread_count;
    worker->tokens_read = worker->tokens_reported = 0;
}

/* Returns the sentence's length, or -1 if the corpus ended first. */
static int read_sentence(w2v_exact_worker *worker, uint32_t sentence[MAX_SENTENCE]) {
    const w2v_exact_plan *plan = worker->plan;
    int length = 0;
    while (length < MAX_SENTENCE) {
        if (worker->next_token == worker->block.count && !read_block(worker)) return -1;
        w2v_token_info token = plan->run->token_infos[worker->block.ids[worker->next_token++]];
        if (token.row == W2V_NO_WORD) continue;
        worker->tokens_read++;
        if (token.row == W2V_EOS_ID) break;
        worker->totals.words++;
        sentence[length] = token.row;
        length += !plan->subsamples || w2v_rng_next16(&worker->rng_state) <= token.keep_threshold;
    }
    return length;
}

static uint64_t report_tokens(w2v_exact_worker *worker) {
    uint64_t new_count = worker->tokens_read - worker->tokens_reported;
    worker->tokens_reported = worker->tokens_read;
    return atomic_fetch_add(&worker->plan->tokens_done, new_count) + new_count;
}

static void update_alpha(w2v_exact_worker *worker) {
    if (worker->tokens_read - worker->tokens_reported <= ALPHA_UPDATE_TOKENS) return;
    w2v_exact_plan *plan = worker->plan;
    float token_count = (float)report_tokens(worker), learning_rate = plan->run->alpha;
    float alpha = learning_rate *
                  (1 - token_count / (float)(plan->run->epoch_count * plan->vocabulary_total + 1));
    plan->alpha = alpha < learning_rate * 0.0001 ? (float)(learning_rate * 0.0001) : alpha;
}

static void train_queue(w2v_exact_worker *worker) {
    const w2v_exact_plan *plan = worker->plan;
    for (int i = 0; i < worker->queued_count; i++) {
        uint32_t *slots = worker->queue[i].rows + worker->queue[i].input_count;
        for (int j = 0; j < plan->run->negative; j++)
            slots[j] = w2v_unigram_resolve_slot(&plan->unigram, slots[j]);
    }
    w2v_exact_train(plan, worker->queue, worker->queued_count, worker->scratch, &worker->totals);
    worker->queued_count = worker->queued_row_count = 0;
    if (!isfinite(worker->totals.loss)) w2v_stop_run(plan->run);
}

/* Queue a prediction of sentence[center] from the other words in [start, stop). */
static void queue_prediction(w2v_exact_worker *worker, const uint32_t *sentence, int center,
                             int start, int stop) {
    w2v_exact_plan *plan = worker->plan;
    int negative = plan->run->negative, count = 0;
    if (worker->queued_count == MAX_QUEUED ||
        worker->queued_row_count + stop - start + negative > MAX_QUEUED_ROWS)
        train_queue(worker);
    uint32_t *rows = worker->queued_rows + worker->queued_row_count;
    for (int i = start; i < stop; i++) {
        rows[count] = sentence[i];
        count += i != center;
    }
    if (!count) return;
    for (int i = count; i < count + negative; i++)
        rows[i] = w2v_unigram_sample_slot(&plan->unigram, &worker->rng_state);
    float alpha = atomic_load_explicit(&plan->alpha, memory_order_relaxed);
    worker->queue[worker->queued_count++] = (w2v_prediction){alpha, sentence[center], count, rows};
    worker->queued_row_count += count + negative;
    worker->totals.predictions++;
}

static void queue_window(w2v_exact_worker *worker, const uint32_t *sentence, int length,
                         int center) {
    const w2v_run *run = worker->plan->run;
    int shrink = (int)(w2v_rng_next(&worker->rng_state) % (uint64_t)run->window);
    int radius = run->window - (run->fixed_window ? 0 : shrink);
    int start = w2v_max(center - radius, 0), stop = w2v_min(center + radius + 1, length);
    if (run->cbow)
        queue_prediction(worker, sentence, center, start, stop);
    else
        for (int i = start; i < stop; i++) queue_prediction(worker, sentence, center, i, i + 1);
}

w2v_status w2v_exact_worker_run(w2v_exact_worker *worker, w2v_totals *totals) {
    const w2v_exact_plan *plan = worker->plan;
    uint32_t sentence[MAX_SENTENCE];
    worker->totals = (w2v_totals){0};
    seek_to_shard(worker);
    while (!w2v_is_stopped(plan->run)) {
        int length = read_sentence(worker, sentence);
        if (length < 0 || worker->tokens_read > plan->vocabulary_total / plan->thread_count) break;
        worker->totals.kept += (uint64_t)length;
        /* As in word2vec.c, an empty sentence still advances the RNG, and alpha is updated only
         * after a sentence's first word. */
        for (int center = 0; center < w2v_max(length, 1) && !w2v_is_stopped(plan->run); center++) {
            queue_window(worker, sentence, length, center);
            update_alpha(worker);
        }
    }
    report_tokens(worker);
    train_queue(worker);
    *totals = worker->totals;
    return worker->status;
}
