/* The kernels for NEON, on float16 rows. */
#define USE_FLOAT16
#include "kernels/neon.c"
