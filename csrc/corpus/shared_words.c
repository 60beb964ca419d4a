/* Inserts run concurrently with lookups. The lock only guards reallocation of the arrays. */
#define _POSIX_C_SOURCE 200809L
#include "corpus/shared_words.h"

#include <pthread.h>
#include <stdlib.h>

enum { PREFETCH_DISTANCE = 12, COUNT_CACHE_SIZE = 1 << 14, TOKEN_BATCH_SIZE = 256 };

struct w2v_shared_words {
    w2v_words *words;
    pthread_rwlock_t lock;
};

typedef struct {
    uint32_t id, count;
} cached_count;

w2v_shared_words *w2v_shared_new(w2v_words *words) {
    w2v_shared_words *shared = malloc(sizeof *shared);
    if (!shared || pthread_rwlock_init(&shared->lock, NULL)) {
        free(shared);
        return NULL;
    }
    shared->words = words;
    return shared;
}

void w2v_shared_free(w2v_shared_words *shared) {
    if (shared) pthread_rwlock_destroy(&shared->lock);
    free(shared);
}

w2v_status w2v_shared_look_up(w2v_shared_words *shared, w2v_chunk *chunk, const char *text,
                              size_t length) {
    pthread_rwlock_rdlock(&shared->lock);
    w2v_status status = w2v_chunk_scan(chunk, text, length, shared->words);
    pthread_rwlock_unlock(&shared->lock);
    return status;
}

static w2v_status reserve_capacity(w2v_shared_words *shared, const w2v_words *new_words) {
    w2v_words *words = shared->words;
    uint64_t size = (uint64_t)words->size + new_words->size;
    uint64_t text_bytes = words->offsets[words->size] + new_words->offsets[new_words->size];
    if (w2v_words_has_capacity(words, size, text_bytes)) return W2V_OK;
    pthread_rwlock_wrlock(&shared->lock);
    w2v_status status = w2v_words_reserve(words, size, text_bytes);
    pthread_rwlock_unlock(&shared->lock);
    return status;
}

w2v_status w2v_shared_insert(w2v_shared_words *shared, w2v_chunk *chunk) {
    w2v_words *words = shared->words;
    const w2v_words *types = &chunk->types;
    w2v_status status = reserve_capacity(shared, types);
    for (uint32_t type = 0; !status && type < types->size; type++) {
        if (type + PREFETCH_DISTANCE < types->size)
            w2v_words_prefetch(words, w2v_get_key(types, type + PREFETCH_DISTANCE));
        status = w2v_words_insert(words, w2v_get_word(types, type),
                                  w2v_get_word_length(types, type), &chunk->merged_ids[type]);
    }
    for (size_t i = 0; !status && i < chunk->new_count; i++) {
        uint32_t *token = &chunk->tokens[chunk->new_indices[i]];
        *token = chunk->merged_ids[*token];
    }
    return status;
}

static void add_counts(uint64_t *counts, const cached_count *cache, size_t size) {
    for (size_t i = 0; i < size; i++) __builtin_prefetch(&counts[cache[i].id], 1);
    for (size_t i = 0; i < size; i++)
        if (cache[i].count)
            __atomic_fetch_add(&counts[cache[i].id], cache[i].count, __ATOMIC_RELAXED);
}

/* To avoid contention on the counts of frequent words, each thread accumulates counts in a
 * direct-mapped cache and adds them to the table on eviction. */
w2v_status w2v_shared_count(w2v_shared_words *shared, const w2v_chunk *chunk) {
    cached_count *cache = calloc(COUNT_CACHE_SIZE, sizeof *cache), evicted[TOKEN_BATCH_SIZE];
    if (!cache) return W2V_NO_MEMORY;
    pthread_rwlock_rdlock(&shared->lock);
    uint64_t *counts = shared->words->counts;
    for (size_t i = 0; i < chunk->token_count;) {
        size_t size = 0, stop = i + TOKEN_BATCH_SIZE;
        if (stop > chunk->token_count) stop = chunk->token_count;
        for (; i < stop; i++) {
            uint32_t id = chunk->tokens[i];
            cached_count previous = evicted[size] = cache[id % COUNT_CACHE_SIZE];
            uint32_t is_same = previous.id == id;
            size += !is_same & (previous.count != 0);
            cache[id % COUNT_CACHE_SIZE] = (cached_count){id, (previous.count & -is_same) + 1};
        }
        add_counts(counts, evicted, size);
    }
    for (size_t i = 0; i < COUNT_CACHE_SIZE; i += TOKEN_BATCH_SIZE)
        add_counts(counts, cache + i, TOKEN_BATCH_SIZE);
    pthread_rwlock_unlock(&shared->lock);
    free(cache);
    return W2V_OK;
}

void w2v_shared_clear(w2v_shared_words *shared) {
    w2v_words *words = shared->words;
    pthread_rwlock_wrlock(&shared->lock);
    w2v_words_clear(words);
    words->size = 1;
    words->counts[W2V_EOS_ID] = 0;
    w2v_words_index(words, 0, 1);
    pthread_rwlock_unlock(&shared->lock);
}
