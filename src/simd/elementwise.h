/* Microkernels that treat each element of an array alike. */

/* factor = exp(scale w). Returns whether every element was within the range of v_exp. */
static int exponentiate(const void *w, int width, double scale, void *factor)
{
    vec reach = v_set(0);
    for (ptrdiff_t k = 0; k < width; k += LANES) {
        vec x = v_mul(v_set(scale), v_load((const real *)w + k));
        reach = v_max(reach, v_max(x, v_negate(x)));
        v_store((real *)factor + k, v_exp(x));
    }
    real reaches[LANES];
    int in_range = 1;
    v_store(reaches, reach);
    for (int k = 0; k < LANES; k++)
        in_range &= reaches[k] < EXP_LIMIT;
    return in_range;
}

/* 2 v - 1 for the rows from `first` on */
INLINE vec signs(uint32_t ones, int first)
{
    return v_fma(v_from_bits(ones >> first), v_set(2), v_set(-1));
}

/* t = min(t, 0) - log(1 + exp(-|t|)), which is log sigmoid(t). The two halves of that long chain
 * are separate loops, each short enough for the processor to overlap several vectors. */
enum { SIGMOIDS = 16 * NADE_BLOCK };

INLINE void log_sigmoids(real *t, ptrdiff_t n)
{
    real odds[SIGMOIDS];
    for (ptrdiff_t i = 0; i < n; i += LANES)
        v_store(odds + i, v_exp_of_negative(v_min(v_load(t + i), v_negate(v_load(t + i)))));
    for (ptrdiff_t i = 0; i < n; i += LANES)
        v_store(t + i, v_sub(v_min(v_set(0), v_load(t + i)), v_log1p(v_load(odds + i))));
}

/* total[r] += log sigmoid((2 v - 1) z) over a run of sites, for one row or else a whole block */
static void bernoulli_log(const void *z, const uint16_t *ones, const int *columns, int n_sites,
                          int n_rows, double *total)
{
    const ptrdiff_t run = n_rows == 1 ? SIGMOIDS - LANES : SIGMOIDS / NADE_BLOCK;
    real t[SIGMOIDS];
    for (ptrdiff_t first = 0; first < n_sites; first += run) {
        const ptrdiff_t n = n_sites - first < run ? n_sites - first : run;
        const real *logits = (const real *)z + first * NADE_BLOCK;
        double sum[NADE_BLOCK];
        if (n_rows == 1) {
            static const real sign[] = {-1, 1};
            v_store(t + (n & -LANES), v_set(0));
            for (ptrdiff_t s = 0; s < n; s++)
                t[s] = sign[ones[columns[first + s]] & 1] * logits[s * NADE_BLOCK];
            log_sigmoids(t, n);
            double own = *total;
            for (ptrdiff_t s = 0; s < n; s++)
                own += t[s];
            *total = own;
            continue;
        }
        for (ptrdiff_t s = 0; s < n; s++) {
            UNROLLED(i, NADE_BLOCK / LANES, {
                const int r = (int)i * LANES;
                const vec logit = v_load(logits + s * NADE_BLOCK + r);
                v_store(t + s * NADE_BLOCK + r, v_mul(signs(ones[columns[first + s]], r), logit));
            });
        }
        log_sigmoids(t, n * NADE_BLOCK);
        memcpy(sum, total, sizeof sum);
        for (ptrdiff_t s = 0; s < n; s++)
            for (int r = 0; r < NADE_BLOCK; r++)
                sum[r] += t[s * NADE_BLOCK + r];
        memcpy(total, sum, sizeof sum);
    }
}

/* v - sigmoid(z) = (2 v - 1) sigmoid(-t), which does not cancel, for a whole block */
static void bernoulli_residual(const void *z, uint32_t ones, double *residual)
{
    real result[NADE_BLOCK];
    UNROLLED(i, NADE_BLOCK / LANES, {
        const int r = (int)i * LANES;
        vec sign = signs(ones, r);
        vec t = v_mul(sign, v_load((const real *)z + r));
        v_store(result + r, v_div(sign, v_add(v_exp(t), v_set(1))));
    });
    for (int r = 0; r < NADE_BLOCK; r++)
        residual[r] = result[r];
}
