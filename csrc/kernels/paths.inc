/* The `expand_path` and `train_paths` kernels of kernels.h. */

/* Plain C, which the compiler vectorizes for each instruction set. */
static void expand_path(const w2v_row_layout *nodes, const uint32_t *restrict steps, int count,
                        float **restrict rows, uint32_t *restrict ids, float *restrict weights) {
    const w2v_row_layout layout = *nodes;
    for (; count > 0; count -= W2V_PATH_OVERRUN) {
        _Pragma("GCC unroll 1") for (int i = 0; i < W2V_PATH_OVERRUN; i++) {
            *rows++ = w2v_get_row(layout, *ids++ = *steps / 2);
            *weights++ = (float)(1 - 2 * (int32_t)(*steps++ % 2));
        }
    }
}

#define FOR_EACH_NODE(node, starts, lane) \
    for (ptrdiff_t node = (starts)[lane], stop = (starts)[lane + 1]; node < stop; node++)

INLINE void score_paths_span(w2v_batch *batch, int start, int span) {
    float *const *rows = batch->lane_rows;
    bool accumulates = start + span < count_columns(batch->dim);
    row_vec *partial_sums = get_columns(batch->partial_sums);
    for (int lane = W2V_LANES; lane--;) {
        const row_vec *hidden = get_column_span(batch->hidden[lane], start);
        vec h[MAX_SPAN];
        FOR_EACH_COLUMN(c) h[c] = hidden[c];
        FOR_EACH_NODE(node, batch->path_starts, lane) {
            const stored_vec *row = get_weight_span(rows[node], start);
            vec sum = splat(0);
            FOR_EACH_COLUMN(c) sum = multiply_add(h[c], load_weights(row + c), sum);
            if (accumulates) sum += partial_sums[node];
            partial_sums[node] = sum;
        }
    }
}

INLINE void update_paths_span(w2v_batch *batch, int start, int span) {
    float *const *rows = batch->lane_rows;
    unsigned_bits dither = generate_dither(&batch->dither);
    for (int lane = 0; lane < W2V_LANES; lane++) {
        for (int i = 0; i < batch->prefetch_count; i++)
            prefetch_span(batch->prefetch_rows[i][lane], start, span);
        const row_vec *hidden = get_column_span(batch->hidden[lane], start);
        vec h[MAX_SPAN], error[MAX_SPAN];
        FOR_EACH_COLUMN(c) {
            h[c] = hidden[c];
            error[c] = splat(0);
        }
        FOR_EACH_NODE(node, batch->path_starts, lane) {
            stored_vec *row = get_weight_span(rows[node], start);
            vec g = splat(batch->gradients[node]);
            FOR_EACH_COLUMN(c) {
                vec y = load_weights(row + c);
                error[c] = multiply_add(g, y, error[c]);
                store_weights(row + c, multiply_add(g, h[c], y), dither);
            }
        }
        row_vec *errors = get_column_span(batch->errors[lane], start);
        FOR_EACH_COLUMN(c) errors[c] = error[c];
    }
}

/* A batch's rows exceed the L1 cache, so scoring runs backward over spans and lanes, and the
 * updates start on the rows that were scored last. */
static float train_paths(w2v_batch *batch) {
    FOR_EACH_SPAN(score_paths_span, batch, BACKWARD)
    float alpha = batch->alpha;
    vec loss = splat(0);
    for (int node = 0, stop = batch->path_starts[W2V_LANES]; node < stop; node += WIDTH) {
        vec sums[WIDTH];
        UNROLL for (int i = 0; i < WIDTH; i++) sums[i] = get_columns(batch->partial_sums)[node + i];
        *get_columns(batch->gradients + node) =
            compute_gradient(sum_vectors(sums), load_floats(batch->weights + node), alpha, &loss);
    }
    /* A node occurs once in a path, so its step is at most W2V_LANES * alpha. */
    if (W2V_LANES * alpha > W2V_MAX_OUTPUT_STEP)
        limit_output_steps(batch, batch->path_starts[W2V_LANES], 0);
    for (int lane = 0; lane < W2V_LANES; lane++) {
        float step = 0;
        FOR_EACH_NODE(i, batch->path_starts, lane) step += __builtin_fabsf(batch->gradients[i]);
        batch->error_steps[lane] = step;
    }
    FOR_EACH_SPAN(update_paths_span, batch, FORWARD)
    return sum_elements(loss);
}
