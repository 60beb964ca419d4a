/* Build a vocabulary from word counts, in steps that threads can run on disjoint row ranges. */
#ifndef W2V_SORT_VOCABULARY_H
#define W2V_SORT_VOCABULARY_H

#include "core/words.h"

/* Fill ids[counted->size] with the id of "</s>", then the words that occur at least `min_count`
 * times, by descending count and then first appearance. Sets `kept_count` to the number of ids. */
w2v_status w2v_sort_by_count(const w2v_words *counted, uint64_t min_count, uint32_t *ids,
                             uint32_t *kept_count);

/* Set row i of `vocabulary` to word ids[i] of `counted`. The steps, in order: reserve, measure, lay
 * out, copy, index. Measuring and copying are thread-safe for disjoint ranges. */
void w2v_measure_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start, uint32_t stop,
                      w2v_words *vocabulary);
w2v_status w2v_lay_out_rows(w2v_words *vocabulary, uint32_t row_count);
void w2v_copy_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start, uint32_t stop,
                   w2v_words *vocabulary);

#endif
