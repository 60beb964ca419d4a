/* Walker's alias table: samples any distribution over the rows, with 8 bytes per row. */
#ifndef W2V_ALIAS_H
#define W2V_ALIAS_H

#include "core/random.h"
#include "core/status.h"

typedef struct {
    uint32_t threshold; /* a random value below this selects the bucket's own row */
    uint32_t alias_row;
} w2v_bucket;

typedef struct {
    w2v_bucket *buckets;
    uint32_t bucket_count;
} w2v_alias;

/* The probabilities sum to 1. A row with probability 0 is never drawn. */
w2v_status w2v_alias_build(w2v_alias *alias, const double *probabilities, uint32_t bucket_count);
void w2v_alias_free(w2v_alias *alias);

static inline uint32_t w2v_alias_sample(const w2v_alias *alias, uint64_t *state) {
    uint32_t row = w2v_rng_next_below(state, alias->bucket_count);
    w2v_bucket bucket = alias->buckets[row];
    uint32_t bucket_mask = -(uint32_t)(w2v_rng_next32(state) < bucket.threshold);
    return (row & bucket_mask) |
           (bucket.alias_row & ~bucket_mask); /* a branch would be unpredictable */
}

#endif
