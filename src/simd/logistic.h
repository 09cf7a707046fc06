/* The mass of a truncated logistic on an interval, and its derivatives, for a whole block.
 *
 * In units of its scale, from its mean, the mass between a and b is
 *     sigmoid(b) - sigmoid(a) = exp(-max(a, 0) - max(-b, 0)) (1 - exp(a - b)) / (1 + e_a)(1 + e_b)
 * with e_x = exp(-|x|). That is divided by the same for the window. The exponents are kept apart
 * from the factors, and their difference is taken by hand, so nothing underflows or cancels.
 */

/* In training, a value further out than this many scales pulls no harder. */
#define FURTHEST_PULL 20

/* 1 where x > 0, and 0 elsewhere */
INLINE vec v_positive(vec x) { return v_clamp(v_mul(x, v_set(1e30)), 0, 1); }

INLINE vec v_select(vec which, vec one, vec other)
{
    return v_fma(which, one, v_fnma(which, other, other));
}

/* 1 - exp(-w) for w >= 0, by its series where that would cancel */
INLINE vec v_one_less_exp(vec w)
{
    static const double series[] = {
        1.0, -1.0 / 2, 1.0 / 6, -1.0 / 24, 1.0 / 120, -1.0 / 720, 1.0 / 5040, -1.0 / 40320,
        1.0 / 362880, -1.0 / 3628800, 1.0 / 39916800, -1.0 / 479001600};
    vec small = v_min(w, v_set(0.25));
    return v_select(v_positive(v_sub(w, small)), v_sub(v_set(1), v_exp(v_negate(w))),
                    v_mul(small, v_polynomial(small, series, BITS == 32 ? 6 : 12)));
}

typedef struct {
    vec inside, spread;        /* the factor is their ratio */
    vec by_mean, by_log_scale; /* of the log mass; the second lacks the exponent's part */
} Mass;

/* With `point`, the density at a = b, times the scale */
INLINE Mass mass_between(vec a, vec b, vec width, int point, int derivatives)
{
    const vec one = v_set(1), minus_a = v_min(a, v_negate(a)), minus_b = v_min(b, v_negate(b));
    const vec e_a = v_exp(minus_a), e_b = point ? e_a : v_exp(minus_b);
    const vec inside = point ? one : v_one_less_exp(width);
    Mass mass = {inside, v_mul(v_add(e_a, one), v_add(e_b, one)), one, one};
    if (derivatives) {
        const vec both = v_div(one, mass.spread);
        vec tail_a = v_mul(v_mul(e_a, both), v_add(e_b, one)); /* sigmoid(-|a|) */
        vec tail_b = v_mul(v_mul(e_b, both), v_add(e_a, one));
        mass.by_mean = v_sub(v_select(v_positive(a), v_sub(one, tail_a), tail_a),
                             v_select(v_positive(b), tail_b, v_sub(one, tail_b)));
        mass.by_log_scale = v_sub(v_fma(minus_a, tail_a, v_mul(minus_b, tail_b)),
                                  point ? one : v_div(v_fnma(width, inside, width), inside));
    }
    return mass;
}

/* The derivative through a clamp. In training it passes where it leads back into the range. */
INLINE vec through_clamp(vec derivative, vec raw, vec clamped, int training)
{
    vec above = v_positive(v_sub(raw, clamped)), below = v_positive(v_sub(clamped, raw));
    vec blocked = training ? v_select(v_positive(derivative), above, below) : v_add(above, below);
    return v_fnma(blocked, derivative, derivative);
}

/* Rows of bins. Distances from a component's centre are taken in double, so that a narrow one keeps
 * its digits. The others are the same for all components. */
enum { LOW, HIGH, FLOOR, CEILING, WIDTH, UNDER, OVER, SPAN, N_DISTANCES };

