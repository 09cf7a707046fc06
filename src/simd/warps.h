/* The warp of nade._networks.warp, and logarithms, on arrays of any length. */

/* With x's sign */
INLINE vec v_signed(vec size, vec x)
{
    return v_mul(size, v_clamp(v_mul(x, v_set(1 / SMALLEST)), -1, 1));
}

/* t = the warp of y. Unless NULL, log_stretch = log sqrt(1 + x^2), where x is the argument of
 * asinh. Either may be y. */
static void warp(const nade_warp *w, const void *y, ptrdiff_t n, void *t, void *log_stretch)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec centred = v_sub(collect((const real *)y + i, 1, n - i), v_set(w->origin));
        vec bent = v_div(centred, v_set(w->spread)), stretch = v_set(0);
        if (w->low || w->high) {
            const vec one = v_set(1), x = v_clamp(bent, w->low, w->high), square = v_mul(x, x);
            const vec root = v_sqrt(v_add(square, one));
            /* asinh |x| = log1p(|x| + x^2 / (1 + root)), which keeps its digits near 0 */
            const vec rise = v_add(v_max(x, v_negate(x)), v_div(square, v_add(root, one)));
            bent = v_add(v_signed(v_log_of_sum(1, rise), x), v_div(v_sub(bent, x), root));
            if (log_stretch)
                stretch = v_mul(v_log_of_sum(1, square), v_set(0.5));
        }
        distribute((real *)t + i, 1, n - i, v_div(v_sub(bent, v_set(w->mean)), v_set(w->deviation)));
        if (log_stretch)
            distribute((real *)log_stretch + i, 1, n - i, stretch);
    }
}

/* The inverse. y may be t. */
static void unwarp(const nade_warp *w, const void *t, ptrdiff_t n, void *y)
{
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec x = v_fma(collect((const real *)t + i, 1, n - i), v_set(w->deviation), v_set(w->mean));
        if (w->low || w->high) {
            const vec inside = v_clamp(x, w->asinh_low, w->asinh_high);
            const vec size = v_max(inside, v_negate(inside)), e = v_exp_of_negative(v_negate(size));
            const vec sinh = v_div(v_mul(v_one_less_exp(size), v_add(e, v_set(1))), v_add(e, e));
            x = v_fma(v_sub(x, inside), v_add(sinh, e), v_signed(sinh, inside));
        }
        distribute((real *)y + i, 1, n - i, v_fma(x, v_set(w->spread), v_set(w->origin)));
    }
}

/* x = log x */
static void logarithms(void *x, ptrdiff_t n)
{
    for (real *at = x; n > 0; n -= LANES, at += LANES)
        distribute(at, 1, n, v_log_of_sum(0, collect(at, 1, n)));
}
