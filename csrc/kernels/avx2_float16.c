/* The kernels for AVX2, on float16 rows. */
#define USE_FLOAT16
#include "kernels/avx2.c"
