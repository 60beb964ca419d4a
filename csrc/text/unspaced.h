/* Find text in the scripts that put no spaces between words. */
#ifndef W2V_UNSPACED_H
#define W2V_UNSPACED_H

#include "core/platform.h"

/* Return how many bytes of UTF-8 `text` are in runs too long to be one word. A run consists of
 * characters with nonzero weights, and is too long if their sum exceeds `max_word_weight`.
 * `weights` is indexed by code point, and must be zero below U+0800. */
size_t w2v_count_unsegmented_bytes(const uint8_t *text, size_t count, const uint8_t *weights,
                                   size_t weight_count, size_t max_word_weight);

#endif
