/* The row deltas that MPI ranks exchange, quantized to a few bits per value.
 *
 * A row's snapshot is the value that all ranks agree on, and its delta is the row minus its
 * snapshot. Rounding errors stay in the row and join its next delta. The arithmetic is portable,
 * so the snapshots stay bit-identical. Other threads may train the rows concurrently.
 *
 * Flags have one bit per row, least significant first. A packet list has one packet per set flag.
 * Each call handles rows [start, stop), where `start` is a multiple of 8. */
#ifndef W2V_DELTAS_H
#define W2V_DELTAS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/status.h"

typedef struct {
    float *weights, *snapshots; /* aligned to 16 bytes */
    size_t stride;              /* a multiple of 16 */
    int bits;                   /* 4 or 8 */
    bool updates_weights;       /* if false, only snapshots change, and rounding errors are lost */
} w2v_deltas;

/* A packet is a float32 scale, followed by the quantized values. */
size_t w2v_get_packet_bytes(size_t stride, int bits);

size_t w2v_count_flags(const uint8_t *flags, size_t byte_count);

w2v_status w2v_pack_deltas(const w2v_deltas *deltas, const uint8_t *flags, uint8_t *packets,
                           size_t start, size_t stop);

/* `flags[rank]` and `packets[rank]` are what each rank sent. See model/merge_rule.h. */
w2v_status w2v_merge_deltas(const w2v_deltas *deltas, const float *merge_scales, size_t rank_count,
                            const uint8_t *const *flags, const uint8_t *const *packets,
                            const uint8_t *union_flags, uint8_t *merged, size_t start, size_t stop);

/* Add the `merged` deltas to the snapshots, and `merged` minus `sent` to the weights. */
void w2v_apply_deltas(const w2v_deltas *deltas, const uint8_t *local_flags, const uint8_t *sent,
                      const uint8_t *union_flags, const uint8_t *merged, size_t start, size_t stop);

#endif
