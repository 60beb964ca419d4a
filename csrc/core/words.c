#define _DEFAULT_SOURCE
#include "core/words.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { INITIAL_CAPACITY = 512, BATCH_SIZE = 32, PREFETCH_DISTANCE = 16, HUGE_PAGE = 1 << 21 };

/* Small tables have a low load factor, because a second probe mispredicts a branch. Large tables
 * are bound by cache misses, so they use a higher one to save memory. */
static uint64_t get_slot_count(uint64_t capacity) { return capacity * (capacity <= 32768 ? 4 : 2); }

/* Slots are accessed randomly, so request huge pages to reduce TLB misses. */
static w2v_slot *allocate_slots(uint64_t count) {
    char *slots = calloc(count, sizeof(w2v_slot));
#ifdef MADV_HUGEPAGE
    size_t bytes = count * sizeof(w2v_slot), padding = -(uintptr_t)slots % HUGE_PAGE;
    if (slots && bytes >= 2 * HUGE_PAGE)
        madvise(slots + padding, (bytes - padding) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return (w2v_slot *)slots;
}

static w2v_status reserve_words(w2v_words *words, uint64_t capacity) {
    uint64_t *offsets = realloc(words->offsets, (capacity + 1) * sizeof *offsets);
    if (!offsets) return W2V_NO_MEMORY;
    words->offsets = offsets;
    uint64_t *counts = realloc(words->counts, capacity * sizeof *counts);
    if (!counts) return W2V_NO_MEMORY;
    words->counts = counts;

    uint64_t mask = get_slot_count(capacity) - 1;
    w2v_slot *slots = allocate_slots(mask + 1);
    if (!slots) return W2V_NO_MEMORY;
    for (uint64_t old_index = 0; words->slots && old_index <= words->slot_mask; old_index++) {
        if (!words->slots[old_index].head) continue;
        uint64_t index = w2v_hash_key(words->slots[old_index]);
        while (slots[index & mask].head) index++;
        slots[index & mask] = words->slots[old_index];
    }
    free(words->slots);
    words->slots = slots;
    words->slot_mask = mask;
    words->capacity = capacity;
    return W2V_OK;
}

w2v_status w2v_words_init(w2v_words *words) {
    *words = (w2v_words){0};
    w2v_status status = reserve_words(words, INITIAL_CAPACITY);
    if (!status) words->offsets[0] = 0;
    return status;
}

void w2v_words_free(w2v_words *words) {
    free(words->text);
    free(words->offsets);
    free(words->counts);
    free(words->slots);
    *words = (w2v_words){0};
}

void w2v_words_clear(w2v_words *words) {
    memset(words->slots, 0, (words->slot_mask + 1) * sizeof *words->slots);
    words->size = 0;
}

w2v_status w2v_words_reserve(w2v_words *words, uint64_t size, uint64_t text_bytes) {
    if (size > W2V_MAX_WORDS) return W2V_TOO_MANY_WORDS;
    if (text_bytes + W2V_WORD_PADDING > words->text_capacity) {
        uint64_t capacity = 2 * (text_bytes + W2V_WORD_PADDING);
        char *text = realloc(words->text, capacity);
        if (!text) return W2V_NO_MEMORY;
        words->text = text;
        words->text_capacity = capacity;
    }
    uint64_t capacity = words->capacity;
    while (capacity < size) capacity *= 2;
    return capacity > words->capacity ? reserve_words(words, capacity) : W2V_OK;
}

void w2v_words_index(w2v_words *words, uint32_t start, uint32_t stop) {
    for (uint32_t id = start; id < stop; id++) {
        if (id + PREFETCH_DISTANCE < stop)
            w2v_words_prefetch(words, w2v_get_key(words, id + PREFETCH_DISTANCE));
        w2v_slot key = w2v_get_key(words, id);
        for (uint64_t index = w2v_hash_key(key);; index++) {
            w2v_slot *slot = &words->slots[index & words->slot_mask];
            uint64_t empty_head = 0;
            if (__atomic_compare_exchange_n(&slot->head, &empty_head, key.head, false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
                slot->tail = key.tail;
                slot->id = id;
                break;
            }
        }
    }
}

w2v_status w2v_words_fill_slot(w2v_words *words, w2v_slot *slot, w2v_slot key, const char *word,
                               size_t length) {
    if (words->size == W2V_MAX_WORDS) return W2V_TOO_MANY_WORDS;
    uint64_t start = words->offsets[words->size], end = start + length + 1;
    if (!w2v_words_has_capacity(words, words->size + 1, end)) {
        w2v_status status = w2v_words_reserve(words, words->size + 1, end);
        if (status) return status;
        slot = w2v_words_probe(words, key, word, length);
    }
    *w2v_copy_word(words->text + start, word, length) = '\n';
    key.id = words->size++;
    words->offsets[words->size] = end;
    words->counts[key.id] = 0;
    __atomic_store_n(&slot->tail, key.tail, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->id, key.id, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->head, key.head, __ATOMIC_RELEASE);
    return W2V_OK;
}

w2v_status w2v_words_add_all(w2v_words *words, const char *text, size_t length,
                             const uint64_t *counts, size_t count, uint32_t *ids) {
    const char *starts[BATCH_SIZE + 1], *end = text + length;
    for (size_t start = 0; start < count; start += BATCH_SIZE) {
        size_t batch_size = count - start < BATCH_SIZE ? count - start : BATCH_SIZE;
        starts[0] = text;
        for (size_t i = 0; i < batch_size; i++) {
            const char *newline = memchr(text, '\n', (size_t)(end - text));
            if (!newline || newline == text || newline - text > W2V_MAX_WORD_BYTES)
                return W2V_INVALID_WORD;
            w2v_words_prefetch(words, w2v_make_key(text, (size_t)(newline - text)));
            starts[i + 1] = text = newline + 1;
        }
        for (size_t i = 0; i < batch_size; i++) {
            w2v_status status =
                w2v_words_add(words, starts[i], (size_t)(starts[i + 1] - starts[i] - 1),
                              counts[start + i], &ids[start + i]);
            if (status) return status;
        }
    }
    return W2V_OK;
}

void w2v_words_find_all(const w2v_words *words, const w2v_words *other, uint32_t start,
                        uint32_t stop, uint32_t *ids) {
    for (uint32_t id = start; id < stop; id++) {
        if (id + PREFETCH_DISTANCE < stop)
            w2v_words_prefetch(words, w2v_get_key(other, id + PREFETCH_DISTANCE));
        const char *word = w2v_get_word(other, id);
        size_t length = w2v_get_word_length(other, id);
        const w2v_slot *slot = w2v_words_probe(words, w2v_make_key(word, length), word, length);
        ids[id] = slot->head ? slot->id : W2V_NO_WORD;
    }
}
