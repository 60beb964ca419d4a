/* Compute each row's end slot without iterating over all slots. */
#include "sampling/unigram.h"

#include <math.h>
#include <stdlib.h>

enum { BUCKET_COUNT = W2V_UNIGRAM_SLOTS / W2V_UNIGRAM_BUCKET + 1 };

static double compute_weight(uint64_t count, double exponent) {
    return count ? pow((double)count, exponent) : 0;
}

/* A row ends with the first slot whose position exceeds `cumulative`, and has at least one slot. */
static uint32_t find_row_end(uint32_t start, double cumulative) {
    double lower_bound = cumulative * W2V_UNIGRAM_SLOTS - 2;
    uint32_t slot = lower_bound > start ? (uint32_t)lower_bound : start;
    while (slot < W2V_UNIGRAM_SLOTS && !(slot / (double)W2V_UNIGRAM_SLOTS > cumulative)) slot++;
    return slot < W2V_UNIGRAM_SLOTS ? slot + 1 : W2V_UNIGRAM_SLOTS;
}

w2v_status w2v_unigram_build(w2v_unigram *table, const uint64_t *counts, uint32_t row_count,
                             double exponent) {
    *table = (w2v_unigram){row_count, malloc(row_count * sizeof *table->ends),
                           malloc(BUCKET_COUNT * sizeof *table->first_rows)};
    if (!table->ends || !table->first_rows) return W2V_NO_MEMORY;

    double total = 0, cumulative = 0;
    for (uint32_t row = 0; row < row_count; row++) total += compute_weight(counts[row], exponent);
    for (uint32_t row = 0, start = 0; row < row_count; row++) {
        cumulative += compute_weight(counts[row], exponent) / total;
        start = table->ends[row] = find_row_end(start, cumulative);
    }
    table->ends[row_count - 1] = W2V_UNIGRAM_SLOTS;

    for (uint32_t bucket = 0, row = 0; bucket < BUCKET_COUNT; bucket++) {
        while (table->ends[row] <= bucket * W2V_UNIGRAM_BUCKET) row++;
        table->first_rows[bucket] = row;
    }
    return W2V_OK;
}

void w2v_unigram_free(w2v_unigram *table) {
    free(table->ends);
    free(table->first_rows);
    *table = (w2v_unigram){0};
}
