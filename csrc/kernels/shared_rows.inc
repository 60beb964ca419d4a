/* The `train_shared` kernel of kernels.h.
 *
 * For scoring, a vector holds one quad from each of several lanes, and is multiplied by a row's
 * broadcast quad. A score then needs a horizontal sum of four elements, and not of WIDTH. */

enum {
    QUADS = WIDTH / 4,                   /* per vector, one for each lane */
    BUNDLES = W2V_LANES / QUADS,         /* vectors needed for all lanes */
    TILE_ROWS = REGISTERS / 2 / BUNDLES, /* half the registers hold sums */
};

/* The compile-time parameters of one specialization of the kernel. */
typedef struct {
    int lane_count;
    bool has_lane_rows, trains_inputs;
} batch_kind;

#define FOR_EACH_LANE(lane) UNROLL for (int lane = 0; lane < kind.lane_count; lane++)

INLINE vec load_hidden(const float *hidden, int c, batch_kind kind) {
    if (kind.trains_inputs) return load_weights(get_weights(hidden) + c);
    return get_columns(hidden)[c];
}

/* Pack the hidden vectors as [quad][bundle], and score the lane rows in the same pass. */
INLINE void bundle_lanes(w2v_batch *batch, int bundle_count, batch_kind kind) {
    enum { SUMS = WIDTH < W2V_LANES ? W2V_LANES : WIDTH };
    vec sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = splat(0);
    int column_count = count_columns(batch->dim);
    UNROLL for (int bundle = 0; bundle < bundle_count; bundle++) {
        const float *hidden[QUADS];
        const stored_vec *rows[QUADS];
        vec *lane_sums = sums + bundle * QUADS;
        UNROLL for (int i = 0; i < QUADS; i++) {
            hidden[i] = batch->hidden[bundle * QUADS + i];
            if (kind.has_lane_rows) rows[i] = get_weights(batch->lane_rows[bundle * QUADS + i]);
        }
        row_vec *bundled = get_columns(batch->scratch) + bundle;
        for (int c = 0; c < column_count; c++, bundled += QUADS * BUNDLES) {
            vec h[QUADS];
            UNROLL for (int i = 0; i < QUADS; i++) {
                h[i] = keep_in_register(load_hidden(hidden[i], c, kind));
                if (!kind.has_lane_rows) continue;
                lane_sums[i] = multiply_add(h[i], load_weights(rows[i] + c), lane_sums[i]);
            }
            transpose_quads(h);
            UNROLL for (int i = 0; i < QUADS; i++) bundled[i * BUNDLES] = h[i];
        }
    }
    UNROLL for (int i = 0; i < SUMS; i += WIDTH)
        if (kind.has_lane_rows) *get_columns(batch->gradients + i) = sum_vectors(sums + i);
}

/* Converting a complete row is several times faster than converting each quad. */
INLINE const float *get_float32_row(const w2v_batch *batch, const float *row, int slot) {
    if (!IS_FLOAT16) return row;
    float *floats = batch->scratch + (size_t)(W2V_LANES + slot) * w2v_get_stride(batch->dim);
    for (int c = 0, column_count = count_columns(batch->dim); c < column_count; c++)
        get_columns(floats)[c] = load_weights(get_weights(row) + c);
    return floats;
}

INLINE void score_rows(const w2v_batch *batch, float *const *rows, int count, int bundle_count,
                       float *scores) {
    vec sums[TILE_ROWS * BUNDLES];
    const float *row[TILE_ROWS];
    UNROLL for (int i = 0; i < count * BUNDLES; i++) sums[i] = splat(0);
    UNROLL for (int r = 0; r < count; r++) row[r] = get_float32_row(batch, rows[r], r);
    const row_vec *bundled = get_columns(batch->scratch);
    for (ptrdiff_t offset = 0, dim = batch->dim; offset < dim; offset += 4, bundled += BUNDLES) {
        vec h[BUNDLES];
        UNROLL for (int b = 0; b < bundle_count; b++) h[b] = keep_in_register(bundled[b]);
        UNROLL for (int r = 0; r < count; r++) {
            vec y = splat_quad(row[r] + offset);
            UNROLL for (int b = 0; b < bundle_count; b++)
                sums[r * BUNDLES + b] = multiply_add(h[b], y, sums[r * BUNDLES + b]);
        }
    }
    UNROLL for (int i = 0; i < count * BUNDLES; i += 4)
        get_columns(scores)[i / 4] = interleave_quads(add_within_quads(sums + i));
}

INLINE void score_shared(w2v_batch *batch, int bundle_count) {
    float *scores = batch->gradients + W2V_SHARED_OFFSET;
    float *const *rows = batch->shared_rows;
    for (int rest = batch->shared_count, count; rest; rest -= count) {
        /* A small tile is latency-bound, so the last two tiles have near-equal sizes. */
        count = rest <= TILE_ROWS ? rest : rest < 2 * TILE_ROWS ? (rest + 2) / 4 * 2 : TILE_ROWS;
        if (TILE_ROWS <= 2 || count == TILE_ROWS)
            score_rows(batch, rows, TILE_ROWS, bundle_count, scores);
        else if (count == 6)
            score_rows(batch, rows, 6, bundle_count, scores);
        else if (count == 4)
            score_rows(batch, rows, 4, bundle_count, scores);
        else
            score_rows(batch, rows, 2, bundle_count, scores);
        rows += count;
        scores += count * W2V_LANES;
    }
}

