/* What a deep network does between its matrix products. n is a multiple of NADE_BLOCK. */

/* h = z sigmoid(z), plus `skip` unless that is NULL. z becomes the slope. */
static void activate(void *z, const void *skip, ptrdiff_t n, void *h)
{
    for (ptrdiff_t i = 0; i < n / LANES; i++) {
        vec a = get(z, i), gate = v_sigmoid(a), unit = v_mul(a, gate);
        put(h, i, skip ? v_add(unit, get(skip, i)) : unit);
        put(z, i, v_fnma(unit, gate, v_add(gate, unit)));
    }
}

/* y *= x */
static void modulate(const void *x, ptrdiff_t n, void *y)
{
    for (ptrdiff_t i = 0; i < n / LANES; i++)
        put(y, i, v_mul(get(x, i), get(y, i)));
}

/* y[r] += scale x[r], for so many rows of any width. A step of 0 repeats one row. */
static void add_rows(double scale, const void *x, ptrdiff_t x_step, void *y, ptrdiff_t y_step,
                     ptrdiff_t n_rows, ptrdiff_t width)
{
    vec factor = v_set(scale);
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const real *from = (const real *)x + r * x_step;
        real *to = (real *)y + r * y_step;
        for (ptrdiff_t i = 0; i < width / LANES; i++)
            put(to, i, v_fma(factor, get(from, i), get(to, i)));
        for (ptrdiff_t i = width / LANES * LANES; i < width; i++)
            to[i] += (real)scale * from[i];
    }
}
