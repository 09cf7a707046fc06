/* p[k] = factors[k] exp(z[k] - top) / total, over n outputs. */

/* So many terms are summed before they join a total in double. In one sum of floats, thousands of
 * rare labels would each be rounded away. */
#define TERMS 8

/* For the rows of one vector */
INLINE void softmax_of_rows(const real *z, const real *factors, ptrdiff_t n, real *p, double *top,
                            double *total)
{
    real lanes[LANES];
    double sums[LANES] = {0};
    vec most = v_load(z);
    for (ptrdiff_t k = 1; k < n; k++)
        most = v_max(most, v_load(z + k * NADE_BLOCK));
    for (ptrdiff_t first = 0; first < n; first += TERMS) {
        vec sum = v_set(0);
        for (ptrdiff_t k = first; k < n && k < first + TERMS; k++) {
            vec share = v_exp_of_negative(v_sub(v_load(z + k * NADE_BLOCK), most));
            if (factors)
                share = v_mul(share, v_load(factors + k * NADE_BLOCK));
            if (p)
                v_store(p + k * NADE_BLOCK, share);
            sum = v_add(sum, share);
        }
        v_store(lanes, sum);
        for (int r = 0; r < LANES; r++)
            sums[r] += lanes[r];
    }
    v_store(lanes, most);
    for (int r = 0; r < LANES; r++)
        top[r] = lanes[r], total[r] = sums[r], lanes[r] = (real)(1 / sums[r]);
    for (ptrdiff_t k = 0; p && k < n; k++)
        v_store(p + k * NADE_BLOCK, v_mul(v_load(lanes), v_load(p + k * NADE_BLOCK)));
}

INLINE void softmax_lone(const real *z, const real *factors, ptrdiff_t n, real *p, double *top,
                         double *total)
{
    enum { RUN = 8 * TERMS };
    real most = *z, shares[RUN] = {0};
    double sums = 0;
    for (ptrdiff_t k = 1; k < n; k++)
        most = most > z[k * NADE_BLOCK] ? most : z[k * NADE_BLOCK];
    for (ptrdiff_t first = 0; first < n; first += RUN) {
        const ptrdiff_t count = n - first < RUN ? n - first : RUN;
        for (ptrdiff_t k = 0; k < count; k++)
            shares[k] = z[(first + k) * NADE_BLOCK] - most;
        for (ptrdiff_t k = 0; k < count; k += LANES)
            v_store(shares + k, v_exp_of_negative(v_load(shares + k)));
        for (ptrdiff_t start = 0; start < count; start += TERMS) {
            real sum = 0;
            for (ptrdiff_t k = start; k < count && k < start + TERMS; k++) {
                const ptrdiff_t at = (first + k) * NADE_BLOCK;
                const real share = factors ? shares[k] * factors[at] : shares[k];
                if (p)
                    p[at] = share;
                sum += share;
            }
            sums += sum;
        }
    }
    *top = most, *total = sums;
    for (ptrdiff_t k = 0; p && k < n; k++)
        p[k * NADE_BLOCK] *= (real)(1 / sums);
}

/* For the first n_rows of a block, at least. `factors` may be NULL for all 1s, and p may be z, or
 * NULL if only the totals are wanted. */
static void softmax(const void *z, const void *factors, ptrdiff_t n, int n_rows, void *p,
                    double *top, double *total)
{
    if (n_rows == 1)
        softmax_lone(z, factors, n, p, top, total);
    for (int r = 0; n_rows > 1 && r < n_rows; r += LANES)
        softmax_of_rows((const real *)z + r, factors ? (const real *)factors + r : NULL, n,
                        p ? (real *)p + r : NULL, top + r, total + r);
}
