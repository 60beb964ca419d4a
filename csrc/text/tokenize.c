#include "text/tokenize.h"

#include "text/utf8.h"

size_t w2v_find_unclassified(const uint32_t *text, size_t start, size_t count,
                             const uint8_t *kinds) {
    while (start < count && kinds[text[start]]) start++;
    return start;
}

static bool is_latin(uint32_t letter) { return letter < 0x250 || letter >> 8 == 0x1E; }

static bool is_hebrew(uint32_t letter) { return letter >= 0x5D0 && letter <= 0x5F2; }

/* Gimel, zayin and tsadi, which a geresh turns into the sounds of "j", "zh" and "ch". */
static bool accepts_geresh(uint32_t letter) {
    return letter == 0x5D2 || letter == 0x5D6 || letter == 0x5E5 || letter == 0x5E6;
}

/* Return the letter before text[i], skipping vowel points and accents, or 0 if there is none. */
static uint32_t find_previous_letter(const uint32_t *text, size_t i, const uint8_t *kinds) {
    enum { MAX_MARKS = 30 }; /* as in Unicode's stream-safe text */
    for (size_t distance = 1; distance <= i && distance <= MAX_MARKS + 1; distance++) {
        w2v_kind kind = kinds[text[i - distance]];
        if (kind != W2V_MARK && kind != W2V_INVISIBLE)
            return kind == W2V_LETTER ? text[i - distance] : 0;
    }
    return 0;
}

/* Return the normalized form of the punctuation text[i] if it is part of the open word, or 0. */
static uint32_t map_inner_punctuation(const uint32_t *text, size_t count, size_t i,
                                      const uint8_t *kinds) {
    uint32_t code = text[i], next = i + 1 < count ? text[i + 1] : ' ';
    w2v_kind next_kind = i + 1 < count ? kinds[next] : W2V_SPACE;
    if (kinds[code] == W2V_DECIMAL)
        return kinds[text[i - 1]] == W2V_DIGIT && next_kind == W2V_DIGIT ? code : 0;
    uint32_t letter = find_previous_letter(text, i, kinds);
    bool in_latin = letter && is_latin(letter) && next_kind == W2V_LETTER && is_latin(next);
    switch (kinds[code]) {
    case W2V_APOSTROPHE:
        if (code == 0x2018) return in_latin ? '\'' : 0; /* elsewhere it opens a quotation */
        return next_kind == W2V_LETTER || accepts_geresh(letter) ? '\'' : 0;
    case W2V_MIDDLE_DOT: /* in Chinese and Korean it separates words */
        return in_latin ? 0xB7 : 0;
    case W2V_GERESH:
        return is_hebrew(letter) ? code : 0;
    case W2V_GERSHAYIM:
        return !is_hebrew(letter) || !is_hebrew(next) ? 0 : code == 0x5F4 ? code : '"';
    default:
        return 0;
    }
}

typedef enum { NO_TOKEN, WORD, UNSPACED_RUN, SYMBOL, HALF_FLAG } token_state;

static bool is_letter(w2v_kind kind) { return kind == W2V_LETTER || kind == W2V_UNSPACED; }

/* Whether the word that ends before text[i] is a #tag or an @name. */
static bool follows_sigil(const uint32_t *text, size_t i, const uint8_t *kinds) {
    enum { MAX_TAG_LENGTH = 40 }; /* well within the context of a chunk */
    for (size_t distance = 1; distance <= i && distance <= MAX_TAG_LENGTH; distance++) {
        w2v_kind kind = kinds[text[i - distance]];
        if (!is_letter(kind) && kind != W2V_DIGIT && kind != W2V_MARK) return kind == W2V_SIGIL;
    }
    return false;
}

/* Convert a full-width # or @ to ASCII. */
static uint32_t fold_sigil(uint32_t sigil) { return sigil < 0x80 ? sigil : sigil - 0xFEE0; }

/* `#1` and `me@example.org` have no tag or name, and `#one#two` has two. Chinese closes a tag
 * with a second `#`, and may open one directly after a word. */
