/* word2vec.c's table of 10^8 slots for sampling negatives, in under 1 MB plus 4 bytes per row. Rows
 * fill the slots in order, so only each row's end is stored. */
#ifndef W2V_UNIGRAM_H
#define W2V_UNIGRAM_H

#include "core/random.h"
#include "core/status.h"

#define W2V_UNIGRAM_SLOTS 100000000
#define W2V_UNIGRAM_BUCKET 512
#define W2V_ROW_FLAG 0x80000000u

typedef struct {
    uint32_t row_count;
    uint32_t *ends;       /* [row_count] one past each row's last slot */
    uint32_t *first_rows; /* the row in the first slot of each bucket */
} w2v_unigram;

/* `row_count` >= 2. */
w2v_status w2v_unigram_build(w2v_unigram *table, const uint64_t *counts, uint32_t row_count,
                             double exponent);
void w2v_unigram_free(w2v_unigram *table);

static inline uint32_t w2v_unigram_get_row(const w2v_unigram *table, uint32_t slot) {
    uint32_t row = table->first_rows[slot / W2V_UNIGRAM_BUCKET];
    row += table->ends[row] <= slot; /* two branchless steps, because they are unpredictable */
    row += table->ends[row] <= slot;
    while (table->ends[row] <= slot) row++;
    return row;
}

/* Sampling has two phases, so that callers can overlap the cache misses of many samples. This
 * returns a slot or, if the slot belongs to </s>, W2V_ROW_FLAG | the row that replaces it. */
static inline uint32_t w2v_unigram_sample_slot(const w2v_unigram *table, uint64_t *state) {
    uint64_t random_value = w2v_rng_next(state);
    uint32_t slot = (uint32_t)((random_value >> 16) % W2V_UNIGRAM_SLOTS);
    if (slot < table->ends[0])
        return W2V_ROW_FLAG | (uint32_t)(random_value % (table->row_count - 1) + 1);
    __builtin_prefetch(&table->first_rows[slot / W2V_UNIGRAM_BUCKET]);
    return slot;
}

static inline uint32_t w2v_unigram_resolve_slot(const w2v_unigram *table, uint32_t slot) {
    return slot & W2V_ROW_FLAG ? slot & ~W2V_ROW_FLAG : w2v_unigram_get_row(table, slot);
}

#endif
