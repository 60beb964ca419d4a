#include "text/unspaced.h"

#include <string.h>

#include "text/utf8.h"

/* Skip to the next character >= U+0800, whose first byte has its three high bits set. */
static const uint8_t *skip_short_characters(const uint8_t *cursor, const uint8_t *end) {
    for (uint64_t bytes; end - cursor >= 8; cursor += 8) {
        memcpy(&bytes, cursor, 8);
        if (bytes & bytes << 1 & bytes << 2 & 0x8080808080808080u) break;
    }
    while (cursor < end && *cursor < 0xE0) cursor++;
    return cursor;
}

size_t w2v_count_unsegmented_bytes(const uint8_t *text, size_t count, const uint8_t *weights,
                                   size_t weight_count, size_t max_word_weight) {
    size_t total = 0;
    for (const uint8_t *cursor = text, *end = text + count; cursor < end;) {
        cursor = skip_short_characters(cursor, end);
        const uint8_t *start = cursor, *stop = cursor;
        size_t weight = 0;
        for (; cursor < end; stop = cursor) {
            uint32_t code = w2v_read_utf8(&cursor, end);
            if (code >= weight_count || !weights[code]) break;
            weight += weights[code];
        }
        if (weight > max_word_weight) total += (size_t)(stop - start);
    }
    return total;
}
