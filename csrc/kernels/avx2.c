/* The kernels for AVX2 with fused multiply-add. */
#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,prfchw"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c,prfchw")
#endif

#define TARGET avx2
#define WIDTH 8
#define REGISTERS 16
typedef __m256 vec;

static inline vec splat(float value) { return _mm256_set1_ps(value); }
static inline vec splat_quad(const float *q) { return _mm256_broadcast_ps((const __m128 *)q); }
static inline vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }

#ifdef USE_FLOAT16
typedef __m128i f16_vec;
static inline vec decode_f16(f16_vec v) { return _mm256_cvtph_ps(v); }
static inline f16_vec encode_f16(vec v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#endif

static inline vec add_pairs(vec a, vec b) {
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD);
}

static inline vec add_across_quads(const vec v[2]) {
    return _mm256_blend_ps(v[0], v[1], 0xF0) + _mm256_permute2f128_ps(v[0], v[1], 0x21);
}

static inline vec interleave_quads(vec v) {
    return _mm256_permutevar8x32_ps(v, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static inline void transpose_quads(vec v[2]) {
    vec low = _mm256_permute2f128_ps(v[0], v[1], 0x20);
    v[1] = _mm256_permute2f128_ps(v[0], v[1], 0x31);
    v[0] = low;
}

#include "kernels/kernels.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
