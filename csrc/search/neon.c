/* The search for NEON, which every aarch64 processor has. */
#include "search/search.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define KERNELS w2v_search_neon
#include "search/neon.inc"

INLINE ints add_products(ints sums, ints probe, ints rows) {
    int8x16_t a = (int8x16_t)probe, b = (int8x16_t)rows;
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return vpadalq_s16(sums, pairs);
}

#include "search/scan.inc"
#endif
