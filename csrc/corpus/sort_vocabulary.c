/* A stable radix sort on the counts: ids are already in order of first appearance. */
#include "corpus/sort_vocabulary.h"

#include <stdlib.h>

enum { DIGIT_BITS = 11, RADIX = 1 << DIGIT_BITS, PREFETCH_DISTANCE = 8 };

/* Returns whichever of the two arrays holds the result. */
static uint32_t *sort_descending(uint32_t *ids, uint32_t *scratch, size_t size,
                                 const uint64_t *counts) {
    uint64_t all_bits = 0;
    for (size_t i = 0; i < size; i++) all_bits |= counts[ids[i]];
    for (int shift = 0; shift < 64 && all_bits >> shift; shift += DIGIT_BITS) {
        size_t next[RADIX + 1] = {0};
        for (size_t i = 0; i < size; i++) next[(~counts[ids[i]] >> shift) % RADIX + 1]++;
        for (int digit = 1; digit < RADIX; digit++) next[digit] += next[digit - 1];
        for (size_t i = 0; i < size; i++)
            scratch[next[(~counts[ids[i]] >> shift) % RADIX]++] = ids[i];
        uint32_t *sorted = scratch;
        scratch = ids;
        ids = sorted;
    }
    return ids;
}

/* Counts below RADIX, which nearly all words have, are sorted by a single counting pass. */
static size_t get_group(uint64_t count) { return count < RADIX ? RADIX - count : 0; }

w2v_status w2v_sort_by_count(const w2v_words *counted, uint64_t min_count, uint32_t *ids,
                             uint32_t *kept_count) {
    const uint64_t *counts = counted->counts;
    uint32_t next[RADIX + 2] = {0};
    for (uint32_t id = W2V_EOS_ID + 1; id < counted->size; id++)
        next[get_group(counts[id]) + 1] += counts[id] >= min_count;
    size_t frequent_count = next[1];
    for (int group = 1; group < RADIX + 2; group++) next[group] += next[group - 1];
    *kept_count = next[RADIX + 1] + 1;
    *ids++ = W2V_EOS_ID;
    for (uint32_t id = W2V_EOS_ID + 1; id < counted->size; id++)
        if (counts[id] >= min_count) ids[next[get_group(counts[id])]++] = id;

    uint32_t *scratch = malloc((frequent_count + 1) * sizeof *scratch);
    if (!scratch) return W2V_NO_MEMORY;
    size_t bytes = frequent_count * sizeof *ids;
    memmove(ids, sort_descending(ids, scratch, frequent_count, counts), bytes);
    free(scratch);
    return W2V_OK;
}

void w2v_measure_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start, uint32_t stop,
                      w2v_words *vocabulary) {
    for (uint32_t row = start; row < stop; row++) {
        vocabulary->counts[row] = counted->counts[ids[row]];
        vocabulary->offsets[row + 1] = w2v_get_word_length(counted, ids[row]) + 1;
    }
}

w2v_status w2v_lay_out_rows(w2v_words *vocabulary, uint32_t row_count) {
    for (uint32_t row = 0; row < row_count; row++)
        vocabulary->offsets[row + 1] += vocabulary->offsets[row];
    vocabulary->size = row_count;
    return w2v_words_reserve(vocabulary, row_count, vocabulary->offsets[row_count]);
}

void w2v_copy_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start, uint32_t stop,
                   w2v_words *vocabulary) {
    for (uint32_t row = start; row < stop; row++) {
        if (row + 2 * PREFETCH_DISTANCE < stop) {
            __builtin_prefetch(&counted->offsets[ids[row + 2 * PREFETCH_DISTANCE]]);
            __builtin_prefetch(w2v_get_word(counted, ids[row + PREFETCH_DISTANCE]));
        }
        memcpy(vocabulary->text + vocabulary->offsets[row], w2v_get_word(counted, ids[row]),
               w2v_get_word_length(vocabulary, row) + 1);
    }
}
