/* Find tokens with bit masks, 64 bytes at a time, then look them up in a second loop. A loop over
 * single bytes would mispredict a branch at the end of nearly every word. */
#include "corpus/scan.h"

#include <stdlib.h>

enum { MASK_BYTES = 64, PADDING = 2 * MASK_BYTES, PREFETCH_DISTANCE = 12, TOKEN_BATCH_SIZE = 256 };
enum { STRIP_BYTES = 2048 }; /* bytes that are split into tokens before any lookup */

w2v_status w2v_chunk_init(w2v_chunk *chunk) {
    *chunk = (w2v_chunk){0};
    return w2v_words_init(&chunk->types);
}

static void free_buffers(w2v_chunk *chunk) {
    free(chunk->text);
    free(chunk->tokens);
    free(chunk->merged_ids);
    free(chunk->new_indices);
}

void w2v_chunk_free(w2v_chunk *chunk) {
    free_buffers(chunk);
    w2v_words_free(&chunk->types);
}

static w2v_status reserve_buffers(w2v_chunk *chunk, size_t length) {
    if (length < chunk->capacity) return W2V_OK;
    size_t capacity = length + length / 8 + 1;
    free_buffers(chunk);
    chunk->text = malloc(capacity + PADDING);
    chunk->tokens = malloc(capacity * sizeof *chunk->tokens);
    chunk->merged_ids = malloc(capacity * sizeof *chunk->merged_ids);
    chunk->new_indices = malloc(capacity * sizeof *chunk->new_indices);
    bool allocated = chunk->text && chunk->tokens && chunk->merged_ids && chunk->new_indices;
    chunk->capacity = allocated ? capacity : 0;
    return allocated ? W2V_OK : W2V_NO_MEMORY;
}

/* Bit i of the result is flags[i], which is 0 or 1. */
static inline uint64_t pack_flags(const uint8_t flags[MASK_BYTES]) {
    uint64_t mask = 0;
    for (int i = 0; i < MASK_BYTES; i += 8)
        mask |= w2v_load64(flags + i) * UINT64_C(0x0102040810204080) >> 56 << i;
    return mask;
}

static inline void classify_bytes(const uint8_t *text, uint64_t *in_word, uint64_t *line_end) {
    uint8_t word_flags[MASK_BYTES], end_flags[MASK_BYTES];
    for (int i = 0; i < MASK_BYTES; i++) {
        uint8_t byte = text[i];
        word_flags[i] = (byte != ' ') & ((uint8_t)(byte - '\t') > '\r' - '\t');
        end_flags[i] = (byte == '\n') | ((byte == '\r') & (text[i + 1] != '\n'));
    }
    *in_word = pack_flags(word_flags);
    *line_end = pack_flags(end_flags);
}

/* Append the positions of the set bits. The entry after them is overwritten. */
static inline size_t append_positions(uint32_t *positions, size_t count, uint64_t mask,
                                      uint32_t base) {
    while (mask) {
        for (int step = 0; step < 16; step++) {
            positions[count] = base + (uint32_t)__builtin_ctzll(mask | UINT64_C(1) << 63);
            count += mask != 0;
            mask &= mask - 1;
        }
    }
    return count;
}

static bool is_line_end(const char *token) { return *token == '\n' || *token == '\r'; }

static w2v_status add_tokens(w2v_chunk *chunk, const uint32_t *starts, const uint32_t *ends,
                             size_t count) {
    uint32_t *ids = chunk->tokens + chunk->token_count;
    const char *text = chunk->text;
    for (size_t i = 0; i < count; i++) {
        w2v_status status =
            w2v_words_add(&chunk->types, text + starts[i], ends[i] - starts[i], 1, &ids[i]);
        if (status) return status;
    }
    return W2V_OK;
}

/* Read a slot that another thread may be filling. `tail` and `id` are undefined if `head` is 0. */
static inline w2v_slot load_slot(const w2v_slot *slot) {
    uint64_t head = __atomic_load_n(&slot->head, __ATOMIC_ACQUIRE);
    return (w2v_slot){head, __atomic_load_n(&slot->tail, __ATOMIC_RELAXED),
                      __atomic_load_n(&slot->id, __ATOMIC_RELAXED)};
}

