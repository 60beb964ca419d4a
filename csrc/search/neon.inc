/* Definitions common to both NEON kernels. */
#define WIDTH 4
#include "search/vectors.inc"

enum { STEP_PROBES = 5, STEP_VECTORS = 4, PROBE_LEVELS = 127, PROBE_OFFSET = 0 };

INLINE floats multiply_add(floats a, float b, floats c) { return vfmaq_n_f32(c, a, b); }
INLINE doubles load_doubles(const float *values) { return vcvt_f64_f32(vld1_f32(values)); }
INLINE double sum_lanes(doubles v) { return v[0] + v[1]; }
INLINE floats compute_min(floats a, floats b) { return vminq_f32(a, b); }

INLINE uint64_t compare_not_less(floats a, floats b) {
    return vaddvq_u32(vbicq_u32((uint32x4_t){1, 2, 4, 8}, vcltq_f32(a, b)));
}
