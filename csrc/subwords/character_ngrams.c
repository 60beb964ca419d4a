#include "subwords/character_ngrams.h"

#include <stdbool.h>
#include <string.h>

enum { PREFETCH_DISTANCE = 6, ENTRY_PREFETCH_DISTANCE = 16, PREFETCHED_BYTES = 512 };

#define FNV_OFFSET UINT32_C(2166136261)
#define FNV_PRIME UINT32_C(16777619)

static bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

size_t w2v_list_buckets(w2v_ngram_scheme scheme, const char *word, size_t length,
                        uint32_t *buckets) {
    size_t count = 0;
    for (size_t start = 0; start < length; start++) {
        if (is_continuation_byte(word[start])) continue;
        uint32_t hash = FNV_OFFSET;
        for (size_t end = start, n = 1; end < length && n <= scheme.max_length; n++) {
            do /* fastText extends the sign of each byte, unlike the usual FNV-1a */
                hash = (hash ^ (uint32_t)(int8_t)word[end++]) * FNV_PRIME;
            while (end < length && is_continuation_byte(word[end]));
            bool is_lone_bracket = n == 1 && (start == 0 || end == length);
            if (n >= scheme.min_length && !is_lone_bracket)
                buckets[count++] = hash % scheme.bucket_count;
        }
    }
    return count;
}

static void add_row(float *restrict sum, const char *restrict row, size_t dim) {
    for (size_t i = 0; i < dim; i++) {
        float value;
        memcpy(&value, row + i * sizeof value, sizeof value);
        sum[i] += value;
    }
}

void w2v_add_indexed_rows(w2v_index_lists lists, size_t count, const char *rows, size_t row_bytes,
                          size_t dim, float *sums) {
    for (size_t list = 0; list < count; list++) {
        for (int64_t i = lists.starts[list]; i < lists.starts[list + 1]; i++) {
            if (i + PREFETCH_DISTANCE < lists.starts[count]) {
                const char *future_row = rows + lists.entries[i + PREFETCH_DISTANCE] * row_bytes;
                for (size_t byte = 0; byte < row_bytes && byte < PREFETCHED_BYTES; byte += 64)
                    __builtin_prefetch(future_row + byte);
            }
            add_row(sums + list * dim, rows + lists.entries[i] * row_bytes, dim);
        }
    }
}

uint32_t w2v_keep_shared_buckets(int64_t *starts, uint32_t *entries, uint32_t word_count,
                                 uint32_t private_row_base, uint32_t *row_by_bucket) {
    const uint32_t used_once = UINT32_MAX - 1, used_again = UINT32_MAX;
    int64_t total = starts[word_count], kept_count = 0, i;
    for (i = 0; i < total; i++) {
        if (i + ENTRY_PREFETCH_DISTANCE < total)
            __builtin_prefetch(row_by_bucket + entries[i + ENTRY_PREFETCH_DISTANCE]);
        row_by_bucket[entries[i]] = row_by_bucket[entries[i]] ? used_again : used_once;
    }
    uint32_t shared_count = 0;
    i = 0;
    for (uint32_t word = 0; word < word_count; word++) {
        for (; i < starts[word + 1]; i++) {
            if (i + ENTRY_PREFETCH_DISTANCE < total)
                __builtin_prefetch(row_by_bucket + entries[i + ENTRY_PREFETCH_DISTANCE]);
            uint32_t *row = &row_by_bucket[entries[i]];
            if (*row == used_again) *row = ++shared_count;
            if (*row == used_once)
                *row = private_row_base + word;
            else
                entries[kept_count++] = *row;
        }
        starts[word + 1] = kept_count;
    }
    return shared_count;
}

void w2v_invert_lists(w2v_index_lists lists, uint32_t count, uint32_t value_count, int64_t *starts,
                      uint32_t *entries) {
    /* next[value] advances from the start of a value's list to the start of the next list. */
    int64_t *next = starts + 1, total = lists.starts[count];
    for (int64_t i = 0; i < total; i++) next[lists.entries[i] + 1]++;
    for (uint32_t value = 0; value < value_count; value++) next[value + 1] += next[value];
    for (uint32_t list = 0; list < count; list++) {
        for (int64_t i = lists.starts[list]; i < lists.starts[list + 1]; i++) {
            if (i + 2 * ENTRY_PREFETCH_DISTANCE < total) {
                __builtin_prefetch(next + lists.entries[i + 2 * ENTRY_PREFETCH_DISTANCE]);
                __builtin_prefetch(entries + next[lists.entries[i + ENTRY_PREFETCH_DISTANCE]], 1);
            }
            entries[next[lists.entries[i]]++] = list;
        }
    }
}
