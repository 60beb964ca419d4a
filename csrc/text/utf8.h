/* Encode and decode one UTF-8 character. */
#ifndef W2V_UTF8_H
#define W2V_UTF8_H

#include "core/platform.h"

static inline uint8_t *w2v_write_utf8(uint8_t *out, uint32_t code) {
    bool is_raw_byte = code >= 0xDC80 && code <= 0xDCFF; /* Python's surrogateescape */
    int tail_bytes = code < 0x80 || is_raw_byte ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *out++ = (uint8_t)(tail_bytes ? 0xFF80u >> tail_bytes | code >> 6 * tail_bytes : code);
    while (tail_bytes--) *out++ = 0x80 | (code >> 6 * tail_bytes & 0x3F);
    return out;
}

/* Decode the character at *cursor and advance past it. Returns U+FFFD if invalid or truncated. */
static inline uint32_t w2v_read_utf8(const uint8_t **cursor, const uint8_t *end) {
    uint32_t code = *(*cursor)++;
    if (code < 0xC0) return code < 0x80 ? code : 0xFFFD;
    int tail_bytes = code < 0xE0 ? 1 : code < 0xF0 ? 2 : 3;
    for (code &= 0x3Fu >> tail_bytes; tail_bytes--; code = code << 6 | (*(*cursor)++ & 0x3F))
        if (*cursor == end || (**cursor & 0xC0) != 0x80) return 0xFFFD;
    return code;
}

#endif
