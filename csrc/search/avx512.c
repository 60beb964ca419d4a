/* The search for AVX-512 with its 8-bit dot products (VNNI). */
#include "search/search.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512vnni,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512vnni,fma")
#endif

#define KERNELS w2v_search_avx512
#define WIDTH 16
#include "search/vectors.inc"

enum { STEP_PROBES = 6, STEP_VECTORS = 4, PROBE_LEVELS = 127, PROBE_OFFSET = 128 };

INLINE ints add_products(ints sums, ints probe, ints rows) {
    /* With the intrinsic, GCC copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(probe), "v"(rows));
    return sums;
}

INLINE floats multiply_add(floats a, float b, floats c) {
    return _mm512_fmadd_ps(a, _mm512_set1_ps(b), c);
}

INLINE doubles load_doubles(const float *data) { return _mm512_cvtps_pd(_mm256_loadu_ps(data)); }
INLINE floats compute_min(floats a, floats b) { return _mm512_min_ps(a, b); }

INLINE uint64_t compare_not_less(floats a, floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ);
}

/* Written out, because GCC 12 turns a loop over the lanes into the wrong shuffle. */
INLINE double sum_lanes(doubles v) {
    __m256d four = _mm512_castpd512_pd256(v) + _mm512_extractf64x4_pd(v, 1);
    __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
    return two[0] + two[1];
}

#include "search/scan.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
