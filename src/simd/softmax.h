/* p[k] = factors[k] exp(z[k] - top) / total, over n outputs and for a whole block. `factors` may be
 * NULL for all 1s, and p may be z. */
static void softmax(const void *z, const void *factors, ptrdiff_t n, void *p, double *top,
                    double *total)
{
    real tops[NADE_BLOCK], totals[NADE_BLOCK];
    for (int r = 0; r < NADE_BLOCK; r += LANES) {
        const real *logits = (const real *)z + r;
        real *shares = (real *)p + r;
        vec most = v_load(logits), sum = v_set(0), dropped = v_set(0);
        for (ptrdiff_t k = NADE_BLOCK; k < n * NADE_BLOCK; k += NADE_BLOCK)
            most = v_max(most, v_load(logits + k));
        for (ptrdiff_t k = 0; k < n * NADE_BLOCK; k += NADE_BLOCK) {
            vec share = v_exp(v_sub(v_load(logits + k), most));
            if (factors)
                share = v_mul(share, v_load((const real *)factors + r + k));
            v_store(shares + k, share);
            /* Kahan's sum: thousands of rare labels would each be rounded away. */
            vec term = v_sub(share, dropped), next = v_add(sum, term);
            dropped = v_sub(v_sub(next, sum), term), sum = next;
        }
        vec scale = v_div(v_set(1), sum);
        for (ptrdiff_t k = 0; k < n * NADE_BLOCK; k += NADE_BLOCK)
            v_store(shares + k, v_mul(scale, v_load(shares + k)));
        v_store(tops + r, most), v_store(totals + r, sum);
    }
    for (int r = 0; r < NADE_BLOCK; r++)
        top[r] = tops[r], total[r] = totals[r];
}
