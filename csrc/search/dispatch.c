#include <string.h>

#include "search/search.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

extern const w2v_search_kernels w2v_search_avx512, w2v_search_avx2, w2v_search_neon,
    w2v_search_neon_dot, w2v_search_portable;

const w2v_search_kernels *w2v_get_search_kernels(const char *instruction_set) {
    if (!strcmp(instruction_set, "portable")) return &w2v_search_portable;
#if defined(__x86_64__)
    bool has_vnni = !strcmp(instruction_set, "avx512") && __builtin_cpu_supports("avx512vnni");
    return has_vnni ? &w2v_search_avx512 : &w2v_search_avx2;
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    return &w2v_search_neon_dot;
#elif defined(__aarch64__) && defined(HWCAP_ASIMDDP)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &w2v_search_neon_dot : &w2v_search_neon;
#elif defined(__aarch64__)
    return &w2v_search_neon;
#else
    return &w2v_search_portable;
#endif
}
