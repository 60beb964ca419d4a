/* A back-off model in one hash table. */
#include "lm/arpa.h"

enum { PREFETCH_DISTANCE = 16 };

static inline w2v_entry *get_home_slot(const w2v_model *model, uint64_t key) {
    return model->slots + (uint64_t)((__uint128_t)key * model->slot_count >> 64);
}

/* Ordered hashing (Amble and Knuth): only larger keys lie between a key and its home slot. So
 * looking up an absent n-gram, as most long ones are, needs no more probes than a present one. */
static inline w2v_entry *skip_larger_keys(const w2v_model *model, w2v_entry *slot, uint64_t key) {
    while (slot->key > key)
        if (++slot == model->slots + model->slot_count) slot = model->slots;
    return slot;
}

/* Returns a zeroed entry if `key` is absent. */
static inline const w2v_entry *find_entry(const w2v_model *model, uint64_t key) {
    static const w2v_entry absent;
    const w2v_entry *slot = skip_larger_keys(model, get_home_slot(model, key), key);
    return slot->key == key ? slot : &absent;
}

/* GCC would drop a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void prefetch_slot(const w2v_model *model,
                                                                uint64_t key) {
    const char *home = (const char *)get_home_slot(model, key);
    __builtin_prefetch(home);
    __builtin_prefetch(home + W2V_CACHE_LINE);
}

void w2v_model_insert(w2v_model *model, const w2v_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count) prefetch_slot(model, entries[i + PREFETCH_DISTANCE].key);
        w2v_entry carried = entries[i];
        w2v_entry *slot = skip_larger_keys(model, get_home_slot(model, carried.key), carried.key);
        if (slot->key == carried.key) continue;
        while (carried.key) {
            w2v_entry pair[2] = {carried, *slot};
            bool keep_slot = pair[1].key > pair[0].key; /* unpredictable, so avoid a branch */
            *slot = pair[keep_slot];
            carried = pair[!keep_slot];
            if (++slot == model->slots + model->slot_count) slot = model->slots;
        }
    }
}

/* List the keys of the n-grams that end at rows[i], shortest first. Returns their count. */
static inline int list_keys(const w2v_model *model, const uint32_t *rows, size_t i,
                            uint64_t *keys) {
    int count = 1;
    keys[0] = w2v_extend_key(0, rows[i]);
    for (bool is_line_start = false; count < model->order && !is_line_start; count++) {
        is_line_start = i == 0 || rows[--i] == W2V_EOS_ID;
        keys[count] = w2v_extend_key(keys[count - 1], is_line_start ? model->bos_row : rows[i]);
    }
    return count;
}

void w2v_model_score(const w2v_model *model, const uint32_t *rows, size_t count, double *scores) {
    float start_backoff = find_entry(model, w2v_extend_key(0, model->bos_row))->backoff;
    float backoffs[W2V_MAX_ORDER + 1] = {0}; /* of the contexts, by length */
    uint64_t keys[W2V_MAX_ORDER];
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE / 2 < count)
            for (int key = list_keys(model, rows, i + PREFETCH_DISTANCE / 2, keys); key--;)
                prefetch_slot(model, keys[key]);
        if (i == 0 || rows[i - 1] == W2V_EOS_ID) backoffs[1] = start_backoff;

        /* Every length is looked up, because some pruned models lack an n-gram's suffix. */
        double score = 0;
        bool is_found = false;
        for (int length = list_keys(model, rows, i, keys); length; length--) {
            const w2v_entry *entry = find_entry(model, keys[length - 1]);
            if (!is_found) score += entry->key ? entry->probability : backoffs[length - 1];
            is_found |= entry->key != 0;
            backoffs[length] = entry->backoff;
        }
        scores[i] = score;
    }
}
