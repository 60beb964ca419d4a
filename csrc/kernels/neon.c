/* The kernels for NEON, which every aarch64 processor has. */
#include "kernels/kernels.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define TARGET neon
#define WIDTH 4
#define REGISTERS 32
typedef float32x4_t vec;

static inline vec splat(float value) { return vdupq_n_f32(value); }
static inline vec multiply_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
static inline vec add_pairs(vec a, vec b) { return vpaddq_f32(a, b); }

#ifdef USE_FLOAT16
typedef float16x4_t f16_vec;
static inline vec decode_f16(f16_vec v) { return vcvt_f32_f16(v); }
static inline f16_vec encode_f16(vec v) { return vcvt_f16_f32(v); }
#endif

#include "kernels/kernels.inc"
#endif
