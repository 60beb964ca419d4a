/* The (center, context) samples of a corpus. */
#ifndef W2V_PAIRS_H
#define W2V_PAIRS_H

#include "core/words.h"
#include "sampling/unigram.h"

#define W2V_PAIR_BYTES (2 * W2V_MAX_WORD_BYTES + 4 + W2V_WORD_PADDING)

/* List the (center, context) rows for each center in [start, stop), with the context at most `left`
 * before or `right` after it. Windows may span all `count` rows. Returns the pair count. */
size_t w2v_list_pairs(const uint32_t *rows, size_t count, size_t start, size_t stop, size_t left,
                      size_t right, uint32_t *pairs);

typedef struct {
    const w2v_words *words;
    int negative;
    w2v_unigram unigram;
    uint64_t rng_state;
} w2v_pair_writer;

/* Write pairs as TSV, starting at pair *next, until `out` is full, and advance *next. `capacity`
 * must be at least (1 + negative) * W2V_PAIR_BYTES. Returns the byte count. */
size_t w2v_format_pairs(w2v_pair_writer *writer, const uint32_t *pairs, size_t count, size_t *next,
                        char *out, size_t capacity);

#endif
