/* The hidden state of one block of rows in one panel.
 *
 * The pre-activation a of a hidden unit is carried in one of two forms:
 *   multiplicative  exp(-a). An input multiplies it by a stored exp(-x w), so the loop has no
 *                   exponential. Past |a| = EXP_LIMIT it sticks at 0 or infinity: see `escaped`.
 *   additive        a itself, for any input. Under a sigmoid it is a sum and its rounding error.
 */

/* A whole number of L1's ways, which it fills evenly. The padding keeps a store to one plane from
 * being mistaken for one to the next, whose address would end in the same 12 bits. */
typedef struct {
    real row[NADE_BLOCK][UNITS];
    char padding[5 * 64];
} Plane;

typedef struct {
    Plane a;     /* a, or exp(-a) */
    Plane h;     /* sigmoid(a), or SiLU's a sigmoid(a) */
    Plane error; /* what rounding has dropped from an additive a */
    Plane slope; /* dh / da, of an additive a */
    Plane da;    /* backward: the gradient at a from all later outputs. Tangent: its change */
    Plane dh;    /* tangent: the change of h */
} State;

INLINE vec slope(const State *state, ptrdiff_t r, ptrdiff_t i, int additive)
{
    const vec h = get(state->h.row[r], i);
    return additive ? get(state->slope.row[r], i) : v_fnma(h, h, h);
}

/* a += sign W x over some of row r's inputs. That is by Knuth's two-sum, so that an a that goes far
 * and comes back keeps its digits. SiLU's inputs are bounded, and need none. `activate_rows` must
 * follow. */
INLINE void add_exactly(int width, const nade_block *block, const void *w, State *state, ptrdiff_t r,
                        ptrdiff_t first, ptrdiff_t end, int sign)
{
    vec steps[VECTORS];
    EACH_VECTOR(i, steps[i] = v_set(0));
    gather(width, block, r, first, end, w, steps);
    if (block->silu) {
        EACH_VECTOR(i, {
            const vec a = get(state->a.row[r], i);
            put(state->a.row[r], i, sign > 0 ? v_add(a, steps[i]) : v_sub(a, steps[i]));
        });
        return;
    }
    EACH_VECTOR(i, {
        vec a = get(state->a.row[r], i), step = sign > 0 ? steps[i] : v_negate(steps[i]);
        vec sum = v_add(a, step);
        vec taken = v_sub(sum, a);
        vec dropped = v_add(v_sub(a, v_sub(sum, taken)), v_sub(step, taken));
        put(state->a.row[r], i, sum);
        put(state->error.row[r], i, v_add(get(state->error.row[r], i), dropped));
    });
}

/* h and its slope, in stages that are each short enough for the processor to overlap several
 * vectors */
INLINE void activate_known(int width, State *state, uint32_t rows, int silu)
{
    EACH_SELECTED(r, rows)
        EACH_VECTOR(i, {
            vec power, a = get(state->a.row[r], i);
            a = silu ? a : v_add(a, get(state->error.row[r], i));
            put(state->h.row[r], i, v_reduce_logit(a, &power));
            put(state->slope.row[r], i, power);
        });
    EACH_SELECTED(r, rows)
        EACH_VECTOR(i, {
            const vec series = v_exp_near_zero(get(state->h.row[r], i));
            put(state->h.row[r], i, v_fma(series, get(state->slope.row[r], i), v_set(1)));
        });
    EACH_SELECTED(r, rows)
        EACH_VECTOR(i, {
            const vec gate = v_div(v_set(1), get(state->h.row[r], i));
            const vec h = silu ? v_mul(gate, get(state->a.row[r], i)) : gate;
            put(state->h.row[r], i, h);
            put(state->slope.row[r], i, v_fnma(h, gate, silu ? v_add(gate, h) : gate));
        });
}

OUTLINE void activate_rows(int width, State *state, uint32_t rows, int silu)
{
    silu ? activate_known(width, state, rows, 1) : activate_known(width, state, rows, 0);
}

/* exp(-a) *= factor, in vector i. Returns its new h. */
INLINE vec multiply(State *state, ptrdiff_t r, ptrdiff_t i, const real *factor)
{
    const vec odds = v_mul(get(state->a.row[r], i), get(factor, i));
    put(state->a.row[r], i, odds);
#ifdef FAST_DIVIDER /* it works beside the multipliers, so it takes half of the reciprocals */
    if (i % 2)
        return v_div(v_set(1), v_add(odds, v_set(1)));
#endif
    return v_sigmoid_of_odds(odds);
}

/* The reverse of `multiply`. The clamp keeps rounding from pushing a value that only just
 * stayed in range on the way out over the edge on the way back. */
INLINE void divide(int width, State *state, ptrdiff_t r, const real *factor)
{
    vec odds[VECTORS];
    EACH_VECTOR(i, odds[i] = v_clamp(v_div(get(state->a.row[r], i), get(factor, i)), SMALLEST, LARGEST));
    EACH_VECTOR(i, put(state->a.row[r], i, odds[i]));
    EACH_VECTOR(i, put(state->h.row[r], i, v_sigmoid_of_odds(odds[i])));
}

/* a = c in whole groups of rows, so that the spare ones hold numbers too */
OUTLINE void start(const nade_block *block, const nade_panel *panel, State *state)
{
    const int n_rows = (block->n_rows + NADE_GROUP - 1) & -NADE_GROUP;
    const real *c = (const real *)(block->additive ? panel->w : panel->factors);
    for (ptrdiff_t i = 0; i < panel->width / LANES; i++) {
        vec a = get(c, i), gate = block->additive ? v_sigmoid(a) : v_sigmoid_of_odds(a);
        vec h = block->silu ? v_mul(gate, a) : gate, rise = block->silu ? v_add(gate, h) : gate;
        for (int r = 0; r < n_rows; r++) {
            put(state->a.row[r], i, a);
            put(state->h.row[r], i, h);
        }
        for (int r = 0; block->additive && r < n_rows; r++) {
            put(state->error.row[r], i, v_set(0));
            put(state->slope.row[r], i, v_fnma(h, gate, rise));
        }
    }
}

/* The rows whose exp(-a) has at some point left the range of `real`. With subnormals flushed,
 * 0 and infinity both survive every later product, and 0 * (most + 1 / least) is NaN for both. */
static uint32_t escaped(const void *state, int width, int n_rows)
{
    const Plane *odds = &((const State *)state)->a;
    uint32_t rows = 0;
    for (int first = 0; first < n_rows; first += NADE_GROUP) {
        vec probe[NADE_GROUP];
        real total[NADE_GROUP] = {0};
        EACH_IN_GROUP(r, {
            vec least = get(odds->row[first + r], 0), most = least;
            for (ptrdiff_t i = 1; i < width / LANES; i++) {
                least = v_min(least, get(odds->row[first + r], i));
                most = v_max(most, get(odds->row[first + r], i));
            }
            probe[r] = v_mul(v_add(most, v_reciprocal(least)), v_set(0));
        });
        v_add_totals(probe, total);
        EACH_IN_GROUP(r, rows |= (uint32_t)(total[r] != 0) << (first + r));
    }
    return rows;
}
