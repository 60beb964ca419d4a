/* The two-queue algorithm: leaves are consumed from the last row, inner nodes in creation order. */
#include "sampling/huffman.h"

#include <stdlib.h>

/* Set the step into each leaf, parent_steps[leaf], and node, parent_steps[row_count + node]. */
static void merge_queues(const uint64_t *counts, uint32_t row_count, uint64_t *weights,
                         uint32_t *parent_steps) {
    int64_t leaf = (int64_t)row_count - 1, inner = (int64_t)row_count - 2;
    for (int64_t node = inner; node >= 0; node--) {
        weights[node] = 0;
        for (uint32_t bit = 0; bit < 2; bit++) {
            uint32_t step = 2 * (uint32_t)node + bit;
            if (leaf >= 0 && (inner == node || counts[leaf] < weights[inner])) {
                weights[node] += counts[leaf];
                parent_steps[leaf--] = step;
            } else {
                weights[node] += weights[inner];
                parent_steps[row_count + inner--] = step;
            }
        }
    }
}

static w2v_status lay_out_paths(w2v_tree *tree, uint32_t row_count, const uint32_t *parent_steps,
                                uint64_t *depths) {
    depths[0] = 1;
    for (uint32_t node = 1; node + 1 < row_count; node++)
        depths[node] = depths[parent_steps[(size_t)row_count + node] / 2] + 1;
    tree->starts[0] = 0;
    for (uint32_t row = 0; row < row_count; row++)
        tree->starts[row + 1] = tree->starts[row] + depths[parent_steps[row] / 2];

    tree->steps = calloc(tree->starts[row_count] + W2V_PATH_OVERRUN, sizeof *tree->steps);
    if (!tree->steps) return W2V_NO_MEMORY;
    for (uint32_t row = 0; row < row_count; row++) {
        size_t child = row;
        for (uint64_t i = tree->starts[row + 1]; i > tree->starts[row];) {
            tree->steps[--i] = parent_steps[child];
            child = (size_t)row_count + parent_steps[child] / 2;
        }
    }
    return W2V_OK;
}

w2v_status w2v_tree_build(w2v_tree *tree, const uint64_t *counts, uint32_t row_count) {
    *tree = (w2v_tree){.starts = malloc(((size_t)row_count + 1) * sizeof *tree->starts)};
    uint64_t *node_values = malloc(row_count * sizeof *node_values);
    uint32_t *parent_steps = malloc(2 * (size_t)row_count * sizeof *parent_steps);
    w2v_status status = W2V_NO_MEMORY;
    if (tree->starts && node_values && parent_steps) {
        merge_queues(counts, row_count, node_values, parent_steps);
        status = lay_out_paths(tree, row_count, parent_steps, node_values);
    }
    free(node_values);
    free(parent_steps);
    return status;
}

void w2v_tree_free(w2v_tree *tree) {
    free(tree->starts);
    free(tree->steps);
    *tree = (w2v_tree){0};
}
