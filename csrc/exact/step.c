/* word2vec.c's arithmetic, with the same rounding and the same summation order. The build
 * must not fuse a multiply with an add: see the flags in setup.py.
 *
 * A dot product summed in index order is a chain of dependent additions that cannot be vectorized.
 * So the vectors here hold the sums of four different rows. */
#include <math.h>

#include "exact/exact.h"

typedef float quad __attribute__((vector_size(16), may_alias));
typedef int32_t quad_order __attribute__((vector_size(16)));

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_order){__VA_ARGS__})
#endif

enum {
    GROUP_SIZE = 8,
    PREFETCH_DISTANCE = 3,
    MAX_PREFETCHED_NEGATIVES = 32,
    STEPS_PER_UNIT = W2V_SIGMOID_STEPS / W2V_SIGMOID_LIMIT / 2, /* 83, as the original rounds it */
};

/* Distinct output rows, so that their scores do not depend on each other's updates. */
typedef struct {
    quad *rows[GROUP_SIZE];
    int labels[GROUP_SIZE];
    int count;
    bool is_path;
} group;

typedef struct {
    const w2v_exact_plan *plan;
    size_t stride;
    int quad_count;
    float alpha;
    const quad *hidden;
    quad *error;
    w2v_totals *totals;
} step;

static inline quad *get_row(float *matrix, uint32_t row, const step *step) {
    return (quad *)(matrix + row * step->stride);
}

/* Add the next four terms to the sums of four rows. */
static inline quad add_terms(quad sums, quad hidden, quad *const rows[4], int i) {
    quad a = hidden * rows[0][i], b = hidden * rows[1][i];
    quad c = hidden * rows[2][i], d = hidden * rows[3][i];
    quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    sums += SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
    sums += SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
    sums += SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
    return sums + SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
}

static void compute_scores(const step *step, group *group, float scores[GROUP_SIZE]) {
    for (int i = group->count; i < GROUP_SIZE; i++) group->rows[i] = group->rows[0];
    quad sums[2] = {{0}, {0}};
    for (int i = 0; i < step->quad_count; i++) {
        sums[0] = add_terms(sums[0], step->hidden[i], group->rows, i);
        sums[1] = add_terms(sums[1], step->hidden[i], group->rows + 4, i);
    }
    memcpy(scores, sums, sizeof sums);
}

static inline float compute_gradient(const step *step, float score, int label, bool is_path,
                                     float *loss) {
    bool saturated =
        is_path ? !(fabsf(score) < W2V_SIGMOID_LIMIT) : !(fabsf(score) <= W2V_SIGMOID_LIMIT);
    if (saturated) {
        float residual = (float)(label - (score > 0));
        *loss += fabsf(residual * score); /* a non-finite score propagates to the loss */
        return is_path ? 0 : residual * step->alpha;
    }
    int index = (int)((score + W2V_SIGMOID_LIMIT) * STEPS_PER_UNIT);
    *loss += step->plan->losses[label][index];
    return ((float)label - step->plan->sigmoid[index]) * step->alpha;
}

static inline __attribute__((always_inline)) void update_rows(const step *step, quad *const *rows,
                                                              const float *gradients, int count) {
    const quad *hidden = step->hidden;
    quad *errors = step->error, *local_rows[GROUP_SIZE];
    float g[GROUP_SIZE];
    for (int row = 0; row < count; row++) {
        local_rows[row] = rows[row];
        g[row] = gradients[row];
    }
    for (int i = 0, quad_count = step->quad_count; i < quad_count; i++) {
        quad h = hidden[i], error = errors[i];
        for (int row = 0; row < count; row++) {
            quad y = local_rows[row][i];
            error += g[row] * y;
            local_rows[row][i] = y + g[row] * h;
        }
        errors[i] = error;
    }
}

static void train_group(const step *step, group *group) {
    if (!group->count) return;
    float scores[GROUP_SIZE], gradients[GROUP_SIZE] = {0}, loss = 0;
    compute_scores(step, group, scores);
    for (int i = 0; i < group->count; i++)
        gradients[i] = compute_gradient(step, scores[i], group->labels[i], group->is_path, &loss);
    switch (group->count) { /* a constant count unrolls */
    case 1: update_rows(step, group->rows, gradients, 1); break;
    case 2: update_rows(step, group->rows, gradients, 2); break;
    case 3: update_rows(step, group->rows, gradients, 3); break;
    case 4: update_rows(step, group->rows, gradients, 4); break;
    case 5: update_rows(step, group->rows, gradients, 5); break;
    case 6: update_rows(step, group->rows, gradients, 6); break;
    case 7: update_rows(step, group->rows, gradients, 7); break;
    default: update_rows(step, group->rows, gradients, GROUP_SIZE);
    }
    step->totals->weight += group->count;
    step->totals->loss += loss;
    group->count = 0;
}

