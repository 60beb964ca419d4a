/* Pack, merge and apply deltas. These are memory-bound, so four SIMD lanes are enough. */
#include "exchange/deltas.h"

#include <stdlib.h>
#include <string.h>

#include "model/merge_rule.h"

enum { LANES = 4, LANE_BITS = 32, PREFETCH_DISTANCE = 4 };
typedef float floats __attribute__((vector_size(16), may_alias));
typedef int32_t ints __attribute__((vector_size(16)));
typedef uint32_t codes __attribute__((vector_size(16))); /* each lane packs several columns */

#define ROUNDER 12582912.0f /* adding it leaves the nearest integer in a float's lowest bits */
#define NEGLIGIBLE 1e-30f   /* dividing by less could overflow */
#define INLINE static inline __attribute__((always_inline))

size_t w2v_get_packet_bytes(size_t stride, int bits) {
    size_t values_per_vector = LANES * LANE_BITS / bits;
    return sizeof(float) + (stride + values_per_vector - 1) / values_per_vector * sizeof(codes);
}

size_t w2v_count_flags(const uint8_t *flags, size_t byte_count) {
    size_t count = 0, offset = 0;
    for (uint64_t word; offset + sizeof word <= byte_count; offset += sizeof word) {
        memcpy(&word, flags + offset, sizeof word);
        count += __builtin_popcountll(word);
    }
    for (; offset < byte_count; offset++) count += __builtin_popcount(flags[offset]);
    return count;
}

INLINE bool is_set(const uint8_t *flags, size_t row) { return flags[row / 8] >> row % 8 & 1; }

INLINE floats *get_columns(float *matrix, size_t stride, size_t row) {
    return (floats *)(matrix + row * stride);
}

