/* One thread's copies of the rows that it has touched, for synchronous training. Slabs are
 * allocated on demand, so memory is proportional to the touched rows and not to the model. */
#ifndef W2V_ROW_COPIES_H
#define W2V_ROW_COPIES_H

#include "model/run.h"

#define W2V_SLAB_ROWS 4096

typedef struct {
    uint8_t *touched; /* [row_count] 1 if the copy has been trained since the last merge */
    uint32_t *slots;  /* [row_count] the copy's index; slot 0 is a dummy for rows of weight 0 */
    float **slabs;
    uint32_t row_count, slot_count;
    size_t stride;
    bool out_of_memory;
} w2v_copies;

static inline float *w2v_get_copy(const w2v_copies *copies, uint32_t row) {
    uint32_t slot = copies->slots[row];
    return copies->slabs[slot / W2V_SLAB_ROWS] + slot % W2V_SLAB_ROWS * copies->stride;
}

w2v_status w2v_copies_init(w2v_copies *copies, uint32_t row_count, size_t stride);
void w2v_copies_free(w2v_copies *copies);

/* Copy from `matrix` each of `rows` that is not yet touched. `count` <= W2V_BLOCK_TOKENS. */
void w2v_copies_acquire(w2v_copies *copies, const float *matrix, const uint32_t *rows, int count);

/* Mark the copies of the first `row_count` rows as stale, after a merge. */
void w2v_copies_invalidate(w2v_copies *copies, uint32_t row_count);

#endif
