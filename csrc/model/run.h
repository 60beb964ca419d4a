/* State shared by the fast and the exact engine. */
#ifndef W2V_RUN_H
#define W2V_RUN_H

#include <stdatomic.h>

#include "corpus/id_blocks.h"
#include "sampling/huffman.h"

/* Matrix rows are aligned to 64 bytes and padded with zeros to a multiple of this many floats. */
#define W2V_ROW_ALIGN 16

static inline size_t w2v_get_stride(int dim) {
    return ((size_t)dim + W2V_ROW_ALIGN - 1) / W2V_ROW_ALIGN * W2V_ROW_ALIGN;
}

/* The hardware prefetcher loads the rest of a long row. Inlined because GCC would drop a call to a
 * function that only prefetches. */
static inline __attribute__((always_inline)) void w2v_prefetch_row(const float *row,
                                                                   size_t stride) {
    for (size_t i = 0; i < stride && i < 20 * W2V_ROW_ALIGN; i += W2V_ROW_ALIGN)
        __builtin_prefetch(row + i);
}

static inline int w2v_min(int a, int b) { return a < b ? a : b; }
static inline int w2v_max(int a, int b) { return a > b ? a : b; }

/* The matrix row and the subsampling threshold of one corpus id. */
typedef struct {
    uint32_t row;            /* W2V_NO_WORD outside the vocabulary */
    uint32_t keep_threshold; /* the word is kept if the engine's random value is at most this */
} w2v_token_info;

/* The state of one training run, shared by all its threads. */
typedef struct {
    w2v_block_file corpus;
    const w2v_token_info *token_infos; /* by corpus id */

    int dim, window, negative;
    bool cbow, fixed_window;
    float alpha;
    uint64_t seed, epoch_count;

    uint32_t row_count;
    float *input_weights;  /* [row_count][stride] */
    float *output_weights; /* [row_count][stride], or NULL without negative sampling */
    float *hs_weights;     /* [row_count][stride], or NULL without hierarchical softmax */
    w2v_tree tree;

    uint64_t epoch, start_block, stop_block; /* the current segment */
    _Atomic bool stopped;
    /* Padded to avoid false sharing: these are written while the other fields are read. */
    char padding_before[W2V_CACHE_LINE];
    _Atomic uint64_t claimed_block_count; /* in this epoch */
    _Atomic float recent_loss; /* one thread's mean in this segment, for the progress bar */
    char padding_after[W2V_CACHE_LINE];
} w2v_run;

/* One thread's statistics for one segment. The field names are keys in a checkpoint's header. */
typedef struct {
    uint64_t words;       /* in-vocabulary tokens, excluding </s> */
    uint64_t kept;        /* center words: the tokens that subsampling kept */
    uint64_t predictions; /* center words with a context in CBOW, pairs in skip-gram */
    double weight;        /* the number of terms in the loss, each counted by its weight */
    double loss;
} w2v_totals;

/* No thread may be running. */
static inline void w2v_start_segment(w2v_run *run, uint64_t epoch, uint64_t start, uint64_t stop) {
    run->epoch = epoch;
    run->claimed_block_count = run->start_block = start;
    run->stop_block = stop;
}

/* These are safe while threads run. */
static inline void w2v_stop_run(w2v_run *run) { run->stopped = true; }

static inline bool w2v_is_stopped(const w2v_run *run) {
    return atomic_load_explicit(&run->stopped, memory_order_relaxed);
}

static inline float w2v_get_recent_loss(const w2v_run *run) { return run->recent_loss; }

static inline uint64_t w2v_get_claimed_block_count(const w2v_run *run) {
    uint64_t count = run->claimed_block_count;
    return count < run->stop_block ? count : run->stop_block;
}

#endif
