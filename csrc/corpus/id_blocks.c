#define _POSIX_C_SOURCE 200809L
#include "corpus/id_blocks.h"

#include <errno.h>
#include <unistd.h>

enum { LOW_BITS = 15, LOW_MASK = (1 << LOW_BITS) - 1 };

/* Encode up to the last EOS and remove those tokens from `block`. Returns the output's end. */
static uint16_t *encode_block(w2v_block *block, uint16_t *encoded) {
    size_t count = block->count;
    while (count && block->ids[count - 1] != W2V_EOS_ID) count--;
    if (!count) count = block->count;

    encoded[0] = (uint16_t)count;
    uint16_t *low = encoded + 1, *high = low + count;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = block->ids[i], is_large = id > LOW_MASK;
        low[i] = (uint16_t)((id & LOW_MASK) | is_large << LOW_BITS);
        *high = (uint16_t)(id >> LOW_BITS);
        high += is_large;
    }
    block->count -= count;
    memmove(block->ids, block->ids + count, block->count * sizeof *block->ids);
    return high;
}

size_t w2v_blocks_encode(w2v_block *pending, const uint32_t *tokens, size_t count, bool is_last,
                         uint16_t *encoded, size_t *ends) {
    size_t block_count = 0;
    for (uint16_t *next = encoded; count || (is_last && pending->count);) {
        size_t available = W2V_BLOCK_TOKENS - pending->count;
        size_t copied = count < available ? count : available;
        memcpy(pending->ids + pending->count, tokens, copied * sizeof *tokens);
        pending->count += copied;
        tokens += copied;
        count -= copied;
        if (copied < available && !is_last) break;
        next = encode_block(pending, next);
        ends[block_count++] = (size_t)(next - encoded) * sizeof *encoded;
    }
    return block_count;
}

void w2v_blocks_skip(w2v_block *pending, const uint32_t *tokens, size_t count) {
    /* Indices are relative to the first pending token, so tokens[0] is at `offset`. */
    size_t offset = pending->count, total = offset + count, start = 0;
    while (total - start >= W2V_BLOCK_TOKENS) {
        size_t end = start + W2V_BLOCK_TOKENS;
        while (end > start &&
               (end > offset ? tokens[end - 1 - offset] : pending->ids[end - 1]) != W2V_EOS_ID)
            end--;
        start = end > start ? end : start + W2V_BLOCK_TOKENS;
    }
    pending->count = total - start;
    for (size_t i = start; i < total; i++)
        pending->ids[i - start] = i < offset ? pending->ids[i] : tokens[i - offset];
}

w2v_status w2v_block_read(const w2v_block_file *blocks, uint64_t index, w2v_block *block) {
    uint16_t encoded[W2V_BLOCK_VALUES];
    uint64_t start = blocks->offsets[index], length = blocks->offsets[index + 1] - start;
    for (uint64_t offset = 0; offset < length;) {
        ssize_t bytes_read =
            pread(blocks->file, (char *)encoded + offset, length - offset, (off_t)(start + offset));
        if (bytes_read > 0) {
            offset += (uint64_t)bytes_read;
        } else if (bytes_read == 0 || errno != EINTR) {
            if (bytes_read == 0) errno = EIO;
            return W2V_READ_FAILED;
        }
    }
    encoded[length / sizeof *encoded] = 0;

    size_t count = block->count = encoded[0];
    const uint16_t *low = encoded + 1, *high = low + count;
    for (size_t i = 0; i < count; i++) {
        uint32_t is_large = low[i] >> LOW_BITS;
        block->ids[i] = (low[i] & LOW_MASK) | ((uint32_t)*high << LOW_BITS & -is_large);
        high += is_large;
    }
    return W2V_OK;
}
