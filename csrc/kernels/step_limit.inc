/* Apply the limit of step_limit.h to a batch's gradients. */

INLINE w2v_floats load_magnitudes(const float *values) {
    typedef int32_t quad_bits __attribute__((vector_size(16)));
    return (w2v_floats)((quad_bits)(*(const w2v_floats *)values) & INT32_MAX);
}

/* Scale `gradients`, which are [count][width], for the output rows with these `ids`. */
INLINE void scale_gradients(const w2v_step_table *table, float limit, const uint32_t *ids,
                            int count, int width, float *gradients) {
    for (int i = 0; i < count; i++, gradients += width) {
        float scale = w2v_get_step_scale(table, ids[i], limit);
        for (int lane = 0; lane < width; lane++) gradients[lane] *= scale;
    }
}

/* Limit the steps of the first `lane_row_count` lane rows and `shared_count` shared rows. */
INLINE void limit_output_steps(w2v_batch *batch, int lane_row_count, int shared_count) {
    w2v_step_table *table = &batch->step_table;
    const uint32_t *lane_ids = batch->lane_row_ids, *shared_ids = batch->shared_ids;
    float *lane_gradients = batch->gradients, *gradients = lane_gradients + W2V_SHARED_OFFSET;
    float max_step = 0, limit = W2V_MAX_OUTPUT_STEP;
    for (int i = 0; i < lane_row_count; i++)
        max_step = w2v_add_step(table, lane_ids[i], __builtin_fabsf(lane_gradients[i]), max_step);
    for (int i = 0; i < shared_count; i++) {
        const float *row = gradients + i * W2V_LANES;
        w2v_floats sums = load_magnitudes(row) + load_magnitudes(row + 4);
        float step = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        max_step = w2v_add_step(table, shared_ids[i], step, max_step);
    }
    if (max_step > limit) {
        scale_gradients(table, limit, lane_ids, lane_row_count, 1, lane_gradients);
        scale_gradients(table, limit, shared_ids, shared_count, W2V_LANES, gradients);
    }
    w2v_clear_steps(table, lane_ids, lane_row_count);
    w2v_clear_steps(table, shared_ids, shared_count);
}

/* Set the batch's `error_steps` in train_shared, or add to them if it `adds_errors`. */
INLINE void sum_error_steps(w2v_batch *batch, bool has_lane_rows, bool adds_errors) {
    const float *lane_gradients = batch->gradients, *gradients = lane_gradients + W2V_SHARED_OFFSET;
    w2v_floats *steps = (w2v_floats *)batch->error_steps, sums[2];
    UNROLL for (int half = 0; half < 2; half++) {
        sums[half] = adds_errors ? steps[half] : (w2v_floats){0};
        if (has_lane_rows) sums[half] += load_magnitudes(lane_gradients + 4 * half);
    }
    for (int i = 0; i < batch->shared_count; i++, gradients += W2V_LANES) {
        sums[0] += load_magnitudes(gradients);
        sums[1] += load_magnitudes(gradients + 4);
    }
    steps[0] = sums[0];
    steps[1] = sums[1];
}

/* In skip-gram: set `lr_scales` to the batch's `input_lr_scales`, reduced to meet the limit. */
INLINE void limit_input_steps(w2v_batch *batch, int lane_count, float *lr_scales) {
    w2v_step_table *table = &batch->step_table;
    const uint32_t *ids = batch->input_ids;
    float max_step = 0, limit = batch->max_input_step;
    for (int lane = 0; lane < lane_count; lane++) {
        lr_scales[lane] = batch->input_lr_scales[lane];
        float step = lr_scales[lane] * batch->error_steps[lane];
        max_step = w2v_add_step(table, ids[lane], step, max_step);
    }
    for (int lane = 0; max_step > limit && lane < lane_count; lane++)
        lr_scales[lane] *= w2v_get_step_scale(table, ids[lane], limit);
    w2v_clear_steps(table, ids, lane_count);
}
