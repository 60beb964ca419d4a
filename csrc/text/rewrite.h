/* Subsample rows, mark phrases in them, and convert them back to text. */
#ifndef W2V_REWRITE_H
#define W2V_REWRITE_H

#include "core/words.h"

#define W2V_JOINED 0x80000000u /* flag on a row that ends a phrase */

/* Copy the line ends and the kept words to `kept`, and return their count. Each word consumes one
 * random number, and is kept if its low 16 bits are at most keep_thresholds[row]. */
size_t w2v_subsample_rows(const uint32_t *rows, size_t count, const uint16_t *keep_thresholds,
                          uint64_t rng_state, uint32_t *kept);

/* seconds[starts[r]:starts[r + 1]] are the second words of the phrases that start with row r, in
 * ascending order. Rows >= `row_count` start none. `seconds` has one padding element. */
typedef struct {
    const uint32_t *starts, *seconds;
    uint32_t row_count;
} w2v_phrases;

/* Copy `rows` to `marked`, flagging from left to right those that end a phrase. `previous` is the
 * last row that the previous call wrote, since a joined word cannot start the next phrase. */
void w2v_mark_phrases(w2v_phrases phrases, const uint32_t *rows, size_t count, uint32_t previous,
                      uint32_t *marked);

/* Return the capacity that w2v_join_words needs in `out`. */
size_t w2v_count_joined_bytes(const w2v_words *words, const uint32_t *rows, size_t count);

/* Write the words, separated by ' ' or '_', with '\n' for each EOS. The first word is also preceded
 * by a separator. Returns the byte count. */
size_t w2v_join_words(const w2v_words *words, const uint32_t *rows, size_t count, char *out);

#endif
