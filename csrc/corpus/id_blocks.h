/* The corpus as word ids, in blocks that can be read in any order.
 *
 * A block is 16-bit values: the number of tokens, each token's low 15 bits with the top bit set
 * if it has more, and then the high bits of those that do. Frequent words appear early and have
 * small ids, so a token takes little more than two bytes. */
#ifndef W2V_ID_BLOCKS_H
#define W2V_ID_BLOCKS_H

#include "core/words.h"

#define W2V_BLOCK_TOKENS 4096
/* Includes one padding value: the branchless encoder and decoder access one past the end. */
#define W2V_BLOCK_VALUES (2 * W2V_BLOCK_TOKENS + 2)

typedef struct {
    uint32_t ids[W2V_BLOCK_TOKENS];
    size_t count;
} w2v_block;

typedef struct {
    int file;
    const uint64_t *offsets; /* [count + 1] bytes into the file */
    uint64_t count;
} w2v_block_file;

/* Upper bound for `count` more tokens: two consecutive blocks hold at least W2V_BLOCK_TOKENS. */
static inline size_t w2v_get_max_blocks(size_t count) { return 2 * (count / W2V_BLOCK_TOKENS) + 4; }

/* Append `tokens` to `pending`. Whenever it is full, encode it up to its last EOS, or entirely if
 * it has none. `is_last` also flushes the remainder. `ends` receives each block's end as a byte
 * offset into `encoded`. Returns the block count. */
size_t w2v_blocks_encode(w2v_block *pending, const uint32_t *tokens, size_t count, bool is_last,
                         uint16_t *encoded, size_t *ends);

/* Update `pending` as w2v_blocks_encode would, without encoding anything. */
void w2v_blocks_skip(w2v_block *pending, const uint32_t *tokens, size_t count);

w2v_status w2v_block_read(const w2v_block_file *blocks, uint64_t index, w2v_block *block);

#endif
