/* N-grams as records, and the table of their probabilities. */
#ifndef W2V_NGRAMS_H
#define W2V_NGRAMS_H

#include "core/words.h"
#include "ngrams/record_sort.h"

#define W2V_TABLE_SUFFIX_BYTES 64 /* capacity for the numbers after the words of a table row */

/* List the n-grams that end at or after rows[order - 1], each with value 1. Returns their count.
 *
 * Plain n-grams contain no EOS, and their words are in text order. With `for_model` they are keyed
 * as described in estimate.h, and there is one for every word and every EOS. */
size_t w2v_list_ngrams(const uint32_t *rows, size_t count, int order, bool for_model,
                       uint32_t *out);

/* Return the bytes of the words in key fields from `start_field` on, plus one per word. */
size_t w2v_count_ngram_bytes(const w2v_words *words, w2v_records records, int start_field);

/* Write "words \t count \t count/token_count \t (count + lambda)/denominator \n" for records keyed
 * by the count's complement, high half first, and then the words. Returns the byte count. */
size_t w2v_format_table(const w2v_words *words, w2v_records records, double token_count,
                        double lambda, double denominator, char *out);

#endif
