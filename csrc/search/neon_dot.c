/* The search for NEON with its 8-bit dot products. */
#include "search/search.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#elif !defined(__ARM_FEATURE_DOTPROD)
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

#define KERNELS w2v_search_neon_dot
#include "search/neon.inc"

/* Older versions of clang declare the intrinsic only if the whole build may use it. */
INLINE ints add_products(ints sums, ints probe, ints rows) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(probe), "w"(rows));
    return sums;
}

#include "search/scan.inc"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
