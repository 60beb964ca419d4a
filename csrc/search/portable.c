/* The search for any processor, on the compiler's generic vectors. */
#include "search/search.h"

#define KERNELS w2v_search_portable
#define WIDTH 4
#include "search/vectors.inc"

enum { STEP_PROBES = 4, STEP_VECTORS = 2, PROBE_LEVELS = 127, PROBE_OFFSET = 0 };

typedef int16_t shorts __attribute__((vector_size(16)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(16)));
typedef uint32_t unsigned_ints __attribute__((vector_size(16)));

INLINE shorts extend_even_bytes(ints v) { return (shorts)((unsigned_shorts)v << 8) >> 8; }
INLINE shorts extend_odd_bytes(ints v) { return (shorts)v >> 8; }

INLINE ints add_products(ints sums, ints probe, ints rows) {
    shorts pairs = extend_even_bytes(probe) * extend_even_bytes(rows) +
                   extend_odd_bytes(probe) * extend_odd_bytes(rows);
    return sums + ((ints)((unsigned_ints)pairs << 16) >> 16) + ((ints)pairs >> 16);
}

INLINE floats multiply_add(floats a, float b, floats c) { return a * b + c; }
INLINE doubles load_doubles(const float *values) { return (doubles){values[0], values[1]}; }
INLINE double sum_lanes(doubles v) { return v[0] + v[1]; }

INLINE floats compute_min(floats a, floats b) {
    ints is_less = a < b;
    return (floats)((is_less & (ints)a) | (~is_less & (ints)b));
}

INLINE uint64_t compare_not_less(floats a, floats b) {
    ints bits = ~(a < b) & (ints){1, 2, 4, 8};
    return (uint64_t)(bits[0] | bits[1] | bits[2] | bits[3]);
}

#include "search/scan.inc"
