/* Weight storage: float32 or, with USE_FLOAT16, float16. The arithmetic is always float32. A
 * stored_vec is the stored form of one column. */

#ifdef USE_FLOAT16
typedef f16_vec stored_vec __attribute__((may_alias));

INLINE vec load_weights(const stored_vec *source) { return decode_f16(*source); }

/* Stochastic rounding: float16 has 13 fewer mantissa bits, and rounding to nearest would lose every
 * small step. `dither` is 13 random bits. */
INLINE void store_weights(stored_vec *out, vec value, unsigned_bits dither) {
    *out = encode_f16((vec)(((unsigned_bits)value + dither) & ~0x1FFFu));
}

static void convert_to_float16(const float *source, float *destination, size_t count) {
    for (size_t c = 0; c < count / WIDTH; c++)
        ((stored_vec *)destination)[c] = encode_f16(get_columns(source)[c]);
}

static void convert_to_float32(const float *source, float *destination, size_t count) {
    for (size_t c = count / WIDTH; c--;)
        get_columns(destination)[c] = load_weights((const stored_vec *)source + c);
}
#else
typedef row_vec stored_vec;

INLINE vec load_weights(const stored_vec *source) { return *source; }

INLINE void store_weights(stored_vec *out, vec value, unsigned_bits dither) {
    (void)dither;
    *out = value;
}
#endif

enum { COLUMNS_PER_LINE = W2V_CACHE_LINE / sizeof(stored_vec) };
enum { IS_FLOAT16 = sizeof(stored_vec) < sizeof(vec) };
enum { TO_NEAREST = 0x1000 }; /* as a dither */

INLINE stored_vec *get_weights(const float *row) { return (stored_vec *)row; }

INLINE stored_vec *get_weight_span(const float *row, int start) {
    return make_pointer_opaque(get_weights(row) + start);
}

INLINE void add_to_weights(stored_vec *out, vec lr_scale, vec delta, unsigned_bits dither) {
    store_weights(out, multiply_add(lr_scale, delta, load_weights(out)), dither);
}

/* The fraction of an input row that weight decay leaves. The step is implicit, so it is stable at
 * any learning rate. */
INLINE float get_retention(float learning_rate, float decay) {
    return 1 / (1 + learning_rate * decay);
}

INLINE void decay_and_add(stored_vec *out, vec retention, vec scale, vec delta,
                          unsigned_bits dither) {
    store_weights(out, multiply_add(scale, delta, retention * load_weights(out)), dither);
}

/* A Weyl sequence, which is distributed more evenly than random numbers. */
INLINE unsigned_bits generate_dither(uint32_t *state) {
    unsigned_bits dither;
    UNROLL for (uint32_t i = 0; i < WIDTH; i++) dither[i] = i * 0x6A09E667u;
    return IS_FLOAT16 ? (dither + (*state += 0x9E3779B9u)) >> 19 : dither;
}

INLINE void prefetch_span(const float *row, int start, int span) {
    const stored_vec *weights = get_weight_span(row, start);
    UNROLL for (int c = 0; c < span; c += COLUMNS_PER_LINE) __builtin_prefetch(weights + c, 1);
    if ((span - 1) % COLUMNS_PER_LINE) __builtin_prefetch(weights + span - 1, 1);
}