static bool starts_tag(const uint32_t *text, size_t count, size_t i, const uint8_t *kinds,
                       token_state state) {
    enum { MAX_DIGITS = 15 };
    if (state == WORD || state == UNSPACED_RUN) {
        bool is_second_tag = fold_sigil(text[i]) == '#' && text[i - 1] < 0x80;
        if (follows_sigil(text, i, kinds) ? !is_second_tag : state == WORD) return false;
    }
    size_t next = i + 1;
    while (next < count && next - i <= MAX_DIGITS && kinds[text[next]] == W2V_DIGIT) next++;
    return next < count && is_letter(kinds[text[next]]);
}

/* A symbol such as © is an emoji only when a variation selector or a keycap follows it. */
static bool is_emoji(const uint32_t *text, size_t count, size_t i, const uint8_t *kinds) {
    w2v_kind kind = kinds[text[i]];
    if (kind == W2V_EMOJI || kind == W2V_FLAG_LETTER) return true;
    return (kind == W2V_SIGIL || kind == W2V_MAYBE_EMOJI) && i + 1 < count &&
           (text[i + 1] == 0xFE0F || text[i + 1] == 0x20E3);
}

static size_t split_range(const uint32_t *text, size_t count, size_t start, size_t stop,
                          const uint8_t *kinds, bool keep_symbols, token_state *token,
                          uint8_t *out) {
    uint8_t *end = out;
    token_state state = *token;
    bool is_in_line = true;
    for (size_t i = start; i < stop; i++) {
        uint32_t code = text[i];
        w2v_kind kind = kinds[code];
        if (code < 0x80 && kind <= W2V_SPACE) { /* ASCII fast path, branchless at word ends */
            bool in_word = state == WORD;
            do {
                bool is_word = kind != W2V_SPACE;
                *end = ' ';
                end += is_word & !in_word & is_in_line;
                *end = (uint8_t)code;
                end += is_word;
                in_word = is_word;
                is_in_line |= is_word;
            } while (++i < stop && (code = text[i]) < 0x80 && (kind = kinds[code]) <= W2V_SPACE);
            i--;
            state = in_word ? WORD : NO_TOKEN;
            continue;
        }
        bool may_join = state == WORD && kind >= W2V_APOSTROPHE && kind < W2V_SYMBOL;
        uint32_t inner = may_join ? map_inner_punctuation(text, count, i, kinds) : 0;
        if (inner) {
            end = w2v_write_utf8(end, inner);
        } else if (kind == W2V_MARK || kind == W2V_FLAG_TAG) {
            if (kind == W2V_MARK ? state != NO_TOKEN : state == SYMBOL)
                end = w2v_write_utf8(end, code);
        } else if (kind == W2V_NEW_LINE) {
            *end++ = '\n';
            state = NO_TOKEN;
            is_in_line = false;
        } else if (kind != W2V_INVISIBLE) {
            token_state next = NO_TOKEN;
            bool continues = false;
            if (kind <= W2V_DIGIT || kind == W2V_UNSPACED) {
                bool is_run =
                    kind == W2V_UNSPACED && !(state == WORD && follows_sigil(text, i, kinds));
                next = is_run ? UNSPACED_RUN : WORD;
                continues = state == next;
            } else if (kind == W2V_SIGIL && starts_tag(text, count, i, kinds, state)) {
                next = WORD;
                code = fold_sigil(code);
            } else if (kind == W2V_FLAG_LETTER) {
                continues = state == HALF_FLAG && kinds[text[i - 1]] == W2V_FLAG_LETTER;
                next = continues ? SYMBOL : HALF_FLAG;
            } else if (kind >= W2V_APOSTROPHE &&
                       (keep_symbols || is_emoji(text, count, i, kinds))) {
                next = SYMBOL;
                continues = state == SYMBOL && text[i - 1] == 0x200D;
            }
            state = next;
            if (state != NO_TOKEN) {
                if (is_in_line && !continues) *end++ = ' ';
                end = w2v_write_utf8(end, code);
                is_in_line = true;
            }
        }
    }
    *token = state;
    return (size_t)(end - out);
}

size_t w2v_split_prose(const uint32_t *text, size_t count, size_t start, size_t stop,
                       const uint8_t *kinds, bool keep_symbols, uint8_t *out) {
    token_state token = NO_TOKEN;
    split_range(text, count, 0, start, kinds, keep_symbols, &token, out); /* sets `token` */
    return split_range(text, count, start, stop, kinds, keep_symbols, &token, out);
}
