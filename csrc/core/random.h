/* word2vec.c's linear congruential generator. */
#ifndef W2V_RANDOM_H
#define W2V_RANDOM_H

#include <stdint.h>

#define W2V_LCG_MULTIPLIER UINT64_C(25214903917)
#define W2V_LCG_INCREMENT UINT64_C(11)

static inline uint64_t w2v_rng_next(uint64_t *state) {
    return *state = *state * W2V_LCG_MULTIPLIER + W2V_LCG_INCREMENT;
}

/* Return the state after `step_count` more steps, in logarithmic time. */
static inline uint64_t w2v_rng_jump(uint64_t state, uint64_t step_count) {
    uint64_t multiplier = W2V_LCG_MULTIPLIER, increment = W2V_LCG_INCREMENT;
    for (; step_count; step_count /= 2) {
        if (step_count % 2) state = state * multiplier + increment;
        increment *= multiplier + 1;
        multiplier *= multiplier;
    }
    return state;
}

/* Return the low 16 bits, which word2vec.c uses. Their period is 65,536. */
static inline uint32_t w2v_rng_next16(uint64_t *state) { return w2v_rng_next(state) & 0xFFFF; }

/* Return bits 16 to 47. Lower bits have short periods: bit k has period 2^(k+1). */
static inline uint32_t w2v_rng_next32(uint64_t *state) { return w2v_rng_next(state) >> 16; }

static inline uint32_t w2v_rng_next_below(uint64_t *state, uint32_t bound) {
    return (uint32_t)((uint64_t)w2v_rng_next32(state) * bound >> 32);
}

/* Return the initial state of stream `index` of `seed`. Adjacent LCG states give correlated
 * streams, so the pair is hashed with the SplitMix64 finalizer. */
static inline uint64_t w2v_rng_seed(uint64_t seed, uint64_t index) {
    uint64_t mixed = seed + (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94D049BB133111EB);
    return mixed ^ mixed >> 31;
}

#endif
