/* Runs one kernel call for test_kernels.py. A program, not a library, so that it can run under an
 * emulator. Without arguments it lists the kernels.
 *
 * Usage: kernel_step SET float32|float16 ACTION DIM ROWS SCRATCH NUMBER...
 *
 * A matrix of ROWS rows is read from stdin as float32, followed by any learning rate scales, decays
 * and weights. The result and the loss go to stdout. Rows from SCRATCH on are model weights.
 *
 *   merge                             Row 0 is the snapshot
 *   skip-gram LANES POSITIVES INPUTS OUTPUTS
 *                                     The rows are the hidden vectors, and then the shared rows.
 *                                     They repeat after INPUTS and after OUTPUTS distinct rows
 *   cbow HAS_LANE_ROWS ADDS_ERRORS    Hidden vectors, errors, lane rows, and shared rows
 *   paths START...                    Hidden vectors, errors, and the paths
 *   windows RADIUS (START STOP)...    Hidden vectors, errors and input rows, one per word. Each
 *                                     chunk is its line's range and then its centers' range */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

enum { MAX_ROWS = 1024 };

static const w2v_kernels *kernels;
static w2v_batch batch;
static w2v_cbow_tile tile;
static float *rows[MAX_ROWS], values[W2V_LANES + W2V_MAX_PAIRS];
static uint32_t ids[MAX_ROWS];
static int row_count, numbers[MAX_ROWS], number_count;

static float train_step(const char *action) {
    batch.alpha = 0.25f;
    batch.max_input_step = W2V_MAX_INPUT_STEP;
    batch.weights = values + W2V_LANES;
    batch.lane_row_ids = ids + 2 * W2V_LANES;
    memcpy(batch.hidden, rows, sizeof batch.hidden);
    memcpy(batch.errors, rows + W2V_LANES, sizeof batch.errors);
    int shared_start = W2V_LANES;
    if (!strcmp(action, "paths")) {
        batch.lane_rows = rows + 2 * W2V_LANES;
        batch.path_starts = numbers;
        return kernels->train_paths(&batch);
    } else if (!strcmp(action, "cbow")) {
        batch.lane_rows = numbers[0] ? rows + 2 * W2V_LANES : NULL;
        batch.adds_errors = numbers[1];
        shared_start = 3 * W2V_LANES;
    } else {
        batch.lane_count = numbers[0];
        batch.positive_count = numbers[1];
        batch.input_ids = ids;
        batch.input_lr_scales = values;
        memcpy(batch.input_decays, batch.weights, sizeof batch.input_decays);
        for (int i = 0; i < W2V_LANES; i++) batch.hidden[i] = rows[ids[i] = i % numbers[2]];
        for (int i = W2V_LANES; i < row_count; i++)
            ids[i] = W2V_LANES + (i - W2V_LANES) % numbers[3];
    }
    static float *shared[MAX_ROWS];
    batch.shared_rows = batch.prefetch_shared = shared;
    batch.shared_ids = ids + shared_start;
    batch.shared_count = row_count - shared_start;
    for (int i = 0; i < batch.shared_count; i++) shared[i] = rows[batch.shared_ids[i]];
    return kernels->train_shared(&batch);
}

static void slide_windows(void) {
    int word_count = row_count / 3;
    tile.radius = numbers[0];
    tile.rows = rows + 2 * word_count;
    tile.lr_scales = values;
    tile.decays = values + word_count;
    tile.alpha = 0.25f;
    for (const int *chunk = numbers + 1; chunk < numbers + number_count; chunk += 4)
        tile.chunks[tile.chunk_count++] = (w2v_tile_chunk){
            chunk[2], chunk[3], w2v_max(chunk[0], chunk[2] - tile.radius),
            w2v_min(chunk[1], chunk[3] + tile.radius), rows[chunk[2]], rows[word_count + chunk[2]],
            NULL};
    kernels->average_windows(&tile);
    kernels->scatter_errors(&tile);
}

int main(int argc, char **argv) {
    for (int use_float16 = 0; use_float16 < 2; use_float16++) {
        const char *kind = use_float16 ? "float16" : "float32";
        const w2v_kernels *set;
        for (int index = 0; (set = w2v_get_kernels(index, use_float16)); index++) {
            if (argc == 1) printf("%s %s\n", set->name, kind);
            if (argc > 6 && !strcmp(set->name, argv[1]) && !strcmp(kind, argv[2])) kernels = set;
        }
    }
    if (!kernels) return argc > 1;

    batch.dim = tile.dim = atoi(argv[4]);
    row_count = atoi(argv[5]);
    for (int i = 7; i < argc; i++) numbers[number_count++] = atoi(argv[i]);
    size_t stride = w2v_get_stride(batch.dim), float_count = (size_t)row_count * stride;
    float *matrix = aligned_alloc(64, (float_count + W2V_SCRATCH_ROWS * stride) * sizeof(float));
    float loss = 0;
    if (fread(matrix, sizeof(float), float_count, stdin) != float_count) return 1;
    if (!fread(values, 1, sizeof values, stdin) && ferror(stdin)) return 1;
    batch.scratch = matrix + float_count;
    for (int row = 0; row < row_count; row++) rows[ids[row] = row] = matrix + row * stride;

    int float16_start = kernels->convert_to_float16 ? atoi(argv[6]) : row_count;
    for (int row = float16_start; row < row_count; row++)
        kernels->convert_to_float16(rows[row], rows[row], stride);
    if (!strcmp(argv[3], "merge"))
        kernels->merge_copies(rows[0], rows + 1, row_count - 1, batch.dim, 1.5f);
    else if (!strcmp(argv[3], "windows"))
        slide_windows();
    else
        loss = train_step(argv[3]);
    for (int row = float16_start; row < row_count; row++)
        kernels->convert_to_float32(rows[row], rows[row], stride);

    fwrite(matrix, sizeof(float), float_count, stdout);
    fwrite(&loss, sizeof loss, 1, stdout);
    free(matrix);
    return 0;
}
