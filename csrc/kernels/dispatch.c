/* Detect the kernels that this CPU supports. */
#include "kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Every feature that the training and search kernels for AVX2 are compiled for. PREFETCHW needs no
 * check: the only processors with AVX2 that do not report it, Haswell's, execute it as a no-op. */
static bool supports_avx2_kernels(void) {
    /* Clang before 19 has no __builtin_cpu_supports("f16c"). */
    unsigned eax, ebx, ecx, edx;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
    return has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("popcnt");
}
#endif

extern const w2v_kernels w2v_kernels_avx512, w2v_kernels_avx512_f16, w2v_kernels_avx2,
    w2v_kernels_avx2_f16, w2v_kernels_neon, w2v_kernels_neon_f16, w2v_kernels_portable;

const w2v_kernels *w2v_get_kernels(int index, bool use_float16) {
    const w2v_kernels *available[3];
    int count = 0;
#if defined(__x86_64__)
    if (supports_avx2_kernels()) { /* code that is compiled for AVX-512 may use these too */
        if (__builtin_cpu_supports("avx512f"))
            available[count++] = use_float16 ? &w2v_kernels_avx512_f16 : &w2v_kernels_avx512;
        available[count++] = use_float16 ? &w2v_kernels_avx2_f16 : &w2v_kernels_avx2;
    }
#elif defined(__aarch64__)
    available[count++] = use_float16 ? &w2v_kernels_neon_f16 : &w2v_kernels_neon;
#endif
    available[count++] = use_float16 ? NULL : &w2v_kernels_portable;
    return index >= 0 && index < count ? available[index] : NULL;
}
