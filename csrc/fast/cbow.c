/* Train a block in CBOW. Each lane traverses its own shard of the block, and a batch has one center
 * word from each. The lanes are far apart in the text, so a shared negative does not update the
 * same context twice. The windows of several batches are averaged together, as a tile. */
#include "fast/batch.h"

/* Split one lane's centers [start, start + length) into a chunk for each line, and clear
 * `active_mask` for the centers that have no context. */
static inline void append_chunks(w2v_worker *worker, int lane, int start, int length,
                                 float active_mask[][W2V_LANES]) {
    const w2v_kept_words *words = &worker->words;
    w2v_cbow_tile *tile = &worker->tile;
    int stop = w2v_min(start + length, words->count);
    for (int center = start; center < stop;) {
        const int16_t *line = words->line_starts + words->lines[center];
        w2v_tile_chunk *chunk = &tile->chunks[tile->chunk_count++];
        chunk->center_start = center;
        chunk->center_stop = w2v_min(stop, line[1]);
        chunk->word_start = w2v_max(center - tile->radius, line[0]);
        chunk->word_stop = w2v_min(chunk->center_stop + tile->radius, line[1]);
        chunk->errors = w2v_get_tile_row(worker, lane, center - start);
        chunk->hidden = w2v_get_tile_row(worker, lane, center - start + 1);
        chunk->error_steps = worker->error_steps[lane] + (center - start);
        active_mask[center - start][lane] = line[1] - line[0] > 1;
        center = chunk->center_stop;
    }
    for (int step = w2v_max(stop - start, 0); step < length; step++) active_mask[step][lane] = 0;
}

/* Add each word's step, the sum of the error steps within its radius, to the step table. Returns
 * the updated `max_step`. */
static inline float add_chunk_steps(w2v_worker *worker, const w2v_tile_chunk *chunk,
                                    float max_step) {
    const w2v_kept_words *words = &worker->words;
    int radius = worker->tile.radius, length = chunk->center_stop - chunk->center_start;
    float sums[W2V_MAX_TILE_STEPS + 1]; /* of the first 0, 1, ... errors' steps */
    sums[0] = 0;
    for (int i = 0; i < length; i++) sums[i + 1] = sums[i] + chunk->error_steps[i];
    for (int word = chunk->word_start; word < chunk->word_stop; word++) {
        int i = word - chunk->center_start;
        float step = sums[w2v_min(i + radius + 1, length)] - sums[w2v_max(i - radius, 0)];
        max_step = w2v_add_step(&worker->batch.step_table, words->rows[word],
                                step * words->lr_scales[word], max_step);
    }
    return max_step;
}

/* Set the tile's `lr_scales`. All its centers are scored before any input row changes, so the step
 * limit treats the tile as one batch. */
static void limit_tile_steps(w2v_worker *worker) {
    const w2v_kept_words *words = &worker->words;
    w2v_cbow_tile *tile = &worker->tile;
    w2v_step_table *table = &worker->batch.step_table;
    const uint32_t *rows = words->rows;
    const w2v_tile_chunk *end = tile->chunks + tile->chunk_count, *chunk;
    float max_step = 0, limit = worker->batch.max_input_step;
    for (chunk = tile->chunks; chunk < end; chunk++)
        max_step = add_chunk_steps(worker, chunk, max_step);
    bool is_limited = max_step > limit;
    tile->lr_scales = is_limited ? words->limited_lr_scales : words->lr_scales;
    for (chunk = tile->chunks; is_limited && chunk < end; chunk++)
        for (int word = chunk->word_start; word < chunk->word_stop; word++)
            words->limited_lr_scales[word] =
                words->lr_scales[word] * w2v_get_step_scale(table, rows[word], limit);
    for (chunk = tile->chunks; chunk < end; chunk++)
        w2v_clear_steps(table, rows + chunk->word_start, chunk->word_stop - chunk->word_start);
}

void w2v_train_cbow(w2v_worker *worker) {
    const w2v_run *run = worker->run;
    const w2v_kept_words *words = &worker->words;
    w2v_batch *batch = &worker->batch;
    w2v_cbow_tile *tile = &worker->tile;
    int shard_length = (words->count + W2V_LANES - 1) / W2V_LANES;
    /* A longer tile visits each row less often, which matters most for wide windows. */
    int step_count = w2v_min(w2v_max(run->window, W2V_MAX_TILE_STEPS / 2), W2V_MAX_TILE_STEPS);
    float fraction = w2v_get_batch_fraction(worker), input_lr_scale = worker->plan->input_lr_scale;
    if (fraction < input_lr_scale)
        step_count = w2v_max((int)((float)step_count * fraction / input_lr_scale), 1);
    tile->rows = words->inputs;
    tile->decays = words->decays;
    tile->prefetch_distance = 2 * step_count + words->radius;
    for (int start = 0; start < shard_length && !w2v_is_stopped(run); start += step_count) {
        step_count = w2v_min(step_count, shard_length - start);
        float active_mask[W2V_MAX_TILE_STEPS][W2V_LANES];
        for (int step = 0; step < step_count; step++)
            for (int lane = 0; lane < W2V_LANES; lane++) active_mask[step][lane] = 1;
        tile->radius = w2v_min(w2v_sample_radius(worker), words->radius);
        tile->chunk_count = 0;
        for (int lane = 0; lane < W2V_LANES; lane++)
            append_chunks(worker, lane, start + lane * shard_length, step_count, active_mask);
        worker->plan->kernels->average_windows(tile);
        w2v_set_alpha(worker, start, shard_length);
        for (int step = 0; step < step_count; step++) {
            for (int lane = 0; lane < W2V_LANES; lane++) {
                batch->errors[lane] = w2v_get_tile_row(worker, lane, step);
                batch->hidden[lane] = w2v_get_tile_row(worker, lane, step + 1);
                worker->totals.predictions += active_mask[step][lane] != 0;
            }
            w2v_centers centers = {start + step, shard_length};
            if (run->hs_weights) w2v_predict_by_path(worker, centers, active_mask[step]);
            if (run->output_weights) w2v_predict_centers(worker, centers, active_mask[step]);
            for (int lane = 0; lane < W2V_LANES; lane++)
                worker->error_steps[lane][step] = batch->error_steps[lane];
        }
        limit_tile_steps(worker);
        tile->alpha = batch->alpha;
        worker->plan->kernels->scatter_errors(tile);
    }
}
