/* Hierarchical softmax: a word is predicted by the branches on its path in the Huffman tree. */
#include "fast/batch.h"

/* Only the deepest nodes of a path are likely to miss the cache. */
enum { PREFETCHED_NODES = W2V_MAX_PREFETCH_ROWS };

typedef struct {
    const uint32_t *steps;
    int length;
} path;

static inline path get_path(const w2v_tree *tree, uint32_t row) {
    uint64_t start = tree->starts[row];
    return (path){tree->steps + start, (int)(tree->starts[row + 1] - start)};
}

/* Write the path's rows and weights to `paths` at `start`. Reading past its end, into the next
 * path, makes the iteration count predictable. */
static inline void load_path(const w2v_worker *worker, path path, w2v_paths *paths, int start) {
    float **rows = paths->rows + start;
    const w2v_view *nodes = &worker->nodes;
    w2v_row_layout layout = w2v_view_get_layout(nodes);
    worker->plan->kernels->expand_path(&layout, path.steps, path.length, rows, paths->ids + start,
                                       paths->weights + start);
    if (!nodes->copies.slots) return;
    const w2v_copies copies = nodes->copies;
    for (int offset = 0; offset < path.length; offset += W2V_PATH_OVERRUN)
        for (int i = offset; i < offset + W2V_PATH_OVERRUN; i++)
            rows[i] = w2v_get_copy(&copies, path.steps[i] / 2);
}

/* A batch's paths are loaded one batch early, for prefetching, and cached. */
static w2v_paths *load_paths(w2v_worker *worker, w2v_centers centers) {
    w2v_paths *paths = &worker->paths[centers.start % 2];
    const uint32_t *rows = worker->words.rows;
    if (paths->centers == rows + centers.start) return paths;
    paths->centers = rows + centers.start;
    for (int lane = 0; lane < W2V_LANES; lane++) {
        path path = get_path(&worker->run->tree, rows[w2v_get_center(centers, lane)]);
        int start = paths->starts[lane];
        load_path(worker, path, paths, start);
        paths->starts[lane + 1] = start + path.length;
    }
    return paths;
}

/* Load the next batch's paths. A node's row is found through two tables, so each table is
 * prefetched one or two batches before its use. */
static w2v_paths *prefetch_next_paths(w2v_worker *worker, w2v_centers centers) {
    const w2v_tree *tree = &worker->run->tree;
    for (int lane = 0; lane < W2V_LANES; lane++) {
        const uint32_t *rows = worker->words.rows + w2v_get_center(centers, lane);
        __builtin_prefetch(tree->starts + rows[4]);
        path future = get_path(tree, rows[3]);
        __builtin_prefetch(future.steps);
        __builtin_prefetch(future.steps + W2V_PATH_OVERRUN - 1);
        __builtin_prefetch(future.steps + ((future.length - 1) | (W2V_PATH_OVERRUN - 1)));
    }
    centers.start++;
    return load_paths(worker, centers);
}

void w2v_predict_by_path(w2v_worker *worker, w2v_centers centers, const float *active_mask) {
    w2v_batch *batch = &worker->batch;
    w2v_paths *current = load_paths(worker, centers), *next = prefetch_next_paths(worker, centers);
    int term_count = current->starts[W2V_LANES];
    memset(current->weights + term_count, 0, W2V_ROW_ALIGN * sizeof(float));
    for (int lane = 0; lane < W2V_LANES; lane++) {
        int leaf = next->starts[lane + 1] - 1;
        for (int height = 0; height < PREFETCHED_NODES; height++)
            batch->prefetch_rows[height][lane] = next->rows[w2v_max(leaf - height, 0)];
        if (active_mask[lane]) continue;
        int start = current->starts[lane], length = current->starts[lane + 1] - start;
        memset(current->weights + start, 0, (size_t)length * sizeof(float));
        term_count -= length;
    }
    batch->prefetch_count = PREFETCHED_NODES;
    batch->lane_rows = current->rows;
    batch->lane_row_ids = current->ids;
    batch->path_starts = current->starts;
    batch->weights = current->weights;
    worker->totals.weight += term_count;
    worker->totals.loss += worker->plan->kernels->train_paths(batch);
}

