/* The kernels of kernels.h, written once. The including file defines TARGET, the type `vec` of
 * WIDTH floats, the number of REGISTERS, and these primitives, in which a quad is four floats:
 *
 *     splat, splat_quad   a float or a quad, repeated
 *     multiply_add
 *     add_pairs           in each quad: a0 + a1, a2 + a3, b0 + b1, b2 + b3
 *     add_across_quads    quad i of the result is the sum of the quads of vector i
 *     interleave_quads    element 0 of every quad, then element 1, and so on
 *     transpose_quads     quad i of vector j is swapped with quad j of vector i
 *     decode_f16, encode_f16   between vec and f16_vec; only with USE_FLOAT16
 */

#if WIDTH == 4 /* a vector is one quad */
#define splat_quad load_floats
#define add_across_quads(vectors) (vectors)[0]
#define interleave_quads(vector) (vector)
#define transpose_quads(vectors) (void)(vectors)
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

#include "kernels/columns.inc"
#include "kernels/logistic.inc"
#include "kernels/step_limit.inc"
#include "kernels/weights.inc"

#include "kernels/merge.inc"
#include "kernels/paths.inc"
#include "kernels/shared_rows.inc"
#include "kernels/windows.inc"

#define TRAINING_KERNELS \
    train_shared, expand_path, train_paths, average_windows, scatter_errors, merge_copies
#ifdef USE_FLOAT16
#define DEFINE_KERNELS(name) \
    const w2v_kernels w2v_kernels_##name##_f16 = {#name, TRAINING_KERNELS, NULL, \
                                                  convert_to_float16, convert_to_float32};
#else
#include "kernels/kmeans.inc"
#define DEFINE_KERNELS(name) \
    const w2v_kernels w2v_kernels_##name = {#name, TRAINING_KERNELS, assign_classes, NULL, NULL};
#endif
#define EXPAND_TARGET(target) DEFINE_KERNELS(target)
EXPAND_TARGET(TARGET)
