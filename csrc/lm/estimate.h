/* Estimate a back-off language model, one block of one order at a time.
 *
 * The n-gram w1 ... wn has the key (wn-1, ..., w1, wn): its reversed context, then its word. In
 * that order a context's n-grams are adjacent, and the n-grams that they back off to come in the
 * same order one level down, so every step reads sorted blocks. A block has complete contexts.
 *
 * Row 0 is <s> in a context and </s> as the word. An n-gram near the start of a line is padded with
 * more <s>; it only passes its count down to the order at which it has no padding.
 *
 * After the key comes the count and, below the top order, the number of distinct words seen before
 * the n-gram. Records of probabilities and of back-offs have one float there instead. */
#ifndef W2V_ESTIMATE_H
#define W2V_ESTIMATE_H

#include "core/words.h"
#include "ngrams/record_sort.h"

#define W2V_ARPA_LINE_BYTES 32 /* two numbers and their separators */

/* The parameters of one order. */
typedef struct {
    bool kneser_ney;
    double discounts[4]; /* by adjusted count, up to 3 */
    double lambda;
    double outcome_count; /* the number of predictable words, including </s> and <unk> */
    uint64_t threshold;   /* n-grams with a count <= threshold are pruned */
    uint32_t unk_row;     /* the row of <unk> */
} w2v_level;

typedef struct {
    uint64_t with_count[5]; /* by adjusted count, up to 4 */
    uint64_t seen_count, kept_count;
} w2v_type_counts;

w2v_type_counts w2v_count_ngram_types(const w2v_level *level, w2v_records counts);

/* Drop each n-gram's first word, to give unsorted counts for the order below. */
void w2v_shorten_ngrams(w2v_records counts, uint32_t *out);

/* List each context's back-off weight, keyed as a lower-order n-gram. Returns the record count. */
size_t w2v_list_backoffs(const w2v_level *level, w2v_records counts, uint32_t *out);

/* Write the ARPA lines of the kept n-grams and return the byte count. Below the top order, also
 * fill `probabilities` and set `record_count`. `lower` and `backoffs` must cover the block. */
size_t w2v_format_ngrams(const w2v_level *level, const w2v_words *words, w2v_records counts,
                         w2v_records lower, w2v_records backoffs, char *out,
                         uint32_t *probabilities, size_t *record_count);

#endif
