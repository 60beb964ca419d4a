/* Scaled values are rounded to float and accumulated in double, which is nearly exact. So a line of
 * millions of words loses no precision, and its mean does not depend on chunk boundaries. */
#include "vectors/line_means.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* GROUP_SIZE vectors are added per pass over the sum. LANES partial sums allow vectorization. */
enum { GROUP_SIZE = 4, LANES = 8, PREFETCH_DISTANCE = 8 };

static double compute_norm(const float *vector, size_t dim) {
    double squares[LANES] = {0}, total = 0;
    size_t i = 0;
    for (; i + LANES <= dim; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            squares[lane] += (double)vector[i + lane] * vector[i + lane];
    for (; i < dim; i++) total += (double)vector[i] * vector[i];
    for (int lane = 0; lane < LANES; lane++) total += squares[lane];
    return sqrt(total);
}

static void set_scale(w2v_term *term, size_t dim) {
    double norm = compute_norm(term->vector, dim);
    if (norm * FLT_MAX > 1)
        term->scale = (float)(term->weight / norm);
    else
        term->vector = NULL;
}

static void add_vector(double *restrict sum, const w2v_term *term, size_t dim) {
    const float *vector = term->vector, scale = term->scale;
    for (size_t i = 0; i < dim; i++) sum[i] += scale * vector[i];
}

static void add_group(double *restrict sum, const w2v_term group[GROUP_SIZE], size_t dim) {
    const w2v_term a = group[0], b = group[1], c = group[2], d = group[3];
    for (size_t i = 0; i < dim; i++)
        sum[i] += ((double)(a.scale * a.vector[i]) + (double)(b.scale * b.vector[i])) +
                  ((double)(c.scale * c.vector[i]) + (double)(d.scale * d.vector[i]));
}

void w2v_convert_sum_to_mean(const double *sum, size_t dim, float *mean) {
    double inverse = sum[dim] > 0 ? 1 / sum[dim] : 0;
    for (size_t i = 0; i < dim; i++) mean[i] = (float)(sum[i] * inverse);
}

void w2v_compute_line_means(const uint32_t *tokens, size_t count, w2v_term *terms,
                            size_t term_count, size_t dim, double *first_sum, double *last_sum,
                            float *means, double *total_weights) {
    w2v_term group[GROUP_SIZE];
    size_t pending = 0, line = 0, sum_bytes = (dim + 1) * sizeof *last_sum;
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count && tokens[i + PREFETCH_DISTANCE] < term_count) {
            const float *next_vector = terms[tokens[i + PREFETCH_DISTANCE]].vector;
            for (size_t j = 0; next_vector && j < dim; j += W2V_CACHE_LINE / sizeof(float))
                __builtin_prefetch(next_vector + j);
        }
        if (tokens[i] < term_count) {
            w2v_term *term = &terms[tokens[i]];
            if (term->vector && term->scale == 0) set_scale(term, dim);
            if (!term->vector) continue;
            last_sum[dim] += term->weight;
            group[pending++] = *term;
            if (pending == GROUP_SIZE) add_group(last_sum, group, dim);
            pending %= GROUP_SIZE;
            continue;
        }
        while (pending) add_vector(last_sum, &group[--pending], dim);
        if (line) {
            w2v_convert_sum_to_mean(last_sum, dim, means + line * dim);
            total_weights[line] = last_sum[dim];
        } else {
            memcpy(first_sum, last_sum, sum_bytes);
        }
        memset(last_sum, 0, sum_bytes);
        line++;
    }
    while (pending) add_vector(last_sum, &group[--pending], dim);
}
