/* The kernels for AVX-512, on float16 rows. */
#define USE_FLOAT16
#include "kernels/avx512.c"
