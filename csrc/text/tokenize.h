/* Split prose into tokens by the kind of each character. The `kinds` table is filled lazily from
 * Python's Unicode database. */
#ifndef W2V_TOKENIZE_H
#define W2V_TOKENIZE_H

#include "core/platform.h"

typedef enum {
    W2V_UNCLASSIFIED,
    W2V_LETTER,
    W2V_DIGIT,
    W2V_SPACE,
    W2V_NEW_LINE,
    W2V_MARK,       /* attaches to the preceding character */
    W2V_INVISIBLE,  /* dropped without splitting the word */
    W2V_APOSTROPHE, /* part of a word between letters */
    W2V_DECIMAL,    /* part of a number between digits */
    W2V_MIDDLE_DOT, /* part of a word between Latin letters, as in Catalan */
    W2V_GERESH,     /* part of a word after a Hebrew letter */
    W2V_GERSHAYIM,  /* part of a word between Hebrew letters */
    W2V_SYMBOL,
    /* Only for web text: */
    W2V_SIGIL,       /* begins a #tag or an @name */
    W2V_EMOJI,
    W2V_MAYBE_EMOJI, /* a symbol that a variation selector turns into one */
    W2V_FLAG_LETTER, /* two make a country's flag */
    W2V_FLAG_TAG,    /* invisible, but after an emoji it spells a region's flag */
    /* Only for text that will be segmented: */
    W2V_UNSPACED, /* a letter that shares no token with those of other scripts */
} w2v_kind;

/* Return the first index >= `start` whose character is W2V_UNCLASSIFIED, or `count`. */
size_t w2v_find_unclassified(const uint32_t *text, size_t start, size_t count,
                             const uint8_t *kinds);

/* Write the tokens of text[start:stop] as UTF-8 in the format of w2v_join_words, and return the
 * byte count. The rest of `text` is context: a token that began before `start` continues with no
 * space. `out` needs 5 * count + 1 bytes. */
size_t w2v_split_prose(const uint32_t *text, size_t count, size_t start, size_t stop,
                       const uint8_t *kinds, bool keep_symbols, uint8_t *out);

#endif