/* Return the id of the first word with `key`, probing from slot `index`, or W2V_NO_WORD. */
static inline uint32_t find_key(const w2v_words *words, w2v_slot key, uint64_t index) {
    for (;; index++) {
        w2v_slot slot = load_slot(&words->slots[index & words->slot_mask]);
        if (slot.head == key.head && slot.tail == key.tail) return slot.id;
        if (!slot.head) return W2V_NO_WORD;
    }
}

/* The table is much larger than the cache, so each loop prefetches what the next one reads.
 * Treating a known word as new is harmless, because inserting it returns its existing id. */
static w2v_status look_up_tokens(w2v_chunk *chunk, const uint32_t *starts, const uint32_t *ends,
                                 size_t count, const w2v_words *known) {
    w2v_slot keys[TOKEN_BATCH_SIZE]; /* `id` holds the key's first slot index */
    uint32_t pending[TOKEN_BATCH_SIZE], *ids = chunk->tokens + chunk->token_count;
    const char *text = chunk->text;
    const w2v_slot *slots = known->slots;
    uint64_t slot_mask = known->slot_mask;
    for (size_t i = 0; i < count; i++) {
        w2v_slot key = w2v_make_key(text + starts[i], ends[i] - starts[i]);
        key.id = (uint32_t)(w2v_hash_key(key) & slot_mask);
        __builtin_prefetch(&slots[key.id]);
        keys[i] = key;
    }
    size_t pending_count = 0, remaining = 0;
    for (uint32_t i = 0; i < count; i++) {
        w2v_slot slot = load_slot(&slots[keys[i].id]);
        bool is_word = !is_line_end(text + starts[i]);
        ids[i] = slot.id & -(uint32_t)is_word;
        pending[pending_count] = i;
        pending_count += is_word & ((slot.head != keys[i].head) | (slot.tail != keys[i].tail) |
                                    (ends[i] - starts[i] > W2V_INLINE_BYTES));
    }
    for (size_t j = 0; j < pending_count; j++) {
        uint32_t i = pending[j], id = ids[i] = find_key(known, keys[i], keys[i].id);
        bool is_long = ends[i] - starts[i] > W2V_INLINE_BYTES, is_new = id == W2V_NO_WORD;
        __builtin_prefetch(&known->offsets[id & -(uint32_t)(is_long & !is_new)]);
        pending[remaining] = i;
        remaining += is_long | is_new;
    }
    for (size_t j = 0; j < remaining; j++)
        if (ids[pending[j]] != W2V_NO_WORD)
            __builtin_prefetch(w2v_get_word(known, ids[pending[j]]));
    for (size_t j = 0; j < remaining; j++) {
        uint32_t i = pending[j], length = ends[i] - starts[i];
        const char *word = text + starts[i];
        if (ids[i] != W2V_NO_WORD && !memcmp(w2v_get_word(known, ids[i]), word, length)) continue;
        chunk->new_indices[chunk->new_count++] = (uint32_t)chunk->token_count + i;
        w2v_status status = w2v_words_insert(&chunk->types, word, length, &ids[i]);
        if (status) return status;
    }
    return W2V_OK;
}

static w2v_status process_tokens(w2v_chunk *chunk, const uint32_t *starts, const uint32_t *ends,
                                 size_t count, const w2v_words *known) {
    /* Overlong words are rare, so a strip that has one is processed token by token. */
    uint32_t has_long_word = 0;
    for (size_t i = 0; i < count; i++) has_long_word |= ends[i] - starts[i] > W2V_MAX_WORD_BYTES;
    for (size_t i = 0, batch_size; i < count; i += batch_size) {
        batch_size = count - i < TOKEN_BATCH_SIZE ? count - i : TOKEN_BATCH_SIZE;
        if (has_long_word) batch_size = 1;
        if (ends[i] - starts[i] > W2V_MAX_WORD_BYTES) {
            chunk->skipped_count++;
            continue;
        }
        w2v_status status = known ? look_up_tokens(chunk, starts + i, ends + i, batch_size, known)
                                  : add_tokens(chunk, starts + i, ends + i, batch_size);
        if (status) return status;
        chunk->token_count += batch_size;
    }
    return W2V_OK;
}

