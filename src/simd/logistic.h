/* The mass of a truncated logistic on an interval, and its derivatives, for a whole block.
 *
 * In units of its scale, from its mean, the mass between a and b is
 *     sigmoid(b) - sigmoid(a) = exp(-max(a, 0) - max(-b, 0)) (1 - exp(a - b)) / (1 + e_a)(1 + e_b)
 * with e_x = exp(-|x|). That is divided by the same for the window. The exponents are kept apart
 * from the factors, and their difference is taken by hand, so nothing underflows or cancels.
 */

/* In training, a value further out than this many scales pulls no harder. */
#define FURTHEST_PULL 20

typedef struct {
    vec inside, spread;        /* the factor is their ratio */
    vec by_mean, by_log_scale; /* of the log mass; the second lacks the exponent's part */
} Mass;

/* With `point`, the density at a = b, times the scale */
INLINE Mass mass_between(vec a, vec b, vec width, int point, int derivatives)
{
    const vec one = v_set(1), minus_a = v_min(a, v_negate(a)), minus_b = v_min(b, v_negate(b));
    const vec e_a = v_exp_of_negative(minus_a), e_b = point ? e_a : v_exp_of_negative(minus_b);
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

/* What a lane needs of its bin and its component. Distances from the component's centre are taken in
 * double, so that a narrow one keeps its digits. */
enum {
    LOW, HIGH, FLOOR, CEILING, /* of both */
    WIDTH, UNDER, OVER, SPAN,  /* of the bin */
    UNIT, LEAST_MEAN, MOST_MEAN, LOG_SCALE, LEAST_LOG, MOST_LOG, N_OPERANDS
};

#define OF_BOTH(set, c, r)                                                                     \
    set(LOW, bins->low[r] - (c).centre), set(HIGH, point ? 0 : bins->high[r] - (c).centre),    \
    set(FLOOR, bins->floor[r] - (c).centre), set(CEILING, bins->ceiling[r] - (c).centre)
#define OF_BIN(set, r)                                                                         \
    set(WIDTH, bins->width[r]), set(SPAN, bins->ceiling[r] - bins->floor[r]),                  \
    set(UNDER, bins->low[r] - bins->floor[r]), set(OVER, bins->ceiling[r] - bins->high[r])
#define OF_COMPONENT(set, c)                                                                   \
    set(UNIT, (c).unit), set(LOG_SCALE, (c).log_scale),                                        \
    set(LEAST_MEAN, (c).least_mean - (c).centre), set(MOST_MEAN, (c).most_mean - (c).centre),  \
    set(LEAST_LOG, (c).least_log_scale), set(MOST_LOG, (c).most_log_scale)
#define IN_LANE(name, value) (at[name][lane] = (real)(value))
#define IN_ALL_LANES(name, value) (x[name] = v_set(value))

typedef struct {
    vec exponent, factor, by_mean, by_log_scale;
} Weight;

INLINE Weight weight_of(const vec *x, vec mean, vec log_scale, int training, int point,
                        int derivatives)
{
    const vec zero = v_set(0), least = v_set(1e-18);
    const vec raw_mean = v_mul(x[UNIT], mean), raw_log = v_add(x[LOG_SCALE], log_scale);
    const vec m = v_min(v_max(raw_mean, x[LEAST_MEAN]), x[MOST_MEAN]);
    const vec log_s = v_min(v_max(raw_log, x[LEAST_LOG]), x[MOST_LOG]);
    const vec precision = v_exp(v_negate(log_s));
#define SCALED(name) v_mul(x[name], precision)
#define STANDARD(name) v_mul(v_sub(x[name], m), precision)
    const vec a = STANDARD(LOW), b = point ? a : STANDARD(HIGH);
    const Mass bin = mass_between(a, b, v_max(SCALED(WIDTH), least), point, derivatives);
    const Mass window =
        mass_between(STANDARD(FLOOR), STANDARD(CEILING), v_max(SCALED(SPAN), least), 0, derivatives);
    const vec distance = v_add(v_min(v_max(a, zero), SCALED(UNDER)),
                               v_min(v_max(v_negate(b), zero), SCALED(OVER)));
#undef SCALED
#undef STANDARD
    Weight own = {point ? v_sub(v_sub(x[WIDTH], log_s), distance) : v_negate(distance),
                  v_div(v_mul(bin.inside, window.spread), v_mul(bin.spread, window.inside)), zero,
                  zero};
    if (derivatives) {
        vec pull = training ? v_min(distance, v_set(FURTHEST_PULL)) : distance;
        vec d_mean = v_mul(v_sub(bin.by_mean, window.by_mean), v_mul(precision, x[UNIT]));
        vec d_log = v_add(pull, v_sub(bin.by_log_scale, window.by_log_scale));
        own.by_mean = through_clamp(d_mean, raw_mean, m, training);
        own.by_log_scale = through_clamp(d_log, raw_log, log_s, training);
    }
    return own;
}

INLINE void weigh_rows(const nade_component *c, int n, const nade_bins *bins, const real *mean,
                       const real *log_scale, int training, real *exponent, real *factor,
                       real *by_mean, real *by_log_scale, int point, int derivatives)
{
    real at[UNIT][NADE_BLOCK];
    vec x[N_OPERANDS];
    for (int lane = 0; lane < NADE_BLOCK; lane++)
        OF_BIN(IN_LANE, lane);
    for (int k = 0; k < n; k++) {
        for (int lane = 0; lane < NADE_BLOCK; lane++)
            OF_BOTH(IN_LANE, c[k], lane);
        OF_COMPONENT(IN_ALL_LANES, c[k]);
        for (ptrdiff_t r = 0, i = k * NADE_BLOCK; r < bins->n_rows; r += LANES, i += LANES) {
            UNROLLED(name, UNIT, x[name] = v_load(at[name] + r));
            const Weight own =
                weight_of(x, v_load(mean + i), v_load(log_scale + i), training, point, derivatives);
            v_store(exponent + i, v_add(v_load(exponent + i), own.exponent));
            v_store(factor + i, own.factor);
            if (derivatives)
                v_store(by_mean + i, own.by_mean), v_store(by_log_scale + i, own.by_log_scale);
        }
    }
}

INLINE void weigh_lone(const nade_component *c, int n, const nade_bins *bins, const real *mean,
                       const real *log_scale, real *exponent, real *factor, int point)
{
    real at[N_OPERANDS][LANES];
    vec x[N_OPERANDS];
    for (ptrdiff_t k = 0, i = 0; k < n; k += LANES, i += LANES * NADE_BLOCK) {
        /* A second vector's spare lanes keep the first's operands. */
        if (k == 0 && n < LANES)
            memset(at, 0, sizeof at);
        for (int lane = 0; lane < LANES && k + lane < n; lane++)
            OF_BOTH(IN_LANE, c[k + lane], 0), OF_COMPONENT(IN_LANE, c[k + lane]);
        UNROLLED(name, N_OPERANDS,
            if (name < WIDTH || name >= UNIT)
                x[name] = v_load(at[name]));
        OF_BIN(IN_ALL_LANES, 0);
#define OWN(array) collect(array + i, NADE_BLOCK, n - k)
        const Weight own = weight_of(x, OWN(mean), OWN(log_scale), 0, point, 0);
        distribute(exponent + i, NADE_BLOCK, n - k, v_add(OWN(exponent), own.exponent));
        distribute(factor + i, NADE_BLOCK, n - k, own.factor);
#undef OWN
    }
}

/* exponent += and factor =, for n components. Unless `by_mean` is NULL, also the derivatives of
 * the log mass by the outputs `mean` and `log_scale`. */
static void logistic(const nade_component *c, int n, const nade_bins *bins, const void *mean,
                     const void *log_scale, int training, void *exponent, void *factor,
                     void *by_mean, void *by_log_scale)
{
#define ROWS(point, derivatives)                                                              \
    weigh_rows(c, n, bins, mean, log_scale, training, exponent, factor, by_mean, by_log_scale, \
               point, derivatives)
#define LONE(point) weigh_lone(c, n, bins, mean, log_scale, exponent, factor, point)
    if (by_mean)
        bins->point ? ROWS(1, 1) : ROWS(0, 1);
    else if (bins->n_rows > 1)
        bins->point ? ROWS(1, 0) : ROWS(0, 0);
    else
        bins->point ? LONE(1) : LONE(0);
#undef ROWS
#undef LONE
}
