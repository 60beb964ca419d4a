/* The `average_windows` and `scatter_errors` kernels of kernels.h. Each slides a running sum along
 * a chunk, so a word's row is accessed a few times in all, and not once for each window. */

INLINE void add_word(vec *sum, const float *row, float sign, int start, int span) {
    const stored_vec *weights = get_weight_span(row, start);
    FOR_EACH_COLUMN(c) sum[c] += sign * load_weights(weights + c);
}

INLINE void average_span(const w2v_cbow_tile *tile, int start, int span) {
    float *const *rows = tile->rows;
    ptrdiff_t radius = tile->radius, stride = (ptrdiff_t)w2v_get_stride(tile->dim);
    for (const w2v_tile_chunk *chunk = tile->chunks + tile->chunk_count; chunk > tile->chunks;) {
        chunk--;
        ptrdiff_t center = chunk->center_start, center_stop = chunk->center_stop;
        ptrdiff_t oldest = chunk->word_start, next = oldest, word_stop = chunk->word_stop;
        vec sum[MAX_SPAN]; /* of the words from `oldest` up to `next` */
        FOR_EACH_COLUMN(c) sum[c] = splat(0);
        while (next < center + radius && next < word_stop)
            add_word(sum, rows[next++], 1, start, span);
        for (float *hidden = chunk->hidden; center < center_stop; center++, hidden += stride) {
            if (next < word_stop) add_word(sum, rows[next++], 1, start, span);
            if (oldest < center - radius) add_word(sum, rows[oldest++], -1, start, span);
            /* The epsilon avoids 0/0, and is too small to change a nonzero count. */
            vec scale = splat(1 / ((float)(next - oldest - 1) + 0x1p-30f));
            const stored_vec *center_row = get_weight_span(rows[center], start);
            row_vec *mean = get_column_span(hidden, start);
            FOR_EACH_COLUMN(c) mean[c] = (sum[c] - load_weights(center_row + c)) * scale;
        }
    }
}

static void average_windows(const w2v_cbow_tile *tile) {
    FOR_EACH_SPAN(average_span, tile, BACKWARD)
}

INLINE void add_error(vec *sum, const float *error, float sign, int start, int span) {
    const row_vec *columns = get_column_span(error, start);
    FOR_EACH_COLUMN(c) sum[c] += sign * columns[c];
}

INLINE void scatter_span(w2v_cbow_tile *tile, int start, int span) {
    float *const *rows = tile->rows;
    const float *lr_scales = tile->lr_scales;
    ptrdiff_t radius = tile->radius, stride = (ptrdiff_t)w2v_get_stride(tile->dim);
    unsigned_bits dither = generate_dither(&tile->dither);
    for (const w2v_tile_chunk *chunk = tile->chunks; chunk < tile->chunks + tile->chunk_count;
         chunk++) {
        ptrdiff_t center_start = chunk->center_start, center_stop = chunk->center_stop;
        ptrdiff_t next = center_start;
        const float *entering = chunk->errors, *leaving = entering, *center_error = entering;
        vec sum[MAX_SPAN]; /* of the errors from `leaving` up to `entering` */
        FOR_EACH_COLUMN(c) sum[c] = splat(0);
        for (ptrdiff_t word = chunk->word_start, stop = chunk->word_stop; word < stop; word++) {
            for (; next <= word + radius && next < center_stop; next++, entering += stride)
                add_error(sum, entering, 1, start, span);
            if (word - radius > center_start) {
                add_error(sum, leaving, -1, start, span);
                leaving += stride;
            }
            stored_vec *row = get_weight_span(rows[word], start);
            vec lr_scale = splat(lr_scales[word]);
            if (word < center_start || word >= center_stop) {
                FOR_EACH_COLUMN(c) add_to_weights(row + c, lr_scale, sum[c], dither);
            } else {
                prefetch_span(rows[word + tile->prefetch_distance], start, span);
                const row_vec *error = get_column_span(center_error, start);
                vec retention =
                    splat(get_retention(tile->alpha * lr_scales[word], tile->decays[word]));
                FOR_EACH_COLUMN(c)
                    decay_and_add(row + c, retention, lr_scale, sum[c] - error[c], dither);
                center_error += stride;
            }
        }
    }
}

static void scatter_errors(w2v_cbow_tile *tile) { FOR_EACH_SPAN(scatter_span, tile, FORWARD) }
