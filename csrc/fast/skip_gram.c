/* Train a block in skip-gram, once for each objective. A hidden vector is an input row itself. */
#include <math.h>
#include <stdlib.h>

#include "fast/batch.h"

/* In word2vec.c each context word predicts the center. The reverse direction trains the same pairs,
 * with one hidden vector instead of many. A batch is adjacent centers, whose context words mostly
 * overlap and can be shared rows, like the negatives.
 *
 * word2vec.c's sampled window trains a pair with a probability that falls with its distance. A
 * batch trains the pairs within `margin` of its centers, and batches start at a random offset,
 * which gives a pair a higher probability. The pair's weight corrects for this. */
bool w2v_init_context_weights(w2v_plan *plan) {
    const w2v_run *run = plan->run;
    int window = run->window;
    int margin = run->fixed_window ? window : w2v_max(window + 1 - W2V_LANES, 1);
    plan->margin = w2v_min(margin, W2V_BLOCK_TOKENS);
    size_t count = (size_t)(W2V_LANES + 2 * plan->margin) * W2V_LANES;
    float *weight = plan->context_weights = calloc(count + W2V_LANES, sizeof *weight);
    if (!weight) return false;
    for (int word = -plan->margin; word < W2V_LANES + plan->margin; word++) {
        for (int lane = 0; lane < W2V_LANES; lane++, weight++) {
            int distance = abs(word - lane);
            if (!distance || distance > window) continue;
            double target = run->fixed_window ? 1 : (double)(window - distance + 1) / window;
            double probability = fmin((double)(margin - distance + W2V_LANES) / W2V_LANES, 1);
            *weight = (float)(target / probability);
            plan->mean_weight += *weight / (float)count;
        }
    }
    return true;
}

static double train_negative_sampling(w2v_worker *worker) {
    const w2v_kept_words *words = &worker->words;
    const int32_t *lines = words->lines;
    w2v_batch *batch = &worker->batch;
    int margin = worker->plan->margin;
    double pair_count = 0;
    int lane_count = batch->lane_count = w2v_get_lane_count(worker);
    batch->lane_rows = NULL;
    int offset = -(int)w2v_rng_next_below(&worker->rng_state, W2V_LANES);
    for (int center = offset; center < words->count; center += W2V_LANES) {
        if (w2v_is_stopped(worker->run)) break;
        w2v_set_alpha(worker, w2v_max(center, 0), words->count);
        int last_center = center + W2V_LANES - 1, start = center - 1, stop = last_center + 2;
        while (start > center - margin && lines[start - 1] == lines[center]) start--;
        while (stop <= last_center + margin && lines[stop] == lines[last_center]) stop++;
        const float *weights = worker->plan->context_weights;
        weights += (start - center + margin) * W2V_LANES;
        for (int word = center; word <= last_center; word += lane_count, weights += lane_count) {
            float *const *inputs = words->inputs + word;
            memcpy(batch->hidden, inputs, sizeof batch->hidden);
            inputs += W2V_PREFETCH_BATCHES * W2V_LANES;
            memcpy(batch->prefetch_rows, inputs, sizeof *batch->prefetch_rows);
            batch->prefetch_count = 1;
            batch->input_ids = words->rows + word;
            batch->input_lr_scales = words->lr_scales + word;
            memcpy(batch->input_decays, words->decays + word, sizeof batch->input_decays);
            pair_count += w2v_predict_context_words(worker, word, start, stop, weights);
        }
    }
    return pair_count;
}

/* Drawing a batch's centers from distant shards of the block gains half a point of accuracy. */
static double train_hierarchical_softmax(w2v_worker *worker) {
    int shard_length = (worker->words.count + W2V_LANES - 1) / W2V_LANES;
    double pair_count = 0;
    for (int start = 0; start < shard_length && !w2v_is_stopped(worker->run); start++) {
        w2v_set_alpha(worker, start, shard_length);
        pair_count += w2v_predict_by_shared_path(worker, (w2v_centers){start, shard_length});
    }
    return pair_count;
}

void w2v_train_skip_gram(w2v_worker *worker) {
    double pair_count = 0;
    if (worker->run->hs_weights) pair_count = train_hierarchical_softmax(worker);
    if (worker->run->output_weights) pair_count = train_negative_sampling(worker);
    worker->totals.predictions += (uint64_t)(pair_count + 0.5);
}
