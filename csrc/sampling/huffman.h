/* word2vec.c's Huffman tree over a vocabulary, as each word's path from the root. */
#ifndef W2V_HUFFMAN_H
#define W2V_HUFFMAN_H

#include <stdint.h>

#include "core/status.h"

/* Positive counts that sum to less than 2^64 give a depth of at most 92 (Fibonacci numbers are
 * the worst case). Row 0, which is out of order, adds one. */
#define W2V_MAX_PATH 96
#define W2V_PATH_OVERRUN 16 /* zeros after the last path, for reads in groups of this size */

/* Inner nodes are numbered from the root, 0, by decreasing weight, so that the most frequent rows
 * come first, as they do for words. */
typedef struct {
    uint64_t *starts; /* [row_count + 1] indices into `steps` */
    uint32_t *steps;  /* 2 * node + the branch bit */
} w2v_tree;

/* `row_count` >= 2, and `counts` is positive and non-increasing from row 1 on. */
w2v_status w2v_tree_build(w2v_tree *tree, const uint64_t *counts, uint32_t row_count);
void w2v_tree_free(w2v_tree *tree);

#endif
