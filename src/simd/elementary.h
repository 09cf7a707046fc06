/* exp, log1p and the sigmoid over the vector vocabulary. Each is within 3 ulp. */

#if BITS == 32
#define EXP_LIMIT 87.0
#define EXP_DEGREE 7 /* 0.347^8 / 8! = 5e-9 */
#define LOG_TERMS 7  /* 9^-7 / 15 = 1e-8 */
#define ROUNDER (12582912.0 + 127) /* 1.5 * 2^23, plus the exponent bias */
#define SMALLEST FLT_MIN
#define LARGEST FLT_MAX
#else
#define EXP_LIMIT 708.0
#define EXP_DEGREE 13
#define LOG_TERMS 16
#define ROUNDER (6755399441055744.0 + 1023) /* 1.5 * 2^52 */
#define SMALLEST DBL_MIN
#define LARGEST DBL_MAX
#endif

INLINE vec v_clamp(vec x, real low, real high) { return v_min(v_max(x, v_set(low)), v_set(high)); }

/* exp(x) = 2^n exp(r) with |r| <= log(2) / 2. Saturates beyond |x| = EXP_LIMIT. */
INLINE vec v_exp(vec x)
{
    static const double inverse_factorial[] = {
        1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
        1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800.0};
    x = v_clamp(x, -EXP_LIMIT, EXP_LIMIT);
    vec biased = v_fma(x, v_set(1.4426950408889634), v_set(ROUNDER));
    vec n = v_sub(biased, v_set(ROUNDER));
    /* log(2) in two parts, the first short enough for its product with n to be exact */
    vec r = v_fnma(n, v_set(0.693359375), x);
    r = v_fnma(n, v_set(-2.1219444005469058e-4), r);
    vec series = v_set(inverse_factorial[EXP_DEGREE]);
    UNROLL
    for (int k = EXP_DEGREE - 1; k >= 0; k--)
        series = v_fma(series, r, v_set(inverse_factorial[k]));
    return v_mul(series, v_low_bits_to_exponent(biased));
}

/* log(1 + y) = 2 atanh(s) with s = y / (2 + y), for 0 <= y <= 1. */
INLINE vec v_log1p(vec y)
{
    vec s = v_div(y, v_add(y, v_set(2)));
    vec square = v_mul(s, s);
    vec series = v_set(2.0 / (2 * LOG_TERMS - 1));
    UNROLL
    for (int k = LOG_TERMS - 2; k >= 0; k--)
        series = v_fma(series, square, v_set(2.0 / (2 * k + 1)));
    return v_mul(series, s);
}

/* sigmoid(a), given exp(-a) */
INLINE vec v_sigmoid_of_odds(vec odds) { return v_reciprocal(v_add(odds, v_set(1))); }

INLINE vec v_negate(vec x) { return v_sub(v_set(0), x); }

INLINE vec v_sigmoid(vec a) { return v_sigmoid_of_odds(v_exp(v_negate(a))); }
