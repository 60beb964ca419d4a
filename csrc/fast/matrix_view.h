/* One thread's view of a weight matrix.
 *
 * In Hogwild mode, threads update most rows in place, without locks. The first `hot_row_count` rows
 * would suffer from cache contention, so each thread trains local copies of them and merges those
 * periodically. In synchronous mode it trains copies of every row. */
#ifndef W2V_MATRIX_VIEW_H
#define W2V_MATRIX_VIEW_H

#include "fast/row_copies.h"
#include "kernels/kernels.h"

typedef struct {
    float *global_weights; /* NULL for a matrix that the objective does not use */
    float *local_weights;  /* [hot_row_count][stride] */
    float *snapshot;       /* [hot_row_count][stride], the global rows at the last merge */
    size_t stride;         /* in floats, even if the rows are stored as float16 */
    uint32_t hot_row_count;
    w2v_copies copies;        /* all zeros except in synchronous mode */
    _Atomic uint8_t *changed; /* [row_count] flags for the MPI exchange, or NULL */
} w2v_view;

static inline w2v_row_layout w2v_view_get_layout(const w2v_view *view) {
    return (w2v_row_layout){view->local_weights, view->global_weights, view->hot_row_count,
                            (uint32_t)view->stride};
}

/* Set vectors[i] to the address of rows[i]. A row must be claimed before it is trained. */
static inline void w2v_view_find_rows(const w2v_view *view, const uint32_t *restrict rows,
                                      int count, float **restrict vectors) {
    const w2v_copies copies = view->copies;
    const w2v_row_layout layout = w2v_view_get_layout(view);
    if (copies.slots)
        for (int i = 0; i < count; i++) vectors[i] = w2v_get_copy(&copies, rows[i]);
    else
        for (int i = 0; i < count; i++) vectors[i] = w2v_get_row(layout, rows[i]);
}

static inline bool w2v_view_needs_claims(const w2v_view *view) {
    return view->copies.slots || view->changed;
}

/* Prepare at most W2V_BLOCK_TOKENS rows for training: copy them and flag them, as needed. */
void w2v_view_claim_rows(w2v_view *view, const uint32_t *rows, int count);

/* `global_weights`, `stride`, `hot_row_count` and `changed` must already be set. */
w2v_status w2v_view_init(w2v_view *view, uint32_t row_count, bool is_synchronous);
void w2v_view_free(w2v_view *view);

/* Overwrite the local rows and their snapshot with the global rows. */
void w2v_view_copy_hot_rows(w2v_view *view);

/* Merge this thread's deltas of the hot rows with those of the other threads. */
void w2v_view_merge_hot_rows(w2v_view *view, const w2v_kernels *kernels, int dim);

#endif
