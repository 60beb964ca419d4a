/* The centroids of word classes. */
#include "kernels/kmeans.h"

#include <math.h>

void w2v_compute_centroids(const float *matrix, uint32_t row_count, int dim,
                           const uint32_t *classes, uint32_t class_count, float *sums,
                           float *centroids) {
    size_t width = (size_t)dim + 1; /* the last value counts the rows */
    memset(sums, 0, class_count * width * sizeof *sums);
    for (uint32_t row = 0; row < row_count; row++) {
        const float *values = matrix + row * w2v_get_stride(dim);
        float *sum = sums + classes[row] * width;
        for (int i = 0; i < dim; i++) sum[i] += values[i];
        sum[dim]++;
    }
    for (size_t label = 0; label < class_count || label % W2V_PANEL; label++) {
        float *centroid = centroids + label / W2V_PANEL * W2V_PANEL * dim + label % W2V_PANEL;
        if (label >= class_count) {
            for (int i = 0; i < dim; i++) centroid[i * W2V_PANEL] = NAN;
            continue;
        }
        float *mean = sums + label * width, squares = 0;
        for (int i = 0; i < dim; i++) {
            mean[i] /= mean[dim] + 1; /* word2vec.c counts from 1 */
            squares += mean[i] * mean[i];
        }
        float norm = sqrtf(squares);
        for (int i = 0; i < dim; i++) centroid[i * W2V_PANEL] = mean[i] / norm;
    }
}
