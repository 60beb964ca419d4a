/* An indirect sort. Each record is represented by a 64-bit item: its index in the low bits, and as
 * much of its key as fits above. Items are radix-sorted, and ties are sorted recursively on the
 * next part of the key. Only the bits that vary among the keys are stored. */
#include "ngrams/record_sort.h"

#include <stdlib.h>

enum { MAX_INSERTION_SORT = 40, MAX_DIGIT_BITS = 11, PREFETCH_DISTANCE = 16, MAX_MERGED_RUNS = 6 };

/* Bits [shift, shift + bits) of `field` minus `min_value`. */
typedef struct {
    int field, shift, bits;
    uint32_t min_value;
} bit_range;

typedef struct {
    bit_range ranges[W2V_MAX_KEYS];
    int range_count, bits;
} key_part;

typedef struct {
    w2v_records records;
    int index_bits, part_count;
    key_part parts[W2V_MAX_KEYS];
} sorter;

static int get_bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static void plan_parts(sorter *sorter) {
    w2v_records records = sorter->records;
    int max_bits = 64 - sorter->index_bits;
    key_part *part = sorter->parts;
    for (int field = 0; field < records.key_width; field++) {
        uint32_t min_value = UINT32_MAX, max_value = 0;
        for (size_t i = 0; i < records.count; i++) {
            uint32_t value = w2v_get_record(records, i)[field];
            min_value = value < min_value ? value : min_value;
            max_value = value > max_value ? value : max_value;
        }
        for (int remaining = get_bit_length(max_value - min_value); remaining;) {
            if (part->bits == max_bits) part++;
            int bits = remaining < max_bits - part->bits ? remaining : max_bits - part->bits;
            remaining -= bits;
            part->ranges[part->range_count++] = (bit_range){field, remaining, bits, min_value};
            part->bits += bits;
        }
    }
    sorter->part_count = (int)(part - sorter->parts) + 1;
}

static void insertion_sort(uint64_t *items, size_t count) {
    for (size_t next = 1; next < count; next++) {
        uint64_t item = items[next];
        size_t i = next;
        for (; i && items[i - 1] > item; i--) items[i] = items[i - 1];
        items[i] = item;
    }
}

static void radix_sort(uint64_t *items, uint64_t *scratch, size_t count, int low_bit, int bits) {
    int max_bits = get_bit_length(count) < MAX_DIGIT_BITS ? get_bit_length(count) : MAX_DIGIT_BITS;
    uint64_t *from = items, *to = scratch;
    for (int passes = (bits + max_bits - 1) / max_bits; passes; passes--) {
        int digit_bits = (bits + passes - 1) / passes;
        uint32_t next[1 << MAX_DIGIT_BITS], mask = (1u << digit_bits) - 1;
        memset(next, 0, (mask + 1) * sizeof *next);
        for (size_t i = 0; i < count; i++) next[from[i] >> low_bit & mask]++;
        for (uint32_t digit = 0, total = 0; digit <= mask; digit++) {
            uint32_t digit_count = next[digit];
            next[digit] = total;
            total += digit_count;
        }
        for (size_t i = 0; i < count; i++) to[next[from[i] >> low_bit & mask]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
        low_bit += digit_bits;
        bits -= digit_bits;
    }
    if (from != items) memcpy(items, from, count * sizeof *items);
}

static void sort_items(const sorter *sorter, uint64_t *items, uint64_t *scratch, size_t count,
                       int depth) {
    const key_part *part = &sorter->parts[depth];
    int index_bits = sorter->index_bits;
    uint64_t index_mask = (UINT64_C(1) << index_bits) - 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t index = items[i] & index_mask, key = 0;
        const uint32_t *record = w2v_get_record(sorter->records, index);
        for (const bit_range *r = part->ranges; r < part->ranges + part->range_count; r++)
            key = key << r->bits |
                  ((record[r->field] - r->min_value) >> r->shift & ((UINT64_C(1) << r->bits) - 1));
        items[i] = key << index_bits | index;
    }
    if (count <= MAX_INSERTION_SORT)
        insertion_sort(items, count);
    else
        radix_sort(items, scratch, count, index_bits, part->bits);
    for (size_t start = 0, end; depth + 1 < sorter->part_count && start < count; start = end) {
        for (end = start + 1; end < count && (items[end] ^ items[start]) <= index_mask;) end++;
        if (end - start > 1) sort_items(sorter, items + start, scratch, end - start, depth + 1);
    }
}

