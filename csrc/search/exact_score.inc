/* The reported scores, which are identical on every instruction set. The product of two floats is
 * exact in a double and cannot overflow, so only the summation order must be fixed. */

enum { PARTIAL_SUMS = 16, DOUBLES = WIDTH / 2 };

INLINE double compute_exact_dot(const float *a, const float *b, size_t dim) {
    doubles sums[PARTIAL_SUMS / DOUBLES] = {0};
    size_t j = 0;
    for (; j + PARTIAL_SUMS <= dim; j += PARTIAL_SUMS) {
        UNROLL for (int i = 0; i < PARTIAL_SUMS / DOUBLES; i++)
            sums[i] += load_doubles(a + j + i * DOUBLES) * load_doubles(b + j + i * DOUBLES);
    }
    double tail = 0;
    for (size_t i = 0; i < dim % PARTIAL_SUMS; i++) tail += (double)a[j + i] * b[j + i];
    UNROLL for (int half = PARTIAL_SUMS / DOUBLES / 2; half; half /= 2) {
        UNROLL for (int i = 0; i < half; i++) sums[i] += sums[i + half];
    }
    return sum_lanes(sums[0]) + tail;
}

/* Returns 0 for a zero vector, and NaN if any value is not finite. */
INLINE double compute_inverse_norm(const float *vector, size_t dim) {
    double square = compute_exact_dot(vector, vector, dim);
    return square == 0 ? 0 : isfinite(square) ? 1 / sqrt(square) : NAN;
}

INLINE const float *get_vector(const w2v_index *index, int64_t row) {
    return index->matrix + (size_t)row * index->stride;
}

/* `norm_factor` is the product of both inverse norms, which keeps the cosine symmetric. */
INLINE float compute_exact_score(const w2v_index *index, const float *query, int64_t row,
                                 double norm_factor) {
    double dot = compute_exact_dot(query, get_vector(index, row), index->dim);
    return (float)(index->bias ? dot + index->bias[row] : dot * norm_factor);
}
