#include "formats/vocabulary_lines.h"

#include "core/write_digits.h"

size_t w2v_format_counts(const w2v_words *words, uint32_t start, uint32_t stop, char *out) {
    char *end = out;
    for (uint32_t id = start; id < stop; id++) {
        end = w2v_write_word(end, words, id);
        *end++ = ' ';
        end = w2v_write_integer(end, words->counts[id]);
        *end++ = '\n';
    }
    return (size_t)(end - out);
}

char *w2v_parse_counts(const char *text, size_t length, char *words, uint64_t *counts) {
    for (const char *end = text + length; text < end; text++) {
        const char *start = text;
        while (*text != ' ' && (uint8_t)(*text - '\t') > '\r' - '\t') *words++ = *text++;
        if (*text != ' ' || text == start || text - start > W2V_MAX_WORD_BYTES) return NULL;
        *words++ = '\n';
        uint64_t count = 0;
        for (start = ++text; (uint8_t)(*text - '0') < 10; text++)
            count = 10 * count + (uint64_t)(*text - '0');
        if (*text != '\n' || text == start || text - start > 19) return NULL;
        *counts++ = count;
    }
    return words;
}
