/* Write and parse the lines of a vocabulary file. */
#ifndef W2V_VOCABULARY_LINES_H
#define W2V_VOCABULARY_LINES_H

#include "core/words.h"

#define W2V_COUNT_BYTES 21 /* a 64-bit count and a newline */

/* Write "word count\n" for rows [start, stop) and return the byte count. `out` needs capacity for
 * the words with one byte after each, W2V_COUNT_BYTES per row, and W2V_WORD_PADDING. */
size_t w2v_format_counts(const w2v_words *words, uint32_t start, uint32_t stop, char *out);

/* Parse complete lines in exactly that format: copy each word and a newline to `words`, and its
 * count to `counts`. Returns the end of `words`, or NULL if any line has another format. */
char *w2v_parse_counts(const char *text, size_t length, char *words, uint64_t *counts);

#endif
