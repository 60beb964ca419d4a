/* The search kernels' SIMD types. The including file defines WIDTH, the number of float lanes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float floats __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(4 * WIDTH)));

INLINE floats load_floats(const float *values) { return *(const floats *)values; }
