/* Subsample a block of corpus ids, and look up the rows of the kept words. */
#include "fast/worker.h"

enum { PREFETCH_DISTANCE = 96 }; /* in tokens; hides the memory latency */

/* Store the kept words' rows and lines, and return their count. The decision to keep a word is
 * unpredictable, so the loop is branchless. */
static int subsample_tokens(w2v_worker *worker) {
    const uint32_t *ids = worker->block.ids;
    uint32_t *rows = worker->words.rows;
    int32_t *lines = worker->words.lines;
    int16_t *line_ends = worker->words.line_starts + 1;
    int token_count = (int)worker->block.count;
    const w2v_token_info *token_infos = worker->run->token_infos;
    uint64_t rng_state = worker->rng_state;
    int word_count = 0, kept_count = 0, line = 0;
    for (int i = 0; i < token_count; i++) {
        if (i + PREFETCH_DISTANCE < token_count)
            __builtin_prefetch(token_infos + ids[i + PREFETCH_DISTANCE]);
        w2v_token_info token = token_infos[ids[i]];
        uint32_t row = token.row;
        int is_word = (row != W2V_NO_WORD) & (row != W2V_EOS_ID);
        rows[kept_count] = row;
        lines[kept_count] = line;
        word_count += is_word;
        kept_count += is_word & (w2v_rng_next32(&rng_state) <= token.keep_threshold);
        line_ends[line] = (int16_t)kept_count;
        line += row == W2V_EOS_ID;
    }
    worker->rng_state = rng_state;
    worker->totals.words += (uint64_t)word_count;
    worker->totals.kept += (uint64_t)kept_count;
    return kept_count;
}

/* The largest distance, up to the window, between two words of one line. */
static int find_max_radius(const int32_t *lines, int count, int window) {
    int radius = 0;
    for (int i = 0; radius < window && i + radius + 1 < count;) {
        if (lines[i] == lines[i + radius + 1])
            radius++;
        else
            i++;
    }
    return radius;
}

static void claim_paths(w2v_worker *worker, const uint32_t *rows, int count) {
    const w2v_tree tree = worker->run->tree;
    uint32_t nodes[W2V_BLOCK_TOKENS];
    int node_count = 0;
    for (int i = 0; i < count; i++) {
        for (uint64_t step = tree.starts[rows[i]]; step < tree.starts[rows[i] + 1]; step++)
            nodes[node_count++] = tree.steps[step] / 2;
        if (i + 1 < count && node_count + W2V_MAX_PATH <= W2V_BLOCK_TOKENS) continue;
        w2v_view_claim_rows(&worker->nodes, nodes, node_count);
        node_count = 0;
    }
}

void w2v_subsample_block(w2v_worker *worker) {
    w2v_kept_words *words = &worker->words;
    uint32_t *rows = words->rows;
    int count = words->count = subsample_tokens(worker);
    words->radius = find_max_radius(words->lines, count, worker->run->window);
    int padding = words->radius + W2V_OVERRUN, padded_count = count + 2 * padding;
    for (int i = 0; i < padding; i++) {
        rows[-1 - i] = rows[count + i] = W2V_EOS_ID;
        words->lines[-1 - i] = -1 - 2 * i;
        words->lines[count + i] = -2 - 2 * i;
    }
    worker->paths[0].centers = worker->paths[1].centers = NULL; /* invalidate the cached paths */

    w2v_view_claim_rows(&worker->input, rows, count);
    w2v_view_claim_rows(&worker->output, rows, count);
    if (w2v_view_needs_claims(&worker->nodes)) claim_paths(worker, rows, count);
    w2v_view_find_rows(&worker->input, rows - padding, padded_count, words->inputs - padding);
    if (worker->output.global_weights)
        w2v_view_find_rows(&worker->output, rows - padding, padded_count, words->outputs - padding);
    const float *lr_multipliers = worker->plan->lr_multipliers;
    const float *weight_decays = worker->plan->weight_decays;
    float *lr_scales = words->lr_scales, input_lr_scale = worker->plan->input_lr_scale;
    int shift = worker->plan->multiplier_shift;
    for (int i = -padding; i < count + padding; i++) {
        lr_scales[i] = input_lr_scale * lr_multipliers[rows[i] >> shift];
        words->decays[i] = weight_decays[rows[i] >> shift];
    }
    /* Padding is not trained. */
    memset(words->decays - padding, 0, (size_t)padding * sizeof *words->decays);
    memset(words->decays + count, 0, (size_t)padding * sizeof *words->decays);
}
