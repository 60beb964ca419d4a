#include "text/pairs.h"

enum { MAX_ATTEMPTS = 64 };

size_t w2v_list_pairs(const uint32_t *rows, size_t count, size_t start, size_t stop, size_t left,
                      size_t right, uint32_t *pairs) {
    uint32_t *end = pairs;
    for (size_t center = start; center < stop; center++) {
        if (rows[center] == W2V_EOS_ID) continue;
        size_t i = center;
        while (i && center - i < left && rows[i - 1] != W2V_EOS_ID) i--;
        for (; i < count && i <= center + right && rows[i] != W2V_EOS_ID; i++) {
            if (i == center) continue;
            *end++ = rows[center];
            *end++ = rows[i];
        }
    }
    return (size_t)(end - pairs) / 2;
}

static inline char *write_sample(char *out, const w2v_words *words, uint32_t center, uint32_t other,
                                 char label) {
    out = w2v_write_word(out, words, center);
    *out++ = '\t';
    out = w2v_write_word(out, words, other);
    memcpy(out, (char[]){'\t', label, '\n', 0}, 4);
    return out + 3;
}

/* word2vec.c never uses the positive word as a negative, so resample. */
static uint32_t sample_negative(w2v_pair_writer *writer, uint32_t context) {
    const w2v_unigram *table = &writer->unigram;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        uint32_t slot = w2v_unigram_sample_slot(table, &writer->rng_state);
        uint32_t row = w2v_unigram_resolve_slot(table, slot);
        if (row != context) return row;
    }
    return context % (table->row_count - 1) + 1; /* `context` fills the table: use the next row */
}

size_t w2v_format_pairs(w2v_pair_writer *writer, const uint32_t *pairs, size_t count, size_t *next,
                        char *out, size_t capacity) {
    const w2v_words words = *writer->words;
    int negative = writer->negative;
    const char *limit = out + capacity - (size_t)(1 + negative) * W2V_PAIR_BYTES;
    char *end = out;
    size_t i = *next;
    for (; i < count && end <= limit; i++) {
        uint32_t center = pairs[2 * i], context = pairs[2 * i + 1];
        end = write_sample(end, &words, center, context, '1');
        for (int j = 0; j < negative; j++)
            end = write_sample(end, &words, center, sample_negative(writer, context), '0');
    }
    *next = i;
    return (size_t)(end - out);
}
