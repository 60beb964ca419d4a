/* The logistic loss and its gradient for a vector of scores, with no table and no branch. */

INLINE vec blend(bits mask, vec if_set, vec if_clear) {
    return (vec)((mask & (bits)if_set) | (~mask & (bits)if_clear));
}

INLINE vec get_magnitude(vec x) { return (vec)((bits)x & INT32_MAX); }

/* The coefficients run from the highest power down. */
INLINE vec evaluate_polynomial(vec x, const float *coefficients, int count) {
    vec value = splat(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) value = multiply_add(value, x, splat(coefficients[i]));
    return value;
}

/* e^-x for x >= 0, within 4e-6 relative. It is clamped to e^-20, so that no product in
 * training becomes a denormal, which some processors handle a hundred times slower. */
INLINE vec compute_negative_exp(vec x) {
    static const float exp2_terms[] = {0.00960039f, 0.05591686f, 0.24023719f, 0.69312197f, 1.0f};
    const vec limit = splat(20), rounder = splat(0x1.8p23f);
    vec power = blend((bits)(x < limit), x, limit) * splat(-1.44269504f);
    vec rounded = power + rounder; /* its low bits are now the nearest integer */
    vec value = evaluate_polynomial(power - (rounded - rounder), exp2_terms, 5);
    return (vec)((unsigned_bits)value + ((unsigned_bits)rounded << 23));
}

/* log(1 + x) for x in [0, 1], within 2e-5. */
INLINE vec compute_log1p(vec x) {
    static const float quotient[] = {0.03215845f, -0.13606275f, 0.28947478f, -0.49190896f,
                                     0.99949556f};
    return x * evaluate_polynomial(x, quotient, 5);
}

/* Returns g and adds to the loss, as kernels.h defines them. A NaN score propagates to the loss. */
INLINE vec compute_gradient(vec score, vec weight, float alpha, vec *loss) {
    vec z = (vec)((bits)score ^ (~(bits)weight & INT32_MIN));
    vec abs_z = get_magnitude(z), exp_term = compute_negative_exp(abs_z), one = splat(1);
    vec softplus = multiply_add(abs_z + z, splat(0.5f), compute_log1p(exp_term));
    *loss = multiply_add(get_magnitude(weight), softplus, *loss);
    return splat(alpha) * weight * blend((bits)z >> 31, exp_term, one) / (one + exp_term);
}
