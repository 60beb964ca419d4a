/* The n-gram lines of an ARPA file: log10 p, the words, and an optional log10 back-off weight. */
#include "lm/arpa.h"

#include "core/parse_numbers.h"

/* What ARPA writers use for log 0. Reading -inf as this keeps perplexity finite. */
#define LOG_OF_ZERO (-99.0f)
/* Some tools write log10(1) as slightly above 0. */
#define MAX_ROUNDING_ERROR 1e-4f

static inline const char *parse_number(const char *cursor, float *number) {
    if (cursor[0] != '-' || (cursor[1] | 0x20) != 'i') return w2v_parse_float(cursor, number);
    *number = LOG_OF_ZERO;
    if (memcmp(cursor + 2, "nf", 2)) return NULL;
    cursor += memcmp(cursor + 4, "inity", 5) ? 4 : 9;
    return w2v_is_field_end(*cursor) ? cursor : NULL;
}

/* Several lines are split before their words are looked up, so that the cache misses overlap. */
enum { LINE_BATCH_SIZE = 16 };

typedef struct {
    size_t index;
    struct {
        w2v_slot key;
        const char *text;
        size_t length;
    } words[W2V_MAX_ORDER];
} line_fields;

static inline w2v_arpa_error split_fields(const char **position, int order, const w2v_words *words,
                                          line_fields *line, w2v_entry *entry) {
    const char *cursor = parse_number(*position, &entry->probability);
    if (!cursor || entry->probability > MAX_ROUNDING_ERROR) return W2V_BAD_PROBABILITY;
    if (entry->probability > 0) entry->probability = 0;
    for (int i = 0; i < order; i++) {
        const char *word = line->words[i].text = w2v_skip_blanks(cursor);
        cursor = w2v_find_field_end(word);
        size_t length = line->words[i].length = (size_t)(cursor - word);
        if (!length) return W2V_TOO_FEW_WORDS;
        if (length > W2V_MAX_WORD_BYTES) return W2V_WORD_TOO_LONG;
        w2v_words_prefetch(words, line->words[i].key = w2v_make_key(word, length));
    }
    entry->backoff = 0;
    cursor = w2v_skip_blanks(cursor);
    if (*cursor != '\n') {
        cursor = parse_number(cursor, &entry->backoff);
        if (!cursor || *(cursor = w2v_skip_blanks(cursor)) != '\n') return W2V_BAD_BACKOFF;
    }
    *position = cursor;
    return W2V_LINE_OK;
}

/* Returns 0 if a word is not a unigram. */
static inline uint64_t compute_key(const line_fields *line, int order, const w2v_words *words) {
    uint64_t key = 0;
    for (int i = order - 1; i >= 0; i--) {
        const w2v_slot *slot = w2v_words_probe(words, line->words[i].key, line->words[i].text,
                                               line->words[i].length);
        if (!slot->head) return 0;
        key = w2v_extend_key(key, slot->id);
    }
    return key;
}

w2v_status w2v_parse_arpa(const char *text, size_t length, int order, w2v_words *words,
                          w2v_entry *entries, w2v_arpa_result *parsed) {
    w2v_arpa_result result = {0};
    line_fields lines[LINE_BATCH_SIZE];
    for (const char *cursor = text; cursor < text + length && !result.error;) {
        size_t count = 0;
        for (; count < LINE_BATCH_SIZE && cursor < text + length; cursor++, result.line_count++) {
            cursor = w2v_skip_blanks(cursor);
            if (*cursor == '\n') continue;
            result.error = split_fields(&cursor, order, words, lines + count,
                                        entries + result.entry_count + count);
            if (result.error) break;
            lines[count++].index = result.line_count;
        }
        for (const line_fields *line = lines; line < lines + count; line++, result.entry_count++) {
            if (order == 1) {
                uint32_t row;
                w2v_status status =
                    w2v_words_add(words, line->words->text, line->words->length, 1, &row);
                if (status) return status;
            }
            if ((entries[result.entry_count].key = compute_key(line, order, words))) continue;
            result = (w2v_arpa_result){result.entry_count, line->index, W2V_WORD_NOT_A_UNIGRAM};
            break;
        }
    }
    *parsed = result;
    return W2V_OK;
}
