/* The search for AVX2 with fused multiply-add. */
#include "search/search.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define KERNELS w2v_search_avx2
#define WIDTH 8
#include "search/vectors.inc"

/* A probe has only 7 bits, so that the sum of two products fits in 16. */
enum { STEP_PROBES = 5, STEP_VECTORS = 2, PROBE_LEVELS = 64, PROBE_OFFSET = 64 };

INLINE ints add_products(ints sums, ints probe, ints rows) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)probe, (__m256i)rows);
    sums += (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums)); /* otherwise GCC defers the additions and spills registers */
    return sums;
}

INLINE floats multiply_add(floats a, float b, floats c) {
    return _mm256_fmadd_ps(a, _mm256_set1_ps(b), c);
}

INLINE doubles load_doubles(const float *values) { return _mm256_cvtps_pd(_mm_loadu_ps(values)); }
INLINE double sum_lanes(doubles v) { return (v[0] + v[2]) + (v[1] + v[3]); }
INLINE floats compute_min(floats a, floats b) { return _mm256_min_ps(a, b); }

INLINE uint64_t compare_not_less(floats a, floats b) {
    return (uint64_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ));
}

#include "search/scan.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
