/* The weighted mean of the unit vectors of each line's words. */
#ifndef W2V_LINE_MEANS_H
#define W2V_LINE_MEANS_H

#include "core/platform.h"

/* One distinct token. */
typedef struct {
    const float *vector; /* NULL if it has none */
    float weight;
    float scale; /* weight / norm, or 0 until the token first occurs */
} w2v_term;

/* A sum is `dim` values followed by the total weight.
 *
 * A token below `term_count` indexes `terms`; any other ends a line. The first and last lines may
 * extend beyond `tokens`, so they are returned as sums: `first_sum` (set only if a line ends) and
 * `last_sum` (which the caller zeroes). Each line i between them sets row i of `means` and
 * total_weights[i]. Zero vectors are ignored. */
void w2v_compute_line_means(const uint32_t *tokens, size_t count, w2v_term *terms,
                            size_t term_count, size_t dim, double *first_sum, double *last_sum,
                            float *means, double *total_weights);

/* `mean` is zero if the total weight is 0. */
void w2v_convert_sum_to_mean(const double *sum, size_t dim, float *mean);

#endif
