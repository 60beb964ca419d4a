/* Copy rows on first touch. */
#define _DEFAULT_SOURCE
#include "fast/row_copies.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 1 << 21, PREFETCH_DISTANCE = 6 };

static size_t count_slabs(const w2v_copies *copies) {
    return copies->row_count / W2V_SLAB_ROWS + 1;
}

static float *allocate_slab(size_t stride) {
    size_t bytes = W2V_SLAB_ROWS * stride * sizeof(float);
    if (bytes < HUGE_PAGE / 2) return aligned_alloc(W2V_CACHE_LINE, bytes);
    bytes = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    float *slab = aligned_alloc(HUGE_PAGE, bytes);
#ifdef MADV_HUGEPAGE
    if (slab) madvise(slab, bytes, MADV_HUGEPAGE);
#endif
    return slab;
}

w2v_status w2v_copies_init(w2v_copies *copies, uint32_t row_count, size_t stride) {
    *copies = (w2v_copies){.row_count = row_count, .slot_count = 1, .stride = stride};
    copies->touched = calloc(row_count, sizeof *copies->touched);
    copies->slots = calloc(row_count, sizeof *copies->slots);
    copies->slabs = calloc(count_slabs(copies), sizeof *copies->slabs);
    if (!copies->touched || !copies->slots || !copies->slabs ||
        !(copies->slabs[0] = allocate_slab(stride)))
        return W2V_NO_MEMORY;
    memset(copies->slabs[0], 0, stride * sizeof(float));
    return W2V_OK;
}

void w2v_copies_free(w2v_copies *copies) {
    for (size_t slab = 0; copies->slabs && slab < count_slabs(copies); slab++)
        free(copies->slabs[slab]);
    free(copies->slabs);
    free(copies->slots);
    free(copies->touched);
}

static uint32_t allocate_slot(w2v_copies *copies) {
    float **slab = &copies->slabs[copies->slot_count / W2V_SLAB_ROWS];
    if (!*slab) *slab = allocate_slab(copies->stride);
    copies->out_of_memory |= !*slab;
    return *slab ? copies->slot_count++ : 0;
}

void w2v_copies_acquire(w2v_copies *copies, const float *matrix, const uint32_t *rows, int count) {
    uint32_t new_rows[W2V_BLOCK_TOKENS + 1];
    uint8_t *touched = copies->touched;
    size_t stride = copies->stride;
    int new_count = 0;
    for (int i = 0; i < count; i++) {
        uint32_t row = new_rows[new_count] = rows[i];
        new_count += !touched[row];
        __builtin_prefetch(copies->slots + row);
    }
    for (int i = -PREFETCH_DISTANCE; i < new_count; i++) {
        if (i + PREFETCH_DISTANCE < new_count)
            w2v_prefetch_row(matrix + new_rows[i + PREFETCH_DISTANCE] * stride, stride);
        if (i < 0 || touched[new_rows[i]]) continue;
        uint32_t row = new_rows[i];
        touched[row] = 1;
        if (!copies->slots[row]) copies->slots[row] = allocate_slot(copies);
        memcpy(w2v_get_copy(copies, row), matrix + row * stride, stride * sizeof(float));
    }
}

void w2v_copies_invalidate(w2v_copies *copies, uint32_t row_count) {
    memset(copies->touched, 0, row_count * sizeof *copies->touched);
    if (row_count < copies->row_count) return;
    memset(copies->slots, 0, row_count * sizeof *copies->slots);
    copies->slot_count = 1;
}