/* Replace scores [start, stop) with their gradients, and return the loss. */
INLINE vec compute_gradients(w2v_batch *batch, int start, int stop) {
    float alpha = batch->alpha;
    const float *weights = batch->weights;
    vec loss = splat(0);
    for (int offset = start; offset < stop; offset += WIDTH) {
        row_vec *scores = get_columns(batch->gradients + offset);
        *scores = compute_gradient(*scores, load_floats(weights + offset), alpha, &loss);
    }
    return loss;
}

/* Each row is one chain of dependent additions, so two are interleaved where registers allow. */
enum { INTERLEAVED_ROWS = REGISTERS / 16 };

/* Update column `c` of shared rows [start, stop), and add to the lanes' errors. */
INLINE void update_column(const w2v_batch *batch, int c, int start, int stop, bool is_sequential,
                          const vec *h, vec *error, unsigned_bits dither, batch_kind kind) {
    float *const *rows = batch->shared_rows, *const *prefetch_rows = batch->prefetch_shared;
    const float *gradients = batch->gradients + W2V_SHARED_OFFSET;
    for (ptrdiff_t i = start; i < stop; i += INTERLEAVED_ROWS) {
        vec original[INTERLEAVED_ROWS], y[INTERLEAVED_ROWS];
        UNROLL for (int r = 0; r < INTERLEAVED_ROWS; r++) {
            __builtin_prefetch(get_weights(prefetch_rows[i + r]) + c, 1);
            y[r] = original[r] = load_weights(get_weights(rows[i + r]) + c);
        }
        FOR_EACH_LANE(lane) {
            UNROLL for (int r = 0; r < INTERLEAVED_ROWS; r++) {
                vec g = splat(gradients[(i + r) * W2V_LANES + lane]);
                error[lane] = multiply_add(g, is_sequential ? y[r] : original[r], error[lane]);
                y[r] = multiply_add(g, h[lane], y[r]);
            }
        }
        UNROLL for (int r = 0; r < INTERLEAVED_ROWS; r++) {
            stored_vec *column = get_weights(rows[i + r]) + c;
            if (r) y[r] += load_weights(column) - original[r]; /* 0 unless both are the same row */
            store_weights(column, y[r], dither);
        }
    }
}

INLINE void update_shared(w2v_batch *batch, batch_kind kind) {
    float *const *hidden = batch->hidden, *const *errors = batch->errors;
    float *const *lane_rows = batch->lane_rows;
    int count = batch->shared_count;
    int positive_count = kind.trains_inputs ? batch->positive_count : 0;
    bool adds_errors = batch->adds_errors, should_prefetch = batch->prefetch_count;
    float lr_scales[W2V_LANES], retentions[W2V_LANES];
    if (kind.trains_inputs) {
        limit_input_steps(batch, kind.lane_count, lr_scales);
        FOR_EACH_LANE(lane)
            retentions[lane] =
                get_retention(batch->alpha * lr_scales[lane], batch->input_decays[lane]);
    }
    unsigned_bits dither = generate_dither(&batch->dither);
    for (int c = 0, column_count = count_columns(batch->dim); c < column_count; c++) {
        vec h[W2V_LANES], error[W2V_LANES];
        FOR_EACH_LANE(lane) {
            h[lane] = load_hidden(hidden[lane], c, kind);
            error[lane] = splat(0);
            if (!kind.has_lane_rows) continue;
            stored_vec *column = get_weights(lane_rows[lane]) + c;
            vec g = splat(batch->gradients[lane]), y = load_weights(column);
            error[lane] = g * y;
            store_weights(column, multiply_add(g, h[lane], y), dither);
        }
        if (should_prefetch && c % COLUMNS_PER_LINE == 0)
            FOR_EACH_LANE(lane)
                __builtin_prefetch(get_weights(batch->prefetch_rows[0][lane]) + c, 1);
        update_column(batch, c, 0, positive_count, true, h, error, dither, kind);
        update_column(batch, c, positive_count, count, false, h, error, dither, kind);
        if (kind.trains_inputs) {
            FOR_EACH_LANE(lane)
                decay_and_add(get_weights(hidden[lane]) + c, splat(retentions[lane]),
                              splat(lr_scales[lane]), error[lane], dither);
        } else if (adds_errors) {
            FOR_EACH_LANE(lane) get_columns(errors[lane])[c] += error[lane];
        } else {
            FOR_EACH_LANE(lane) get_columns(errors[lane])[c] = error[lane];
        }
    }
}

INLINE float train_specialized(w2v_batch *batch, batch_kind kind) {
    int bundle_count = (kind.lane_count + QUADS - 1) / QUADS;
    bundle_lanes(batch, bundle_count, kind);
    score_shared(batch, bundle_count);
    vec loss = compute_gradients(batch, kind.has_lane_rows ? 0 : W2V_SHARED_OFFSET,
                                 W2V_SHARED_OFFSET + batch->shared_count * W2V_LANES);
    limit_output_steps(batch, kind.has_lane_rows ? W2V_LANES : 0, batch->shared_count);
    sum_error_steps(batch, kind.has_lane_rows, !kind.trains_inputs && batch->adds_errors);
    update_shared(batch, kind);
    return sum_elements(loss);
}

static float train_shared(w2v_batch *batch) {
    if (batch->lane_rows) return train_specialized(batch, (batch_kind){W2V_LANES, true, false});
    if (!batch->input_ids) return train_specialized(batch, (batch_kind){W2V_LANES, false, false});
    switch (batch->lane_count) {
    case 2: return train_specialized(batch, (batch_kind){2, false, true});
    case 4: return train_specialized(batch, (batch_kind){4, false, true});
    case 6: return train_specialized(batch, (batch_kind){6, false, true});
    default: return train_specialized(batch, (batch_kind){W2V_LANES, false, true});
    }
}
