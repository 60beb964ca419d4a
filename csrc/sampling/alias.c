/* Vose's construction of the alias table. */
#include "sampling/alias.h"

#include <stdlib.h>

w2v_status w2v_alias_build(w2v_alias *alias, const double *probabilities, uint32_t bucket_count) {
    *alias = (w2v_alias){malloc(bucket_count * sizeof *alias->buckets), bucket_count};
    double *mass = malloc(bucket_count * sizeof *mass); /* in buckets */
    uint32_t *rows = malloc(bucket_count * sizeof *rows);
    w2v_status status = alias->buckets && mass && rows ? W2V_OK : W2V_NO_MEMORY;
    if (!status) {
        /* Two stacks in one array: rows[0, small) have mass < 1, and rows[large, ...) mass >= 1. */
        uint32_t small = 0, large = bucket_count;
        for (uint32_t row = 0; row < bucket_count; row++) {
            mass[row] = probabilities[row] * bucket_count;
            rows[mass[row] < 1 ? small++ : --large] = row;
            alias->buckets[row] = (w2v_bucket){0, row};
        }
        while (small && large < bucket_count) {
            uint32_t row = rows[--small], donor = rows[large];
            alias->buckets[row] = (w2v_bucket){(uint32_t)(mass[row] * 0x1p32), donor};
            mass[donor] -= 1 - mass[row];
            if (mass[donor] < 1) rows[small++] = rows[large++];
        }
    }
    free(mass);
    free(rows);
    return status;
}

void w2v_alias_free(w2v_alias *alias) {
    free(alias->buckets);
    *alias = (w2v_alias){0};
}