INLINE void weigh_component(const nade_component *c, const nade_bins *bins,
                            real (*at)[NADE_BLOCK], const real *mean, const real *log_scale,
                            int training, real *exponent, real *factor, real *by_mean,
                            real *by_log_scale, int point, int derivatives)
{
    for (int r = 0; r < NADE_BLOCK; r++) {
        at[LOW][r] = bins->low[r] - c->centre;
        at[HIGH][r] = point ? 0 : bins->high[r] - c->centre;
        at[FLOOR][r] = bins->floor[r] - c->centre, at[CEILING][r] = bins->ceiling[r] - c->centre;
    }
    for (int r = 0; r < bins->n_rows; r += LANES) {
        const vec zero = v_set(0), raw_mean = v_mul(v_set(c->unit), v_load(mean + r));
        const vec raw_log = v_add(v_set(c->log_scale), v_load(log_scale + r));
        const vec m = v_clamp(raw_mean, c->least_mean - c->centre, c->most_mean - c->centre);
        const vec log_s = v_clamp(raw_log, c->least_log_scale, c->most_log_scale);
        const vec precision = v_exp(v_negate(log_s));
#define SCALED(row) v_mul(v_load(at[row] + r), precision)
#define STANDARD(row) v_mul(v_sub(v_load(at[row] + r), m), precision)
        const vec a = STANDARD(LOW), b = point ? a : STANDARD(HIGH), least = v_set(1e-18);
        const Mass bin = mass_between(a, b, v_max(SCALED(WIDTH), least), point, derivatives);
        const Mass window = mass_between(STANDARD(FLOOR), STANDARD(CEILING),
                                         v_max(SCALED(SPAN), least), 0, derivatives);
        vec distance = v_add(v_min(v_max(a, zero), SCALED(UNDER)),
                             v_min(v_max(v_negate(b), zero), SCALED(OVER)));
#undef SCALED
#undef STANDARD
        vec own = point ? v_sub(v_sub(v_load(at[WIDTH] + r), log_s), distance) : v_negate(distance);
        v_store(exponent + r, v_add(v_load(exponent + r), own));
        v_store(factor + r,
                v_div(v_mul(bin.inside, window.spread), v_mul(bin.spread, window.inside)));
        if (derivatives) {
            vec pull = training ? v_min(distance, v_set(FURTHEST_PULL)) : distance;
            vec d_mean = v_mul(v_sub(bin.by_mean, window.by_mean), v_mul(precision, v_set(c->unit)));
            vec d_log = v_add(pull, v_sub(bin.by_log_scale, window.by_log_scale));
            v_store(by_mean + r, through_clamp(d_mean, raw_mean, m, training));
            v_store(by_log_scale + r, through_clamp(d_log, raw_log, log_s, training));
        }
    }
}

/* exponent += and factor =, for n components. Unless `by_mean` is NULL, also the derivatives of
 * the log mass by the outputs `mean` and `log_scale`. */
static void logistic(const nade_component *c, int n, const nade_bins *bins, const void *mean,
                     const void *log_scale, int training, void *exponent, void *factor,
                     void *by_mean, void *by_log_scale)
{
    real at[N_DISTANCES][NADE_BLOCK];
    for (int r = 0; r < NADE_BLOCK; r++) {
        at[UNDER][r] = bins->low[r] - bins->floor[r], at[OVER][r] = bins->ceiling[r] - bins->high[r];
        at[WIDTH][r] = bins->width[r], at[SPAN][r] = bins->ceiling[r] - bins->floor[r];
    }
#define OWN(array) row_of(array, k, NADE_BLOCK)
#define KNOWN(point, derivatives)                                                       \
    weigh_component(c + k, bins, at, OWN(mean), OWN(log_scale), training, OWN(exponent), \
                    OWN(factor), derivatives ? OWN(by_mean) : NULL,                     \
                    derivatives ? OWN(by_log_scale) : NULL, point, derivatives)
    for (int k = 0; k < n; k++)
        if (bins->point)
            by_mean ? KNOWN(1, 1) : KNOWN(1, 0);
        else
            by_mean ? KNOWN(0, 1) : KNOWN(0, 0);
#undef KNOWN
#undef OWN
}
