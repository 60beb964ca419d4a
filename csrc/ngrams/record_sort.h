/* Sorting and counting of fixed-width records: the core of the n-gram counter.
 *
 * A record is `width` 32-bit fields. The first `key_width` are its key, compared in order. If
 * records are combined, the next two fields are a 64-bit value. */
#ifndef W2V_RECORD_SORT_H
#define W2V_RECORD_SORT_H

#include <string.h>

#include "core/status.h"

#define W2V_MAX_ORDER 10
#define W2V_MAX_KEYS (W2V_MAX_ORDER + 2)

typedef struct {
    const uint32_t *fields;
    size_t count;
    int width, key_width;
} w2v_records;

/* How records with equal keys are combined. */
typedef enum {
    W2V_KEEP_ALL,
    W2V_SUM, /* one record, with the sum of the values and of any field after them */
    W2V_MIN, /* one record, with the smallest value */
} w2v_combine_rule;

static inline const uint32_t *w2v_get_record(w2v_records records, size_t i) {
    return records.fields + i * (size_t)records.width;
}

static inline uint64_t w2v_get_value(const uint32_t *fields) {
    return fields[0] | (uint64_t)fields[1] << 32;
}

static inline void w2v_set_value(uint32_t *fields, uint64_t value) {
    memcpy(fields, &value, sizeof value);
}

static inline int w2v_compare_keys(const uint32_t *a, const uint32_t *b, int key_width) {
    for (int i = 0; i < key_width; i++)
        if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
    return 0;
}

/* Records are too short to be worth a memcpy call. The asm stops GCC from generating one. */
static inline uint32_t *w2v_copy_fields(uint32_t *out, const uint32_t *fields, int count) {
    for (int i = 0; i < count; i++) {
        uint32_t field = fields[i];
        __asm__("" : "+r"(field));
        out[i] = field;
    }
    return out + count;
}

/* Sort fewer than 2^32 records by key into `out`, and set `written_count`. */
w2v_status w2v_sort_records(w2v_records records, w2v_combine_rule combine, uint32_t *out,
                            size_t *written_count);

/* Return the number of sorted `records` whose key is less than `key`. */
size_t w2v_count_records_below(w2v_records records, const uint32_t *key);

#endif
