/* Two threads' views of one hot row, for test_hot_rows.py. One thread adds 2 to the row and merges.
 * The other adds argv[1] and merges, and then the global row and its local copy are printed. If it
 * adds 0, the global row is read-only during its merge, so that any write crashes. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fast/matrix_view.h"

enum { STRIDE = 16, BYTES = STRIDE * sizeof(float) };

static void add_deltas(float *snapshot, float *const *copies, int count, int dim,
                       float merge_scale) {
    for (int i = 0; i < dim; i++) {
        float delta = 0;
        for (int copy = 0; copy < count; copy++) delta += copies[copy][i] - snapshot[i];
        snapshot[i] += merge_scale * delta;
    }
}

int main(int argc, char **argv) {
    const w2v_kernels kernels = {.merge_copies = add_deltas};
    float *global_weights =
        mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (argc != 2 || global_weights == MAP_FAILED) return 1;
    w2v_view views[2];
    for (int thread = 0; thread < 2; thread++) {
        views[thread] =
            (w2v_view){.global_weights = global_weights, .stride = STRIDE, .hot_row_count = 1};
        if (w2v_view_init(&views[thread], 1, false)) return 1;
        w2v_view_copy_hot_rows(&views[thread]);
    }
    float delta = strtof(argv[1], NULL);
    *views[0].local_weights += delta;
    *views[1].local_weights += 2;

    w2v_view_merge_hot_rows(&views[1], &kernels, STRIDE);
    if (!delta && mprotect(global_weights, BYTES, PROT_READ)) return 1;
    w2v_view_merge_hot_rows(&views[0], &kernels, STRIDE);
    printf("%g %g\n", global_weights[0], *views[0].local_weights);
    for (int thread = 0; thread < 2; thread++) w2v_view_free(&views[thread]);
    return 0;
}
