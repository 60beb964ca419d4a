/* How several workers' deltas d of one row are merged, for both threads and MPI ranks. */
#ifndef W2V_MERGE_RULE_H
#define W2V_MERGE_RULE_H

#include <math.h>
#include <stddef.h>

/* A step of this norm changes a row's scores by about 1, beyond the sigmoid's linear range. */
#define W2V_MAX_SUM_NORM 0.5f

/* Return the factor for the sum of `count` deltas, given sum |d|^2 and |sum d|^2.
 *
 * Orthogonal deltas are summed, and parallel ones give `merge_scale` times their mean: a plain sum
 * diverges, and a plain mean discards most of the progress. Noise can hide the correlation of many
 * deltas, so the result is also limited to the larger of that mean and W2V_MAX_SUM_NORM. */
static inline float w2v_get_merge_factor(float sum_of_squares, float squared_sum, size_t count,
                                         float merge_scale) {
    float scale =
        squared_sum > merge_scale * sum_of_squares ? merge_scale * sum_of_squares / squared_sum : 1;
    if (count <= 2 || scale * scale * squared_sum <= W2V_MAX_SUM_NORM * W2V_MAX_SUM_NORM)
        return scale;
    float mean_scale = merge_scale / (float)count;
    float norm_scale = W2V_MAX_SUM_NORM / sqrtf(squared_sum);
    return fminf(scale, fmaxf(mean_scale, norm_scale));
}

#endif
