/* The kernels for any processor, on the compiler's generic vectors. */
#include "kernels/kernels.h"

#define TARGET portable
#define WIDTH 4
#define REGISTERS 16
typedef float vec __attribute__((vector_size(16)));

static inline vec splat(float value) { return (vec){value, value, value, value}; }
static inline vec multiply_add(vec a, vec b, vec c) { return a * b + c; }

static inline vec add_pairs(vec a, vec b) {
    return (vec){a[0], a[2], b[0], b[2]} + (vec){a[1], a[3], b[1], b[3]};
}

#include "kernels/kernels.inc"
