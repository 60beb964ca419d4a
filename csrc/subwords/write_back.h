/* Propagate the words' deltas to their n-grams, and from the n-grams to the other words.
 *
 * There are three passes. Within a pass, ranges of rows may run concurrently, and the result does
 * not depend on the partition. Rows that a pass gathers randomly are stored as bfloat16, two per
 * uint32_t, which halves the memory traffic that dominates the time. */
#ifndef W2V_WRITE_BACK_H
#define W2V_WRITE_BACK_H

#include "subwords/character_ngrams.h"

typedef struct {
    size_t stride;          /* floats in a row; a multiple of 8 */
    w2v_index_lists ngrams; /* by word */
    w2v_index_lists words_by_ngram;

    float *vectors;    /* [words][stride], which the engine trains */
    float *snapshots;  /* [words][stride], the vectors after the last write-back */
    float *ngram_rows; /* [n-grams][stride] */

    const float *ngram_lr_scales;    /* [n-grams] */
    const float *ngram_weights;      /* [words]: the weight of each n-gram in the word's vector */
    const float *transfer_fractions; /* [words]: the fraction of its delta that a word transfers */

    uint32_t *word_deltas;  /* [words][stride / 2] */
    float *squared_norms;   /* [words] */
    uint32_t *ngram_deltas; /* [n-grams][stride / 2] */
} w2v_write_back;

/* Compute each word's delta d from its snapshot, which d then overwrites. */
void w2v_compute_word_deltas(const w2v_write_back *state, size_t start, size_t stop);

/* Add to each n-gram lr_scale (sum d) min(1, sum |d|^2 / |sum d|^2) over its words, which is how
 * the engine merges the copies of a row. `sum` is one row of scratch. */
void w2v_update_ngrams(const w2v_write_back *state, size_t start, size_t stop, float *sum);

/* Subtract from each word the transferred fraction of d, and add its n-grams' deltas. */
void w2v_update_words(const w2v_write_back *state, size_t start, size_t stop, float *sum);

#endif
