/* word2vec.c's spherical k-means, with its rounding and summation order, so that the same vectors
 * give the same classes. The assignment step is the `assign_classes` kernel of kernels.h. */
#ifndef W2V_KMEANS_H
#define W2V_KMEANS_H

#include "kernels/kernels.h"

/* Set `centroids` to the normalized mean of each class's rows, in the layout of `assign_classes`.
 * Empty classes and the padding of the last panel are NaN, so no row is assigned to them. `sums` is
 * [class_count][dim + 1] of scratch. */
void w2v_compute_centroids(const float *matrix, uint32_t row_count, int dim,
                           const uint32_t *classes, uint32_t class_count, float *sums,
                           float *centroids);

#endif
