#include "subwords/write_back.h"

#include <string.h>

enum { PREFETCH_DISTANCE = 12, PARTIAL_SUMS = 8, PREFETCHED_PAIRS = 160 };

static uint32_t round_to_bfloat16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits + 0x8000) & 0xFFFF0000;
}

static float cast_to_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Element i shares a uint32_t with element `half` + i, so that no vector needs a shuffle. */
static void pack_row(const float *restrict row, size_t half, uint32_t *restrict pairs) {
    for (size_t i = 0; i < half; i++)
        pairs[i] = round_to_bfloat16(row[i]) | round_to_bfloat16(row[half + i]) >> 16;
}

static inline void add_packed_row(const uint32_t *restrict pairs, size_t half, float *restrict low,
                                  float *restrict high) {
    for (size_t i = 0; i < half; i++) {
        low[i] += cast_to_float(pairs[i] & 0xFFFF0000);
        high[i] += cast_to_float(pairs[i] << 16);
    }
}

static float compute_squared_norm(const float *row, size_t stride) {
    float partial[PARTIAL_SUMS] = {0}, total = 0;
    for (size_t i = 0; i < stride; i += PARTIAL_SUMS)
        for (size_t lane = 0; lane < PARTIAL_SUMS; lane++)
            partial[lane] += row[i + lane] * row[i + lane];
    for (size_t lane = 0; lane < PARTIAL_SUMS; lane++) total += partial[lane];
    return total;
}

/* Sum the packed rows of one list. Prefetching continues into the lists before `stop`. */
static void sum_list(w2v_index_lists lists, size_t list, size_t stop, const uint32_t *rows,
                     size_t half, float *sum) {
    memset(sum, 0, 2 * half * sizeof *sum);
    for (int64_t i = lists.starts[list]; i < lists.starts[list + 1]; i++) {
        if (i + PREFETCH_DISTANCE < lists.starts[stop]) {
            const uint32_t *future_row = rows + lists.entries[i + PREFETCH_DISTANCE] * half;
            for (size_t pair = 0; pair < half && pair < PREFETCHED_PAIRS; pair += 16)
                __builtin_prefetch(future_row + pair);
        }
        add_packed_row(rows + lists.entries[i] * half, half, sum, sum + half);
    }
}

void w2v_compute_word_deltas(const w2v_write_back *state, size_t start, size_t stop) {
    size_t stride = state->stride;
    for (size_t word = start; word < stop; word++) {
        const float *restrict vector = state->vectors + word * stride;
        float *restrict delta = state->snapshots + word * stride;
        for (size_t i = 0; i < stride; i++) delta[i] = vector[i] - delta[i];
        state->squared_norms[word] = compute_squared_norm(delta, stride);
        pack_row(delta, stride / 2, state->word_deltas + word * (stride / 2));
    }
}

void w2v_update_ngrams(const w2v_write_back *state, size_t start, size_t stop,
                       float *restrict sum) {
    size_t stride = state->stride;
    w2v_index_lists words_by_ngram = state->words_by_ngram;
    for (size_t ngram = start; ngram < stop; ngram++) {
        sum_list(words_by_ngram, ngram, stop, state->word_deltas, stride / 2, sum);
        float sum_of_squares = 0, squared_sum = compute_squared_norm(sum, stride);
        for (int64_t i = words_by_ngram.starts[ngram]; i < words_by_ngram.starts[ngram + 1]; i++)
            sum_of_squares += state->squared_norms[words_by_ngram.entries[i]];
        float scale = state->ngram_lr_scales[ngram] *
                      (sum_of_squares < squared_sum ? sum_of_squares / squared_sum : 1);
        float *restrict row = state->ngram_rows + ngram * stride;
        for (size_t i = 0; i < stride; i++) row[i] += sum[i] *= scale;
        pack_row(sum, stride / 2, state->ngram_deltas + ngram * (stride / 2));
    }
}

void w2v_update_words(const w2v_write_back *state, size_t start, size_t stop, float *restrict sum) {
    size_t stride = state->stride;
    for (size_t word = start; word < stop; word++) {
        float weight = state->ngram_weights[word], fraction = state->transfer_fractions[word];
        sum_list(state->ngrams, word, stop, state->ngram_deltas, stride / 2, sum);
        float *restrict vector = state->vectors + word * stride;
        float *restrict snapshot = state->snapshots + word * stride; /* holds d */
        for (size_t i = 0; i < stride; i++)
            snapshot[i] = vector[i] -= fraction * snapshot[i] - weight * sum[i];
    }
}
