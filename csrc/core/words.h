/* The word table: byte strings numbered in order of first appearance, each with a count. */
#ifndef W2V_WORDS_H
#define W2V_WORDS_H

#include <string.h>

#include "core/status.h"

#define W2V_MAX_WORD_BYTES 1000
#define W2V_MAX_WORDS INT32_MAX
#define W2V_EOS_ID 0         /* the id of "</s>" in a table of counts or a vocabulary */
#define W2V_NO_WORD UINT32_MAX /* the id of a word that is absent or skipped */
#define W2V_WORD_PADDING 16    /* bytes that must be readable from the start of any word */

/* A word of up to 11 bytes is its own key, so most lookups touch one cache line. A longer word's
 * key is its hash and length, and a match is confirmed against the text. */
#define W2V_INLINE_BYTES 11

typedef struct {
    uint64_t head; /* 0 marks a free slot; no key is 0, because words contain no NUL */
    uint32_t tail;
    uint32_t id;
} w2v_slot;

typedef struct {
    uint32_t size;
    char *text;        /* the words in order, each followed by '\n' */
    uint64_t *offsets; /* [size + 1] into text */
    uint64_t *counts;  /* [size] */
    w2v_slot *slots;
    uint64_t slot_mask;
    uint64_t capacity, text_capacity;
} w2v_words;

w2v_status w2v_words_init(w2v_words *words);
void w2v_words_free(w2v_words *words);
void w2v_words_clear(w2v_words *words);

/* Reserve total capacity for `size` words and `text_bytes`. Inserts within it never reallocate. */
w2v_status w2v_words_reserve(w2v_words *words, uint64_t size, uint64_t text_bytes);

static inline bool w2v_words_has_capacity(const w2v_words *words, uint64_t size,
                                          uint64_t text_bytes) {
    return size <= words->capacity && text_bytes + W2V_WORD_PADDING <= words->text_capacity;
}

/* Assign slots to the distinct, unindexed words [start, stop). Thread-safe for disjoint ranges. */
void w2v_words_index(w2v_words *words, uint32_t start, uint32_t stop);

/* Store a new word with count 0 in the free `slot`. Reallocates unless capacity was reserved. The
 * slot's head is stored last, with release order, so concurrent readers see a complete word. */
w2v_status w2v_words_fill_slot(w2v_words *words, w2v_slot *slot, w2v_slot key, const char *word,
                               size_t length);

/* Add counts[i] to word i of `text`, and set ids[i]. Each of the `count` words is followed by '\n',
 * and the last by W2V_WORD_PADDING readable bytes. */
w2v_status w2v_words_add_all(w2v_words *words, const char *text, size_t length,
                             const uint64_t *counts, size_t count, uint32_t *ids);

/* ids[i] = the id in `words` of word i of `other`, or W2V_NO_WORD, for i in [start, stop). */
void w2v_words_find_all(const w2v_words *words, const w2v_words *other, uint32_t start,
                        uint32_t stop, uint32_t *ids);

static inline const char *w2v_get_word(const w2v_words *words, uint32_t id) {
    return words->text + words->offsets[id];
}

static inline size_t w2v_get_word_length(const w2v_words *words, uint32_t id) {
    return words->offsets[id + 1] - words->offsets[id] - 1;
}

/* A fixed-size memcpy is inlined, so this may overwrite W2V_WORD_PADDING bytes of `out`. */
static inline char *w2v_copy_word(char *out, const char *word, size_t length) {
    if (length <= W2V_WORD_PADDING)
        memcpy(out, word, W2V_WORD_PADDING);
    else
        memcpy(out, word, length);
    return out + length;
}

static inline char *w2v_write_word(char *out, const w2v_words *words, uint32_t id) {
    return w2v_copy_word(out, w2v_get_word(words, id), w2v_get_word_length(words, id));
}

static inline uint64_t w2v_load64(const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint64_t w2v_mix_bits(uint64_t value) {
    __uint128_t product = (__uint128_t)value * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline w2v_slot w2v_make_key(const char *word, size_t length) {
    if (length <= W2V_INLINE_BYTES) {
        /* Starting at offset 11 - length, this is `length` bytes of 0xFF followed by zeros. */
        static const char ones[32] = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
        const char *mask = ones + W2V_INLINE_BYTES - length;
        return (w2v_slot){w2v_load64(word) & w2v_load64(mask),
                          (uint32_t)(w2v_load64(word + 8) & w2v_load64(mask + 8)), 0};
    }
    uint64_t hash = w2v_mix_bits(w2v_load64(word + length - 8));
    for (size_t i = 0; i + 8 < length; i += 8) hash = w2v_mix_bits(hash ^ w2v_load64(word + i));
    return (w2v_slot){hash | 1, 0xFF000000u | (uint32_t)length, 0};
}

static inline uint64_t w2v_hash_key(w2v_slot key) {
    return w2v_mix_bits(w2v_mix_bits(key.head) ^ key.tail);
}

static inline w2v_slot w2v_get_key(const w2v_words *words, uint32_t id) {
    return w2v_make_key(w2v_get_word(words, id), w2v_get_word_length(words, id));
}

static inline uint64_t w2v_hash_word(const w2v_words *words, uint32_t id) {
    return w2v_hash_key(w2v_get_key(words, id));
}

static inline void w2v_words_prefetch(const w2v_words *words, w2v_slot key) {
    __builtin_prefetch(&words->slots[w2v_hash_key(key) & words->slot_mask]);
}

/* Return the word's slot, or the free slot where it would be inserted. */
static inline w2v_slot *w2v_words_probe(const w2v_words *words, w2v_slot key, const char *word,
                                        size_t length) {
    for (uint64_t index = w2v_hash_key(key);; index++) {
        w2v_slot *slot = &words->slots[index & words->slot_mask];
        if (slot->head == key.head && slot->tail == key.tail &&
            (length <= W2V_INLINE_BYTES || !memcmp(w2v_get_word(words, slot->id), word, length)))
            return slot;
        if (!slot->head) return slot;
    }
}

/* Set `id` to the word's id, inserting the word with count 0 if it is new. */
static inline w2v_status w2v_words_insert(w2v_words *words, const char *word, size_t length,
                                          uint32_t *id) {
    w2v_slot key = w2v_make_key(word, length);
    w2v_slot *slot = w2v_words_probe(words, key, word, length);
    *id = slot->head ? slot->id : words->size;
    return slot->head ? W2V_OK : w2v_words_fill_slot(words, slot, key, word, length);
}

/* Add `count` to the word's count, inserting the word if it is new. */
static inline w2v_status w2v_words_add(w2v_words *words, const char *word, size_t length,
                                       uint64_t count, uint32_t *id) {
    w2v_status status = w2v_words_insert(words, word, length, id);
    if (!status) words->counts[*id] += count;
    return status;
}

#endif
