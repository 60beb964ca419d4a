/* Vector access to rows. A column is one vec of a row. */

/* Rows are plain floats elsewhere, so vectors that point into them must be allowed to alias. */
typedef vec row_vec __attribute__((may_alias));
typedef int32_t bits __attribute__((vector_size(sizeof(vec))));
typedef uint32_t unsigned_bits __attribute__((vector_size(sizeof(vec))));

INLINE row_vec *get_columns(const float *row) { return (row_vec *)row; }
INLINE int count_columns(int dim) { return (dim + WIDTH - 1) / WIDTH; }

/* The compiler would otherwise keep each column's offset in a register, and run out of them. */
INLINE void *make_pointer_opaque(void *address) {
    __asm__("" : "+r"(address));
    return address;
}

INLINE row_vec *get_column_span(const float *row, int start) {
    return make_pointer_opaque(get_columns(row) + start);
}

/* Stops the compiler from loading a vector again for each instruction that uses it. */
INLINE vec keep_in_register(vec v) {
#if defined(__x86_64__)
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE float sum_elements(vec v) {
    float parts[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) parts[i] = v[i];
    UNROLL for (int half = WIDTH / 2; half; half /= 2) {
        UNROLL for (int i = 0; i < half; i++) parts[i] += parts[i + half];
    }
    return parts[0];
}

/* Element 4i + j is the sum of quad i of vector j. */
INLINE vec add_within_quads(const vec v[4]) {
    return add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
}

/* Element i is the sum of vector i. */
INLINE vec sum_vectors(const vec v[WIDTH]) {
    vec sums[WIDTH / 4];
    UNROLL for (int i = 0; i < WIDTH / 4; i++) sums[i] = add_within_quads(v + 4 * i);
    return add_across_quads(sums);
}

INLINE vec load_floats(const float *floats) {
    vec v;
    __builtin_memcpy(&v, floats, sizeof v);
    return v;
}

/* Call step(state, start, span) over a row's columns in near-equal spans. `span` is a
 * constant in each call, so `step` unrolls and keeps its columns in registers. */
enum { MAX_SPAN = REGISTERS == 32 ? 10 : 7 };
enum { FORWARD, BACKWARD };
#define SPAN_CASE(step, state, width)                     \
    case width:                                           \
        if (width <= MAX_SPAN) step(state, start, width); \
        break;
#define FOR_EACH_SPAN(step, state, direction)                                                 \
    for (int total = count_columns(state->dim), rest = total; rest;) {                        \
        int span = rest <= MAX_SPAN ? rest : rest < 2 * MAX_SPAN ? (rest + 1) / 2 : MAX_SPAN; \
        int start = direction == FORWARD ? total - rest : rest - span;                        \
        switch (span) {                                                                       \
            SPAN_CASE(step, state, 1) SPAN_CASE(step, state, 2) SPAN_CASE(step, state, 3)     \
            SPAN_CASE(step, state, 4) SPAN_CASE(step, state, 5) SPAN_CASE(step, state, 6)     \
            SPAN_CASE(step, state, 7) SPAN_CASE(step, state, 8) SPAN_CASE(step, state, 9)     \
            SPAN_CASE(step, state, 10)                                                        \
        }                                                                                     \
        rest -= span;                                                                         \
    }

#define FOR_EACH_COLUMN(c) UNROLL for (int c = 0; c < span; c++)
