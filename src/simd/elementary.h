/* exp, log1p and the sigmoid over the vector vocabulary. Each is within 3 ulp. */

#if BITS == 32
#define EXP_LIMIT 87.0
#define EXP_DEGREE 7 /* 0.347^8 / 8! = 5e-9 */
#define LOG_TERMS 8  /* 9^-8 / 17 = 1e-9 */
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

/* sum c[k] x^k over an even number of terms, by Horner's rule in x^2: half the latency */
INLINE vec v_polynomial(vec x, const double *c, int n_terms)
{
    vec square = v_mul(x, x), sum = v_fma(v_set(c[n_terms - 1]), x, v_set(c[n_terms - 2]));
    UNROLL
    for (int k = n_terms - 4; k >= 0; k -= 2)
        sum = v_fma(sum, square, v_fma(v_set(c[k + 1]), x, v_set(c[k])));
    return sum;
}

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
    vec series = v_polynomial(r, inverse_factorial, EXP_DEGREE + 1);
    return v_mul(series, v_low_bits_to_exponent(biased));
}

/* log(1 + y) = 2 atanh(s) with s = y / (2 + y), for 0 <= y <= 1. */
INLINE vec v_log1p(vec y)
{
    static const double two_over_odd[] = {
        2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
        2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25, 2.0 / 27, 2.0 / 29, 2.0 / 31};
    vec s = v_div(y, v_add(y, v_set(2)));
    return v_mul(s, v_polynomial(v_mul(s, s), two_over_odd, LOG_TERMS));
}

/* sigmoid(a), given exp(-a) */
INLINE vec v_sigmoid_of_odds(vec odds) { return v_reciprocal(v_add(odds, v_set(1))); }

INLINE vec v_negate(vec x) { return v_sub(v_set(0), x); }

INLINE vec v_sigmoid(vec a) { return v_sigmoid_of_odds(v_exp(v_negate(a))); }