/* Append a record to those in [out, end), or combine it with the last. Returns the new end. */
static inline uint32_t *append_record(w2v_records shape, w2v_combine_rule combine,
                                      const uint32_t *record, const uint32_t *out, uint32_t *end) {
    if (combine == W2V_KEEP_ALL || end == out) return w2v_copy_fields(end, record, shape.width);
    uint32_t *last = end - shape.width, differences = 0;
    for (int i = 0; i < shape.key_width; i++) differences |= last[i] ^ record[i];
    if (differences) return w2v_copy_fields(end, record, shape.width);
    uint64_t old = w2v_get_value(last + shape.key_width);
    uint64_t new = w2v_get_value(record + shape.key_width);
    w2v_set_value(last + shape.key_width, combine == W2V_SUM ? old + new : new < old ? new : old);
    for (int i = shape.key_width + 2; i < shape.width; i++) last[i] += record[i];
    return end;
}

/* Adjacent blocks of a sorted table often yield a few sorted runs that barely overlap, and merging
 * is much faster than sorting. Returns NULL for more than MAX_MERGED_RUNS runs. */
static uint32_t *merge_few_runs(w2v_records records, w2v_combine_rule combine, uint32_t *out) {
    const uint32_t *heads[MAX_MERGED_RUNS] = {records.fields}, *ends[MAX_MERGED_RUNS];
    int run_count = 1;
    for (size_t i = 1; i < records.count; i++) {
        const uint32_t *record = w2v_get_record(records, i);
        if (w2v_compare_keys(record - records.width, record, records.key_width) <= 0) continue;
        if (run_count == MAX_MERGED_RUNS) return NULL;
        ends[run_count - 1] = heads[run_count] = record;
        run_count++;
    }
    ends[run_count - 1] = w2v_get_record(records, records.count);
    uint32_t *end = out;
    while (run_count) {
        int min_run = 0;
        for (int run = 1; run < run_count; run++)
            if (w2v_compare_keys(heads[run], heads[min_run], records.key_width) < 0) min_run = run;
        end = append_record(records, combine, heads[min_run], out, end);
        if ((heads[min_run] += records.width) == ends[min_run]) {
            heads[min_run] = heads[--run_count];
            ends[min_run] = ends[run_count];
        }
    }
    return end;
}

w2v_status w2v_sort_records(w2v_records records, w2v_combine_rule combine, uint32_t *out,
                            size_t *written_count) {
    uint32_t *end = records.count ? merge_few_runs(records, combine, out) : out;
    if (!end) {
        uint64_t *items = malloc(2 * records.count * sizeof *items);
        if (!items) return W2V_NO_MEMORY;
        sorter sorter = {.records = records, .index_bits = get_bit_length(records.count - 1)};
        plan_parts(&sorter);
        for (size_t i = 0; i < records.count; i++) items[i] = i;
        sort_items(&sorter, items, items + records.count, records.count, 0);

        uint64_t index_mask = (UINT64_C(1) << sorter.index_bits) - 1;
        end = out;
        for (size_t i = 0; i < records.count; i++) {
            size_t next = i + PREFETCH_DISTANCE;
            if (next < records.count)
                __builtin_prefetch(w2v_get_record(records, items[next] & index_mask));
            const uint32_t *record = w2v_get_record(records, items[i] & index_mask);
            end = append_record(records, combine, record, out, end);
        }
        free(items);
    }
    *written_count = (size_t)(end - out) / (size_t)records.width;
    return W2V_OK;
}

size_t w2v_count_records_below(w2v_records records, const uint32_t *key) {
    size_t low = 0, high = records.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (w2v_compare_keys(w2v_get_record(records, middle), key, records.key_width) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