/* Train `lane_count` context words from `start` on, skipping `center`, against the path in the
 * batch's shared rows. */
static inline void train_shared_path(w2v_worker *worker, const float *path_weights, int length,
                                     int start, int lane_count, int center) {
    static const float lane_masks[2 * W2V_LANES] = {1, 1, 1, 1, 1, 1, 1, 1};
    w2v_batch *batch = &worker->batch;
    float *const *inputs = worker->words.inputs;
    uint32_t ids[W2V_LANES];
    batch->input_ids = ids;
    for (int lane = 0; lane < W2V_LANES; lane++) {
        int word = start + w2v_min(lane, lane_count - 1);
        word += word >= center;
        batch->hidden[lane] = inputs[word];
        ids[lane] = worker->words.rows[word];
    }
    batch->lane_count = lane_count + lane_count % 2;
    w2v_lanes mask = *(const w2v_lanes *)(lane_masks + W2V_LANES - lane_count);
    w2v_lanes *weights = w2v_get_shared_weights(worker);
    for (int i = 0; i < length; i++) weights[i] = w2v_scale_lanes(mask, path_weights[i]);
    weights[length] = (w2v_lanes){{0}, {0}}; /* pads the row count to even */
    worker->totals.weight += lane_count * length;
    w2v_train_batch(worker);
}

/* A center's context words all predict the same path, so they form the lanes of one batch. */
int w2v_predict_by_shared_path(w2v_worker *worker, w2v_centers centers) {
    w2v_batch *batch = &worker->batch;
    const w2v_kept_words *words = &worker->words;
    w2v_paths *current = load_paths(worker, centers), *next = prefetch_next_paths(worker, centers);
    float lr_scales[W2V_LANES]; /* per-word multipliers and decay apply only to negative sampling */
    for (int lane = 0; lane < W2V_LANES; lane++) lr_scales[lane] = worker->plan->input_lr_scale;
    batch->input_lr_scales = lr_scales;
    memset(batch->input_decays, 0, sizeof batch->input_decays);
    batch->lane_rows = NULL;
    batch->prefetch_count = 0;
    int max_lane_count = w2v_get_lane_count(worker);
    current->rows[current->starts[W2V_LANES]] = current->rows[0]; /* pads the last path */
    int pair_count = 0;
    for (int lane = 0; lane < W2V_LANES; lane++) {
        int center = w2v_get_center(centers, lane), line = words->lines[center];
        if (line < 0) break;
        int prefetch_index = center + words->radius + W2V_PREFETCH_BATCHES;
        w2v_prefetch_row(words->inputs[prefetch_index], worker->input.stride);
        int path_start = current->starts[lane], length = current->starts[lane + 1] - path_start;
        batch->shared_rows = current->rows + path_start;
        batch->shared_ids = current->ids + path_start;
        batch->shared_count = batch->positive_count = length + length % 2;
        const w2v_paths *future = lane + 2 < W2V_LANES ? current : next;
        int future_stop = future->starts[(lane + 2) % W2V_LANES + 1];
        batch->prefetch_shared = future->rows + w2v_max(future_stop - batch->shared_count, 0);
        /* The two radii are antithetic. Each pair is trained as often as in word2vec.c, but every
         * center has the same number of context words, which reduces variance. */
        int left = w2v_sample_radius(worker);
        int right = worker->run->fixed_window ? left : worker->run->window - left + 1;
        int start = center - w2v_min(left, center - words->line_starts[line]);
        int stop = center + w2v_min(right, words->line_starts[line + 1] - 1 - center);
        pair_count += stop - start;
        for (; start < stop && !w2v_is_stopped(worker->run); start += max_lane_count)
            train_shared_path(worker, current->weights + path_start, length, start,
                              w2v_min(stop - start, max_lane_count), center);
    }
    return pair_count;
}
