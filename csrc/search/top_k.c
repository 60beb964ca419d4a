/* Each query's top-k rows, in a min-heap that any thread may update. */
#include <math.h>
#include <sched.h>
#include <string.h>

#include "search/search.h"

static const uint32_t SIGN_BIT = UINT32_C(1) << 31;

/* Keys order by score, with ties won by the lower row. 0 marks an empty heap entry. */
static uint64_t make_key(float score, int64_t row) {
    uint32_t bits;
    score += 0.0f; /* converts -0.0 to 0.0 */
    memcpy(&bits, &score, sizeof bits);
    return (uint64_t)(bits & SIGN_BIT ? ~bits : bits | SIGN_BIT) << 32 | ~(uint32_t)row;
}

static float get_score(uint64_t key) {
    uint32_t bits = (uint32_t)(key >> 32);
    bits = bits & SIGN_BIT ? bits ^ SIGN_BIT : ~bits;
    float score;
    memcpy(&score, &bits, sizeof score);
    return key ? score : -INFINITY;
}

static void replace_worst(uint64_t *heap, size_t count, uint64_t key) {
    size_t i = 0;
    for (size_t child = 1; child < count; i = child, child = 2 * i + 1) {
        child += heap[child + (child + 1 < count)] < heap[child];
        if (key <= heap[child]) break;
        heap[i] = heap[child];
    }
    heap[i] = key;
}

static void set_threshold(w2v_search *search, size_t query, float threshold) {
    __atomic_store(&search->score_thresholds[query], &threshold, __ATOMIC_RELAXED);
}

void w2v_search_offer(w2v_search *search, size_t query, int64_t row, float score) {
    if (row == search->excluded_row) return;
    for (size_t i = 0; i < search->excluded_per_query; i++)
        if (search->excluded[query * search->excluded_per_query + i] == row) return;
    uint64_t key = make_key(score, row), *heap = search->heaps + query * search->k;
    while (__atomic_test_and_set(&search->locks[query], __ATOMIC_ACQUIRE)) sched_yield();
    if (key > heap[0]) {
        replace_worst(heap, search->k, key);
        set_threshold(search, query, get_score(heap[0]));
    }
    __atomic_clear(&search->locks[query], __ATOMIC_RELEASE);
}

static bool is_zero(const float *vector, size_t dim) {
    for (size_t i = 0; i < dim; i++)
        if (vector[i] != 0) return false;
    return true;
}

void w2v_search_begin(const w2v_index *index, w2v_search *search) {
    for (size_t query = 0; query < search->count && !index->bias; query++) {
        if (!is_zero(search->queries + query * search->stride, index->dim)) continue;
        for (size_t i = 0; i < index->count && w2v_get_threshold(search, query) < 0; i++)
            if (!search->is_symmetric || i != query)
                w2v_search_offer(search, query, w2v_get_row(index, i), 0);
        set_threshold(search, query, INFINITY);
    }
}

void w2v_search_pop_results(w2v_search *search, size_t start, size_t stop, int64_t *rows,
                            float *scores) {
    for (size_t query = start; query < stop; query++, rows += search->k, scores += search->k) {
        uint64_t *heap = search->heaps + query * search->k;
        for (size_t remaining = search->k; remaining--;) {
            rows[remaining] = heap[0] ? (int64_t)(uint32_t)~heap[0] : -1;
            scores[remaining] = get_score(heap[0]);
            replace_worst(heap, remaining, heap[remaining]);
        }
    }
}
