/* Elementary functions over the vector vocabulary. Each is within 3 ulp, unless it says. */

#define LOG_2 0.69314718055994531
#if BITS == 32
#define EXP_LIMIT 87.0
#define LOG_TERMS 8 /* 9^-8 / 17 = 1e-9 */
#define NARROW_LOG_TERMS 6 /* for |s| <= 0.172 */
#define ROUNDER (12582912.0 + 127) /* 1.5 * 2^23, plus the exponent bias */
#define SMALLEST FLT_MIN
#define LARGEST FLT_MAX
#else
#define EXP_LIMIT 708.0
#define LOG_TERMS 16
#define NARROW_LOG_TERMS 10
#define ROUNDER (6755399441055744.0 + 1023) /* 1.5 * 2^52 */
#define SMALLEST DBL_MIN
#define LARGEST DBL_MAX
#endif

INLINE vec v_clamp(vec x, real low, real high) { return v_min(v_max(x, v_set(low)), v_set(high)); }

INLINE vec v_negate(vec x) { return v_sub(v_set(0), x); }

/* 1 where x > 0, and 0 elsewhere */
INLINE vec v_positive(vec x) { return v_clamp(v_mul(x, v_set(1e30)), 0, 1); }

INLINE vec v_select(vec which, vec one, vec other)
{
    return v_fma(which, one, v_fnma(which, other, other));
}

/* sum c[k] x^k over an even number of terms, by Horner's rule in x^2: half the latency */
INLINE vec v_polynomial(vec x, const double *c, int n_terms)
{
    vec square = v_mul(x, x), sum = v_fma(v_set(c[n_terms - 1]), x, v_set(c[n_terms - 2]));
    UNROLLED(step, n_terms / 2 - 1, {
        const ptrdiff_t k = n_terms - 4 - 2 * step;
        sum = v_fma(sum, square, v_fma(v_set(c[k + 1]), x, v_set(c[k])));
    });
    return sum;
}

/* exp(r) for |r| <= log(2) / 2 */
INLINE vec v_exp_near_zero(vec r)
{
#if BITS == 32 /* the minimax polynomial that is 1 at 0, with a relative error of 1e-7 */
    static const double c[] = {1, 0.999999707, 0.499991492, 0.166676366, 0.0418979754, 0.00829030739};
#else
    static const double c[] = {
        1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
        1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800.0};
#endif
    return v_polynomial(r, c, sizeof c / sizeof *c);
}

/* exp(x) = 2^n exp(r), for |x| <= EXP_LIMIT */
INLINE vec v_exp_in_range(vec x)
{
    vec biased = v_fma(x, v_set(1 / LOG_2), v_set(ROUNDER));
    vec n = v_sub(biased, v_set(ROUNDER));
    /* log(2) in two parts, the first short enough for its product with n to be exact */
    vec r = v_fnma(n, v_set(0.693359375), x);
    r = v_fnma(n, v_set(-2.1219444005469058e-4), r);
    return v_mul(v_exp_near_zero(r), v_low_bits_to_exponent(biased));
}

/* Both saturate beyond |x| = EXP_LIMIT. */
INLINE vec v_exp(vec x) { return v_exp_in_range(v_clamp(x, -EXP_LIMIT, EXP_LIMIT)); }
INLINE vec v_exp_of_negative(vec x) { return v_exp_in_range(v_max(x, v_set(-EXP_LIMIT))); }

/* 1 - exp(-w) for w >= 0, by its series where that would cancel */
INLINE vec v_one_less_exp(vec w)
{
    static const double series[] = {
        1.0, -1.0 / 2, 1.0 / 6, -1.0 / 24, 1.0 / 120, -1.0 / 720, 1.0 / 5040, -1.0 / 40320,
        1.0 / 362880, -1.0 / 3628800, 1.0 / 39916800, -1.0 / 479001600};
    vec small = v_min(w, v_set(0.25));
    return v_select(v_positive(v_sub(w, small)), v_sub(v_set(1), v_exp_of_negative(v_negate(w))),
                    v_mul(small, v_polynomial(small, series, BITS == 32 ? 6 : 12)));
}

/* 2 atanh(s) = log((1 + s) / (1 - s)) */
INLINE vec v_twice_atanh(vec s, int n_terms)
{
    static const double two_over_odd[] = {
        2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
        2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25, 2.0 / 27, 2.0 / 29, 2.0 / 31};
    return v_mul(s, v_polynomial(v_mul(s, s), two_over_odd, n_terms));
}

/* log(1 + y), for 0 <= y <= 1 */
INLINE vec v_log1p(vec y) { return v_twice_atanh(v_div(y, v_add(y, v_set(2))), LOG_TERMS); }

/* log(c + y) for c = 0 or 1, from the nearest power of 2. It saturates at 0 and at infinity. */
INLINE vec v_log_of_sum(real c, vec y)
{
    y = v_min(v_set(LARGEST / 4), v_max(v_set(SMALLEST), y));
    const vec biased = v_exponent_to_low_bits(v_mul(v_add(y, v_set(c)), v_set(1.4142135623730951)));
    const vec power = v_low_bits_to_exponent(biased);
    const vec s = v_div(v_add(y, v_sub(v_set(c), power)), v_add(y, v_add(v_set(c), power)));
    return v_fma(v_sub(biased, v_set(ROUNDER)), v_set(LOG_2), v_twice_atanh(s, NARROW_LOG_TERMS));
}

/* sigmoid(a), given exp(-a) */
INLINE vec v_sigmoid_of_odds(vec odds) { return v_reciprocal(v_add(odds, v_set(1))); }

/* Returns r, for exp(-a) = power exp(r). With log(2) in one part, that is off by up to |a| ulp,
 * as it would be from rounding a. */
INLINE vec v_reduce_logit(vec a, vec *power)
{
    a = v_clamp(a, -EXP_LIMIT, EXP_LIMIT);
    const vec biased = v_fnma(a, v_set(1 / LOG_2), v_set(ROUNDER));
    *power = v_low_bits_to_exponent(biased);
    return v_negate(v_fma(v_sub(biased, v_set(ROUNDER)), v_set(LOG_2), a));
}

INLINE vec v_sigmoid(vec a)
{
    vec power, r = v_reduce_logit(a, &power);
    return v_div(v_set(1), v_fma(v_exp_near_zero(r), power, v_set(1)));
}
