/* Row claims, and the local copies of hot rows. */
#include "fast/matrix_view.h"

#include <stdlib.h>
#include <string.h>

static size_t get_hot_bytes(const w2v_view *view) {
    return view->hot_row_count * view->stride * sizeof(float);
}

w2v_status w2v_view_init(w2v_view *view, uint32_t row_count, bool is_synchronous) {
    if (is_synchronous) return w2v_copies_init(&view->copies, row_count, view->stride);
    if (!view->hot_row_count) return W2V_OK;
    view->local_weights = aligned_alloc(W2V_CACHE_LINE, 2 * get_hot_bytes(view));
    if (!view->local_weights) return W2V_NO_MEMORY;
    view->snapshot = view->local_weights + view->hot_row_count * view->stride;
    return W2V_OK;
}

void w2v_view_free(w2v_view *view) {
    free(view->local_weights);
    w2v_copies_free(&view->copies);
}

void w2v_view_claim_rows(w2v_view *view, const uint32_t *rows, int count) {
    if (view->copies.slots) w2v_copies_acquire(&view->copies, view->global_weights, rows, count);
    _Atomic uint8_t *changed = view->changed;
    if (!changed) return;
    /* Most flags are already set, and a redundant write would invalidate other cores' caches. */
    uint32_t new_rows[W2V_BLOCK_TOKENS + 1];
    int new_count = 0;
    for (int i = 0; i < count; i++) {
        new_rows[new_count] = rows[i];
        new_count += !atomic_load_explicit(changed + rows[i], memory_order_relaxed);
    }
    while (new_count)
        atomic_store_explicit(changed + new_rows[--new_count], 1, memory_order_relaxed);
}

void w2v_view_copy_hot_rows(w2v_view *view) {
    if (!view->hot_row_count) return;
    memcpy(view->snapshot, view->global_weights, get_hot_bytes(view));
    memcpy(view->local_weights, view->snapshot, get_hot_bytes(view));
}

/* The global row counts as one more copy, which holds all other threads' deltas. No thread waits
 * for another, so a preempted thread delays none. Each merge builds on earlier ones, so a
 * `merge_scale` above 1 would compound. */
void w2v_view_merge_hot_rows(w2v_view *view, const w2v_kernels *kernels, int dim) {
    for (uint32_t row = 0; row < view->hot_row_count; row++) {
        size_t offset = row * view->stride, bytes = view->stride * sizeof(float);
        float *snapshot = view->snapshot + offset, *local = view->local_weights + offset;
        float *global = view->global_weights + offset;
        if (memcmp(local, snapshot, bytes)) {
            kernels->merge_copies(snapshot, (float *[]){local, global}, 2, dim, 1);
            memcpy(global, snapshot, bytes);
        } else { /* writing it back could undo another thread's merge */
            memcpy(snapshot, global, bytes);
        }
        memcpy(local, snapshot, bytes);
    }
}
