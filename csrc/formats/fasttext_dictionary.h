/* The dictionary of a fastText model. An entry is a word, a NUL, a 64-bit count and a type byte. */
#ifndef W2V_FASTTEXT_DICTIONARY_H
#define W2V_FASTTEXT_DICTIONARY_H

#include "core/platform.h"

/* Read `entry_count` entries and return their length in bytes, or 0 if `data` is truncated. Unless
 * `words` is NULL, it receives each word with its NUL, and `counts` each count. */
size_t w2v_read_fasttext_entries(const char *data, size_t length, size_t entry_count, char *words,
                                 int64_t *counts);

#endif
