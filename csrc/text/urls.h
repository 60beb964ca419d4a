#ifndef W2V_URLS_H
#define W2V_URLS_H

#include "core/platform.h"

/* Copy UTF-8 that ends in NUL to `out`, with a space for each URL, and return the new length. */
size_t w2v_strip_urls(const uint8_t *text, size_t length, uint8_t *out);

#endif
