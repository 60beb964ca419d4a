/* The `merge_copies` kernel of kernels.h. */

INLINE vec sum_deltas(vec snapshot, float *const *copies, int count, int c, vec *squares) {
    vec total = splat(0);
    for (int copy = 0; copy < count; copy++) {
        vec delta = load_weights(get_weights(copies[copy]) + c) - snapshot;
        *squares = multiply_add(delta, delta, *squares);
        total += delta;
    }
    return total;
}

static void merge_copies(float *snapshot, float *const *copies, int count, int dim,
                         float merge_scale) {
    int column_count = count_columns(dim);
    stored_vec *weights = get_weights(snapshot);
    vec sum_of_squares = splat(0), squared_sum = splat(0);
    for (int c = 0; c < column_count; c++) {
        vec total = sum_deltas(load_weights(weights + c), copies, count, c, &sum_of_squares);
        squared_sum = multiply_add(total, total, squared_sum);
    }
    vec scale = splat(w2v_get_merge_factor(sum_elements(sum_of_squares), sum_elements(squared_sum),
                                           count, merge_scale));
    for (int c = 0; c < column_count; c++) {
        vec total = sum_deltas(load_weights(weights + c), copies, count, c, &sum_of_squares);
        add_to_weights(weights + c, scale, total, (unsigned_bits){0} + TO_NEAREST);
    }
}
