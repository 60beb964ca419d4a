/* The kernels for AVX-512. */
#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,fma,prfchw"))), apply_to = function)
#else
#pragma GCC target("avx512f,fma,prfchw")
#endif

#define TARGET avx512
#define WIDTH 16
#define REGISTERS 32
typedef __m512 vec;

static inline vec splat(float value) { return _mm512_set1_ps(value); }
static inline vec splat_quad(const float *q) { return _mm512_broadcast_f32x4(_mm_load_ps(q)); }
static inline vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }

#ifdef USE_FLOAT16
typedef __m256i f16_vec;
static inline vec decode_f16(f16_vec v) { return _mm512_cvtph_ps(v); }
static inline f16_vec encode_f16(vec v) { return _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }
#endif

static inline vec add_pairs(vec a, vec b) {
    return _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xDD);
}

static inline vec select_even(vec a, vec b) { return _mm512_shuffle_f32x4(a, b, 0x88); }
static inline vec select_odd(vec a, vec b) { return _mm512_shuffle_f32x4(a, b, 0xDD); }
static inline vec add_quads(vec a, vec b) { return select_even(a, b) + select_odd(a, b); }

static inline vec add_across_quads(const vec v[4]) {
    return add_quads(add_quads(v[0], v[1]), add_quads(v[2], v[3]));
}

static inline vec interleave_quads(vec v) {
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_permutexvar_ps(order, v);
}

static inline void transpose_quads(vec v[4]) {
    vec even_low = select_even(v[0], v[1]), even_high = select_even(v[2], v[3]);
    vec odd_low = select_odd(v[0], v[1]), odd_high = select_odd(v[2], v[3]);
    v[0] = select_even(even_low, even_high);
    v[1] = select_even(odd_low, odd_high);
    v[2] = select_odd(even_low, even_high);
    v[3] = select_odd(odd_low, odd_high);
}

#include "kernels/kernels.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