/* Later chunks have fewer new words, and a large table is slow to clear, so shrink it. */
static w2v_status clear_types(w2v_words *types) {
    if (types->size >= types->capacity / 4) {
        w2v_words_clear(types);
        return W2V_OK;
    }
    w2v_words smaller;
    w2v_status status = w2v_words_init(&smaller);
    w2v_words_free(status ? &smaller : types);
    if (!status) *types = smaller;
    return status;
}

w2v_status w2v_chunk_scan(w2v_chunk *chunk, const char *source, size_t length,
                          const w2v_words *known) {
    w2v_status status = reserve_buffers(chunk, length);
    if (status || (status = clear_types(&chunk->types))) return status;
    char *text = memcpy(chunk->text, source, length);
    memset(text + length, ' ', PADDING);
    chunk->token_count = chunk->new_count = chunk->skipped_count = 0;

    uint32_t starts[STRIP_BYTES + 2], ends[STRIP_BYTES + 2];
    size_t start_count = 0;
    uint64_t word_carry = 0, end_carry = 0; /* the last bit of the previous masks */
    for (size_t i = 0; i <= length;) {
        size_t end_count = 0;
        for (size_t stop = i + STRIP_BYTES; i < stop && i <= length; i += MASK_BYTES) {
            uint64_t in_word, line_end;
            classify_bytes((const uint8_t *)text + i, &in_word, &line_end);
            uint64_t after_word = in_word << 1 | word_carry;
            uint64_t after_end = line_end << 1 | end_carry;
            word_carry = in_word >> 63;
            end_carry = line_end >> 63;
            /* A line end is a token of one byte, so it needs no branch of its own. */
            uint64_t start_mask = (in_word & ~after_word) | line_end;
            uint64_t end_mask = (after_word & ~in_word) | after_end;
            start_count = append_positions(starts, start_count, start_mask, (uint32_t)i);
            end_count = append_positions(ends, end_count, end_mask, (uint32_t)i);
        }
        if ((status = process_tokens(chunk, starts, ends, end_count, known))) return status;
        start_count -= end_count; /* 1 if a token continues in the next strip */
        if (start_count) starts[0] = starts[end_count];
    }
    return W2V_OK;
}

void w2v_chunk_find_rows(w2v_chunk *chunk, const w2v_words *vocabulary, uint32_t *rows) {
    w2v_words_find_all(vocabulary, &chunk->types, 0, chunk->types.size, chunk->merged_ids);
    for (uint32_t type = 0; type < chunk->types.size; type++)
        if (is_line_end(w2v_get_word(&chunk->types, type))) chunk->merged_ids[type] = W2V_EOS_ID;
    for (size_t i = 0; i < chunk->token_count; i++) rows[i] = chunk->merged_ids[chunk->tokens[i]];
}

w2v_status w2v_chunk_merge(w2v_chunk *chunk, w2v_words *words) {
    const w2v_words *types = &chunk->types;
    for (uint32_t type = 0; type < types->size; type++) {
        uint32_t next = type + PREFETCH_DISTANCE;
        if (next < types->size) w2v_words_prefetch(words, w2v_get_key(types, next));
        const char *word = w2v_get_word(types, type);
        if (is_line_end(word)) {
            chunk->merged_ids[type] = W2V_EOS_ID;
            words->counts[W2V_EOS_ID] += types->counts[type];
            continue;
        }
        w2v_status status = w2v_words_add(words, word, w2v_get_word_length(types, type),
                                          types->counts[type], &chunk->merged_ids[type]);
        if (status) return status;
    }
    return W2V_OK;
}