INLINE float sum_elements(floats lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

INLINE float read_scale(const uint8_t *packet) {
    float scale;
    memcpy(&scale, packet, sizeof scale);
    return scale;
}

/* A stride is a multiple of four vectors, so each group of four is unrolled. */
#define FOR_EACH_COLUMN(column, stride)                          \
    for (size_t group = 0; group < (stride) / LANES; group += 4) \
        _Pragma("GCC unroll 4") for (size_t column = group; column < group + 4; column++)

INLINE floats decode_column(const uint8_t *packet, size_t column, int bits) {
    size_t per_lane = LANE_BITS / bits;
    codes word;
    memcpy(&word, packet + sizeof(float) + column / per_lane * sizeof word, sizeof word);
    ints code = (ints)(word << (int)(LANE_BITS - bits - column % per_lane * bits));
    return __builtin_convertvector(code >> (LANE_BITS - bits), floats);
}

INLINE void encode_packet(const floats *values, size_t stride, int bits, uint8_t *packet) {
    ints maxima = {0}; /* compared as integers, so that a NaN propagates to every rank */
    FOR_EACH_COLUMN(column, stride) {
        ints magnitude = (ints)values[column] & INT32_MAX, is_larger = magnitude > maxima;
        maxima = (magnitude & is_larger) | (maxima & ~is_larger);
    }
    for (int lane = 1; lane < LANES; lane++)
        maxima[0] = maxima[lane] > maxima[0] ? maxima[lane] : maxima[0];
    float maximum = ((floats)maxima)[0], levels = (float)((1 << (bits - 1)) - 1);
    float scale = maximum < NEGLIGIBLE ? 0 : maximum / levels, inverse = scale ? 1 / scale : 0;
    memcpy(packet, &scale, sizeof scale);
    size_t per_lane = LANE_BITS / bits;
    codes word = {0};
    FOR_EACH_COLUMN(column, stride) {
        if (column % per_lane == 0) word = (codes){0};
        codes code = (codes)(values[column] * inverse + ROUNDER) & ((1u << bits) - 1);
        word |= code << (int)(column % per_lane * bits);
        if (column % 4 == 3)
            memcpy(packet + sizeof scale + column / per_lane * sizeof word, &word, sizeof word);
    }
}

INLINE void prefetch_row(const float *matrix, size_t stride, size_t row) {
    for (size_t i = 0; i < stride; i += W2V_CACHE_LINE / sizeof(float))
        __builtin_prefetch(matrix + row * stride + i);
}

INLINE void prefetch_if_set(const w2v_deltas *deltas, const uint8_t *flags, size_t row,
                            size_t stop) {
    if (row >= stop || !is_set(flags, row)) return;
    prefetch_row(deltas->weights, deltas->stride, row);
    prefetch_row(deltas->snapshots, deltas->stride, row);
}

INLINE void pack_range(const w2v_deltas *deltas, int bits, const uint8_t *flags, uint8_t *packet,
                       floats *delta, size_t start, size_t stop) {
    size_t stride = deltas->stride, packet_bytes = w2v_get_packet_bytes(stride, bits);
    packet += w2v_count_flags(flags, start / 8) * packet_bytes;
    for (size_t row = start; row < stop; row++) {
        prefetch_if_set(deltas, flags, row + PREFETCH_DISTANCE, stop);
        if (!is_set(flags, row)) continue;
        const floats *weights = get_columns(deltas->weights, stride, row);
        const floats *snapshot = get_columns(deltas->snapshots, stride, row);
        FOR_EACH_COLUMN(column, stride) delta[column] = weights[column] - snapshot[column];
        encode_packet(delta, stride, bits, packet);
        packet += packet_bytes;
    }
}

w2v_status w2v_pack_deltas(const w2v_deltas *deltas, const uint8_t *flags, uint8_t *packets,
                           size_t start, size_t stop) {
    floats *delta = aligned_alloc(W2V_CACHE_LINE, deltas->stride * sizeof(float));
    if (!delta) return W2V_NO_MEMORY;
    if (deltas->bits == 4)
        pack_range(deltas, 4, flags, packets, delta, start, stop);
    else
        pack_range(deltas, 8, flags, packets, delta, start, stop);
    free(delta);
    return W2V_OK;
}

INLINE void merge_row(const w2v_deltas *deltas, int bits, const uint8_t *const *copies,
                      size_t count, float merge_scale, floats *total, size_t row, uint8_t *merged) {
    size_t stride = deltas->stride;
    floats sum_of_squares = {0}, squared_sum = {0};
    memset(total, 0, stride * sizeof(float));
    for (size_t copy = 0; copy < count; copy++) {
        const uint8_t *packet = copies[copy];
        float scale = read_scale(packet);
        FOR_EACH_COLUMN(column, stride) {
            floats delta = decode_column(packet, column, bits) * scale;
            total[column] += delta;
            sum_of_squares += delta * delta;
        }
    }
    FOR_EACH_COLUMN(column, stride) squared_sum += total[column] * total[column];
    float factor = w2v_get_merge_factor(sum_elements(sum_of_squares), sum_elements(squared_sum),
                                        count, merge_scale);
    encode_packet(total, stride, bits, merged);
    float scale = read_scale(merged) * factor;
    memcpy(merged, &scale, sizeof scale);
    if (!deltas->updates_weights || !scale) return;
    floats *weights = get_columns(deltas->weights, stride, row); /* keeps the quantization error */
    FOR_EACH_COLUMN(column, stride)
        weights[column] += total[column] * factor - decode_column(merged, column, bits) * scale;
}

w2v_status w2v_merge_deltas(const w2v_deltas *deltas, const float *merge_scales, size_t rank_count,
                            const uint8_t *const *flags, const uint8_t *const *packets,
                            const uint8_t *union_flags, uint8_t *merged, size_t start,
                            size_t stop) {
    size_t stride = deltas->stride, packet_bytes = w2v_get_packet_bytes(stride, deltas->bits);
    floats *total = aligned_alloc(W2V_CACHE_LINE, stride * sizeof(float));
    const uint8_t **next = malloc(2 * rank_count * sizeof *next);
    w2v_status status = total && next ? W2V_OK : W2V_NO_MEMORY;
    for (size_t rank = 0; status == W2V_OK && rank < rank_count; rank++)
        next[rank] = packets[rank] + w2v_count_flags(flags[rank], start / 8) * packet_bytes;
    merged += w2v_count_flags(union_flags, start / 8) * packet_bytes;
    for (size_t row = start; status == W2V_OK && row < stop; row++) {
        const uint8_t **copies = next + rank_count;
        size_t count = 0;
        for (size_t rank = 0; rank < rank_count; rank++) {
            bool is_sent = is_set(flags[rank], row);
            copies[count] = next[rank];
            count += is_sent;
            next[rank] += is_sent * packet_bytes;
        }
        if (!count) continue;
        if (count == 1) {
            memcpy(merged, copies[0], packet_bytes);
        } else {
            if (deltas->updates_weights) prefetch_row(deltas->weights, stride, row);
            if (deltas->bits == 4)
                merge_row(deltas, 4, copies, count, merge_scales[row], total, row, merged);
            else
                merge_row(deltas, 8, copies, count, merge_scales[row], total, row, merged);
        }
        merged += packet_bytes;
    }
    free(next);
    free(total);
    return status;
}

INLINE void apply_range(const w2v_deltas *deltas, int bits, const uint8_t *local_flags,
                        const uint8_t *sent, const uint8_t *union_flags, const uint8_t *merged,
                        size_t start, size_t stop) {
    size_t stride = deltas->stride, packet_bytes = w2v_get_packet_bytes(stride, bits);
    sent += w2v_count_flags(local_flags, start / 8) * packet_bytes;
    merged += w2v_count_flags(union_flags, start / 8) * packet_bytes;
    for (size_t row = start; row < stop; row++) {
        prefetch_if_set(deltas, union_flags, row + PREFETCH_DISTANCE, stop);
        if (!is_set(union_flags, row)) continue;
        bool is_local = is_set(local_flags, row);
        const uint8_t *local = is_local ? sent : merged;
        float scale = read_scale(merged), local_scale = is_local ? read_scale(sent) : 0;
        floats *weights = get_columns(deltas->weights, stride, row);
        floats *snapshot = get_columns(deltas->snapshots, stride, row);
        /* Skip a frozen row, because adding zero would turn its -0 into 0. */
        if (deltas->updates_weights && (scale || local_scale)) {
            FOR_EACH_COLUMN(column, stride) {
                floats delta = decode_column(merged, column, bits) * scale;
                snapshot[column] += delta;
                weights[column] += delta - decode_column(local, column, bits) * local_scale;
            }
        } else if (scale) {
            FOR_EACH_COLUMN(column, stride)
                snapshot[column] += decode_column(merged, column, bits) * scale;
        }
        merged += packet_bytes;
        sent += is_local * packet_bytes;
    }
}

void w2v_apply_deltas(const w2v_deltas *deltas, const uint8_t *local_flags, const uint8_t *sent,
                      const uint8_t *union_flags, const uint8_t *merged, size_t start,
                      size_t stop) {
    if (deltas->bits == 4)
        apply_range(deltas, 4, local_flags, sent, union_flags, merged, start, stop);
    else
        apply_range(deltas, 8, local_flags, sent, union_flags, merged, start, stop);
}