static inline void add_to_group(const step *step, group *group, quad *row, int label) {
    bool must_flush = group->count == GROUP_SIZE;
    for (int i = 0; !group->is_path && i < group->count; i++) must_flush |= group->rows[i] == row;
    if (must_flush) train_group(step, group);
    group->rows[group->count] = row;
    group->labels[group->count++] = label;
}

static void train_prediction(const step *step, const w2v_prediction *prediction) {
    const w2v_run *run = step->plan->run;
    uint32_t center = prediction->center;
    group group;
    group.count = 0;
    if (run->hs_weights) {
        group.is_path = true;
        for (uint64_t i = run->tree.starts[center]; i < run->tree.starts[center + 1]; i++) {
            uint32_t branch = run->tree.steps[i];
            add_to_group(step, &group, get_row(run->hs_weights, branch / 2, step),
                         1 - (int)(branch % 2));
        }
        train_group(step, &group);
    }
    if (run->output_weights) {
        group.is_path = false;
        add_to_group(step, &group, get_row(run->output_weights, center, step), 1);
        const uint32_t *negatives = prediction->rows + prediction->input_count;
        for (int i = 0; i < run->negative; i++)
            if (negatives[i] != center)
                add_to_group(step, &group, get_row(run->output_weights, negatives[i], step), 0);
        train_group(step, &group);
    }
}

/* Inlined because GCC would drop a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_row(float *matrix, uint32_t row,
                                                               const step *step) {
    for (size_t i = 0; i < step->stride; i += W2V_ROW_ALIGN)
        __builtin_prefetch(matrix + row * step->stride + i, 1);
}

static inline __attribute__((always_inline)) void prefetch_rows(const w2v_prediction *prediction,
                                                                const step *step) {
    const w2v_run *run = step->plan->run;
    uint32_t center = prediction->center;
    bool is_new = center != prediction[-1].center;
    /* Earlier predictions have already loaded the rest of a CBOW window. */
    for (int i = w2v_max(prediction->input_count - 3, 0); i < prediction->input_count; i++)
        prefetch_row(run->input_weights, prediction->rows[i], step);
    if (run->output_weights && is_new) prefetch_row(run->output_weights, center, step);
    for (int i = 0; i < w2v_min(run->negative, MAX_PREFETCHED_NEGATIVES); i++)
        prefetch_row(run->output_weights, prediction->rows[prediction->input_count + i], step);
    if (run->hs_weights && is_new) {
        uint64_t root = run->tree.starts[center], stop = run->tree.starts[center + 1];
        for (uint64_t i = (root + stop) / 2; i < stop; i++)
            prefetch_row(run->hs_weights, run->tree.steps[i] / 2, step);
    }
}

static inline void add_row(quad *sum, const quad *row, int quad_count) {
    for (int i = 0; i < quad_count; i++) sum[i] += row[i];
}

void w2v_exact_train(const w2v_exact_plan *plan, const w2v_prediction *predictions, int count,
                     float *scratch, w2v_totals *totals) {
    const w2v_run *run = plan->run;
    step step = {plan, w2v_get_stride(run->dim), (run->dim + 3) / 4, .totals = totals};
    quad *mean = get_row(scratch, 1, &step);
    step.error = get_row(scratch, 0, &step);
    for (int i = 0; i < count && !w2v_is_stopped(run); i++) {
        if (i + PREFETCH_DISTANCE < count)
            prefetch_rows(&predictions[i + PREFETCH_DISTANCE], &step);
        const uint32_t *inputs = predictions[i].rows;
        int input_count = predictions[i].input_count;
        memset(scratch, 0, (run->cbow ? 2 : 1) * step.stride * sizeof *scratch);
        step.hidden = run->cbow ? mean : get_row(run->input_weights, inputs[0], &step);
        if (run->cbow) {
            for (int input = 0; input < input_count; input++)
                add_row(mean, get_row(run->input_weights, inputs[input], &step), step.quad_count);
            for (int column = 0; column < step.quad_count; column++)
                mean[column] /= (float)input_count;
        }
        step.alpha = predictions[i].alpha;
        train_prediction(&step, &predictions[i]);
        for (int input = 0; input < input_count; input++)
            add_row(get_row(run->input_weights, inputs[input], &step), step.error, step.quad_count);
    }
}
