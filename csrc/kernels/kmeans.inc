/* The `assign_classes` kernel of kernels.h. Each vector element is a different class, so every dot
 * product is summed in index order, unfused, and all instruction sets match word2vec.c. */

static void assign_classes(const float *matrix, uint32_t row_count, int dim, const float *centroids,
                           uint32_t class_count, uint32_t *classes) {
    enum { TILE = REGISTERS / 8, PAIR = 2 * WIDTH }; /* a tile is TILE rows by PAIR classes */
    for (uint32_t start = 0; start < row_count; start += TILE) {
        const float *row[TILE];
        vec best[TILE];
        bits best_group[TILE];
        UNROLL for (uint32_t r = 0; r < TILE; r++) {
            row[r] = matrix + (start + r < row_count ? start + r : start) * w2v_get_stride(dim);
            best[r] = splat(-10); /* as in word2vec.c, a row that scores lower gets class 0 */
            best_group[r] = (bits)splat(0);
        }
        for (size_t label = 0; label < class_count; label += PAIR) {
            const float *centroid =
                centroids + label / W2V_PANEL * W2V_PANEL * dim + label % W2V_PANEL;
            vec sums[TILE][2];
            UNROLL for (int r = 0; r < TILE; r++) sums[r][0] = sums[r][1] = splat(0);
            for (int d = 0; d < dim; d++, centroid += W2V_PANEL) {
                vec low = load_floats(centroid), high = load_floats(centroid + WIDTH);
                UNROLL for (int r = 0; r < TILE; r++) {
                    sums[r][0] += low * splat(row[r][d]);
                    sums[r][1] += high * splat(row[r][d]);
                }
            }
            UNROLL for (int r = 0; r < TILE; r++) {
                UNROLL for (int half = 0; half < 2; half++) {
                    bits mask = (bits)(sums[r][half] > best[r]);
                    best[r] = blend(mask, sums[r][half], best[r]);
                    best_group[r] =
                        (mask & (int32_t)(label + half * WIDTH)) | (~mask & best_group[r]);
                }
            }
        }
        for (uint32_t r = 0; r < TILE && start + r < row_count; r++) {
            int argmax = 0;
            for (int i = 1; i < WIDTH; i++)
                if (best[r][i] > best[r][argmax] ||
                    (best[r][i] == best[r][argmax] && best_group[r][i] < best_group[r][argmax]))
                    argmax = i;
            classes[start + r] = (uint32_t)(best_group[r][argmax] + argmax);
        }
    }
}
