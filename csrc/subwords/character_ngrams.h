/* fastText's character n-grams, the buckets that they hash to, and sums of the buckets' rows. */
#ifndef W2V_CHARACTER_NGRAMS_H
#define W2V_CHARACTER_NGRAMS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t min_length, max_length; /* in UTF-8 characters */
    uint32_t bucket_count;
} w2v_ngram_scheme;

/* List i is entries[starts[i]] up to entries[starts[i + 1]]. */
typedef struct {
    const int64_t *starts;
    const uint32_t *entries;
} w2v_index_lists;

/* Write the bucket of each n-gram of `word`, which includes its `<` and `>`, and return their
 * count: at most max_length - min_length + 1 per byte. */
size_t w2v_list_buckets(w2v_ngram_scheme scheme, const char *word, size_t length,
                        uint32_t *buckets);

/* Add to each of the `count` rows of `sums` the `rows` that its list indexes. `rows` may be
 * unaligned, as it is in a mapped file. */
void w2v_add_indexed_rows(w2v_index_lists lists, size_t count, const char *rows, size_t row_bytes,
                          size_t dim, float *sums);

/* Number the buckets that occur more than once from 1, in order of first use, and return their
 * count. Each word's list is reduced in place to those numbers. `row_by_bucket` must start as
 * zeros, and receives the numbers, or `private_row_base` + w for a bucket that only word w uses. */
uint32_t w2v_keep_shared_buckets(int64_t *starts, uint32_t *entries, uint32_t word_count,
                                 uint32_t private_row_base, uint32_t *row_by_bucket);

/* For each value, output the lists that contain it. `starts` must be `value_count` + 2 zeros. */
void w2v_invert_lists(w2v_index_lists lists, uint32_t count, uint32_t value_count, int64_t *starts,
                      uint32_t *entries);

#endif
