/* The tiles, written once. An instruction set's header defines the vocabulary (real, vec,
 * LANES, UNITS and the v_ verbs) and then includes this file, once for each precision.
 *
 * The pre-activation a of a hidden unit is carried in one of two forms:
 *   multiplicative  exp(-a). An input multiplies it by a stored exp(-x w), so the loop has no
 *                   exponential. Past |a| = EXP_LIMIT it sticks at 0 or infinity: see `escaped`.
 *   additive        a itself, as a sum and its rounding error. Exact for any a and any input.
 */
#include <float.h>
#include <stddef.h>
#include <string.h>

#include "tiles.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define INLINE static __forceinline
#define UNROLL
#define UNROLL_BY_FOUR
INLINE int lowest_bit(uint32_t bits)
{
    unsigned long index;
    _BitScanForward(&index, bits);
    return (int)index;
}
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_BY_FOUR _Pragma("GCC unroll 4")
#define lowest_bit __builtin_ctz
#endif

#include "elementary.h"

typedef struct {
    real a[UNITS];     /* a, or exp(-a) */
    real h[UNITS];     /* sigmoid(a) */
    real dh[UNITS];    /* backward: gradient at h since the last input. Tangent: change of h */
    real da[UNITS];    /* backward: gradient at a from all later sites. Tangent: change of a */
    real error[UNITS]; /* what rounding has dropped from an additive a */
    char padding[64];  /* an odd number of cache lines spreads the rows over L1's sets */
} Row;

#define EACH_VECTOR(k) UNROLL_BY_FOUR for (ptrdiff_t k = 0; k < width; k += LANES)
#define EACH_SELECTED(r) \
    for (int r; rows && (r = lowest_bit(rows), 1); rows &= rows - 1)
#define EACH_IN_GROUP(r) UNROLL for (int r = 0; r < NADE_GROUP; r++)

INLINE int whole_groups(int n_rows) { return (n_rows + NADE_GROUP - 1) & -NADE_GROUP; }

INLINE vec slope(vec h) { return v_fnma(h, h, h); }

/* a = 0 */
static void reset(void *state, int width, int n_rows, int additive)
{
    Row *row = state;
    for (int r = 0; r < whole_groups(n_rows); r++)
        EACH_VECTOR(k) {
            v_store(row[r].a + k, v_set(additive ? 0 : 1));
            v_store(row[r].h + k, v_set(0.5));
            if (additive)
                v_store(row[r].error + k, v_set(0));
        }
}

/* Calls an inline tile with a constant width where the panel is full, so that it unrolls whole. */
#define WITH_KNOWN_WIDTH(tile, ...) \
    (width == UNITS ? tile(UNITS, __VA_ARGS__) : tile(width, __VA_ARGS__))

INLINE void project_group(int width, int n_rows, const real *h, const real *u, real *out)
{
    const int stride = sizeof(Row) / sizeof(real);
    vec sum[NADE_GROUP];
    EACH_IN_GROUP(r) sum[r] = v_set(0);
    EACH_VECTOR(k) {
        vec weight = v_load(u + k);
        UNROLL
        for (int r = 0; r < n_rows; r++)
            sum[r] = v_fma(weight, v_load(h + r * stride + k), sum[r]);
    }
    v_add_totals(sum, out);
}

/* out[r] += u . plane[r]. Every row is summed in the same order, wherever it stands. */
static void project(const void *plane, int width, int n_rows, const void *u, void *out)
{
    for (ptrdiff_t first = 0; first < n_rows; first += NADE_GROUP) {
        const real *h = (const real *)((const Row *)plane + first);
        if (n_rows - first == 1) /* a lone row is common, and need not pay for a group */
            WITH_KNOWN_WIDTH(project_group, 1, h, u, (real *)out + first);
        else
            WITH_KNOWN_WIDTH(project_group, NADE_GROUP, h, u, (real *)out + first);
    }
}

INLINE void multiply_rows(int width, Row *state, uint32_t rows, const real *factor)
{
    EACH_SELECTED(r) {
        Row *row = state + r;
        EACH_VECTOR(k) {
            vec odds = v_mul(v_load(row->a + k), v_load(factor + k));
            v_store(row->a + k, odds);
            v_store(row->h + k, v_sigmoid_of_odds(odds));
        }
    }
}

/* exp(-a) *= factor */
static void multiply(void *state, int width, uint32_t rows, const void *factor)
{
    WITH_KNOWN_WIDTH(multiply_rows, state, rows, factor);
}

/* a += step by Knuth's two-sum, so that an a that goes far and comes back keeps its digits. */
INLINE void add_exactly(Row *row, ptrdiff_t k, vec step)
{
    vec a = v_load(row->a + k);
    vec sum = v_add(a, step);
    vec taken = v_sub(sum, a);
    vec dropped = v_add(v_sub(a, v_sub(sum, taken)), v_sub(step, taken));
    vec error = v_add(v_load(row->error + k), dropped);
    v_store(row->a + k, sum);
    v_store(row->error + k, error);
    v_store(row->h + k, v_sigmoid(v_add(sum, error)));
}

/* a += x[r] w */
static void add(void *state, int width, uint32_t rows, const void *w, const double *x)
{
    EACH_SELECTED(r) {
        vec value = v_set(x[r]);
        EACH_VECTOR(k) add_exactly((Row *)state + r, k, v_mul(value, v_load((const real *)w + k)));
    }
}

/* The rows whose exp(-a) has at some point left the range of `real`. With subnormals flushed,
 * 0 and infinity both survive every later product, and 0 * (odds + 1 / odds) is NaN for both. */
static uint32_t escaped(const void *state, int width, int n_rows)
{
    const Row *row = state;
    uint32_t rows = 0;
    for (int first = 0; first < n_rows; first += NADE_GROUP) {
        vec probe[NADE_GROUP];
        real total[NADE_GROUP] = {0};
        EACH_IN_GROUP(r) probe[r] = v_set(0);
        EACH_VECTOR(k) EACH_IN_GROUP(r) {
            vec odds = v_load(row[first + r].a + k);
            probe[r] = v_fma(v_add(odds, v_reciprocal(odds)), v_set(0), probe[r]);
        }
        v_add_totals(probe, total);
        EACH_IN_GROUP(r) rows |= (uint32_t)(total[r] != 0) << (first + r);
    }
    return rows;
}

/* dh = da = 0 */
static void clear(void *state, int width, int n_rows)
{
    Row *row = state;
    for (int r = 0; r < whole_groups(n_rows); r++)
        EACH_VECTOR(k) {
            v_store(row[r].dh + k, v_set(0));
            v_store(row[r].da + k, v_set(0));
        }
}

/* The tangent of an input that has just been applied: da += x[r] dw, dh = h (1 - h) da */
static void perturb(void *state, int width, uint32_t rows, const void *dw, const double *x)
{
    EACH_SELECTED(r) {
        Row *row = (Row *)state + r;
        vec value = v_set(x[r]);
        EACH_VECTOR(k) {
            vec da = v_fma(value, v_load((const real *)dw + k), v_load(row->da + k));
            v_store(row->da + k, da);
            v_store(row->dh + k, v_mul(da, slope(v_load(row->h + k))));
        }
    }
}

/* The reverse of `project`: du += sum_r delta[r] h[r], dh[r] += delta[r] u */
static void spread(void *state, int width, int n_rows, const void *u, const void *delta, void *du)
{
    for (int first = 0; first < n_rows; first += NADE_GROUP) {
        Row *row = (Row *)state + first;
        vec e[NADE_GROUP];
        EACH_IN_GROUP(r) e[r] = v_set(((const real *)delta)[first + r]);
        EACH_VECTOR(k) {
            vec weight = v_load((const real *)u + k);
            vec sum[2] = {v_load((real *)du + k), v_set(0)}; /* two chains hide the latency */
            EACH_IN_GROUP(r) sum[r & 1] = v_fma(e[r], v_load(row[r].h + k), sum[r & 1]);
            EACH_IN_GROUP(r) v_store(row[r].dh + k, v_fma(e[r], weight, v_load(row[r].dh + k)));
            v_store((real *)du + k, v_add(sum[0], sum[1]));
        }
    }
}

/* `spread` for the Fisher diagonal: first += sum_r s[r] h[r], second += sum_r s[r] h[r]^2,
 * dh[r] += s[r] u^2 */
static void spread_squares(void *state, int width, int n_rows, const void *u, const void *s,
                           void *first, void *second)
{
    Row *row = state;
    EACH_VECTOR(k) {
        vec weight = v_load((const real *)u + k), square = v_mul(weight, weight);
        vec sum = v_load((real *)first + k), sum_of_squares = v_load((real *)second + k);
        for (int r = 0; r < n_rows; r++) {
            vec e = v_set(((const real *)s)[r]), h = v_load(row[r].h + k), eh = v_mul(e, h);
            sum = v_add(sum, eh);
            sum_of_squares = v_fma(eh, h, sum_of_squares);
            v_store(row[r].dh + k, v_fma(e, square, v_load(row[r].dh + k)));
        }
        v_store((real *)first + k, sum);
        v_store((real *)second + k, sum_of_squares);
    }
}

/* h is about to change, so pass its gradient on: da += h (1 - h) dh, dh = 0, dw += x da.
 * After `spread_squares`, the two factors are `squared` too. */
INLINE void settle(Row *row, ptrdiff_t k, vec x, real *dw, int squared)
{
    vec factor = slope(v_load(row->h + k));
    if (squared) {
        factor = v_mul(factor, factor);
        x = v_mul(x, x);
    }
    vec da = v_fma(factor, v_load(row->dh + k), v_load(row->da + k));
    v_store(row->da + k, da);
    v_store(row->dh + k, v_set(0));
    v_store(dw + k, v_fma(x, da, v_load(dw + k)));
}

/* The reverse of `multiply`. The clamp keeps rounding from pushing a value that only just
 * stayed in range on the way out over the edge on the way back. */
static void unmultiply(void *state, int width, uint32_t rows, const void *factor, const double *x,
                       void *dw, int squared)
{
    EACH_SELECTED(r) {
        Row *row = (Row *)state + r;
        vec value = v_set(x[r]);
        EACH_VECTOR(k) {
            settle(row, k, value, dw, squared);
            vec odds = v_div(v_load(row->a + k), v_load((const real *)factor + k));
            odds = v_clamp(odds, SMALLEST, LARGEST);
            v_store(row->a + k, odds);
            v_store(row->h + k, v_sigmoid_of_odds(odds));
        }
    }
}

/* The reverse of `add` */
static void unadd(void *state, int width, uint32_t rows, const void *w, const double *x, void *dw,
                  int squared)
{
    EACH_SELECTED(r) {
        Row *row = (Row *)state + r;
        vec value = v_set(x[r]);
        EACH_VECTOR(k) {
            settle(row, k, value, dw, squared);
            add_exactly(row, k, v_negate(v_mul(value, v_load((const real *)w + k))));
        }
    }
}

/* factor = exp(scale w). Returns whether every element was within the range of v_exp. */
static int exponentiate(const void *w, int width, double scale, void *factor)
{
    vec reach = v_set(0);
    EACH_VECTOR(k) {
        vec x = v_mul(v_set(scale), v_load((const real *)w + k));
        reach = v_max(reach, v_max(x, v_negate(x)));
        v_store((real *)factor + k, v_exp(x));
    }
    real lanes[LANES];
    int in_range = 1;
    v_store(lanes, reach);
    for (int k = 0; k < LANES; k++)
        in_range &= lanes[k] < EXP_LIMIT;
    return in_range;
}

/* 2 v - 1 for the rows from `first` on */
INLINE vec signs(uint32_t ones, int first)
{
    return v_fma(v_from_bits(ones >> first), v_set(2), v_set(-1));
}

/* total[r] += v z - softplus(z) = min(t, 0) - log(1 + exp(-|t|)) with t = (2 v - 1) z, over a run
 * of sites and for a whole block. The two halves of that long chain are separate loops, each short
 * enough for the processor to overlap several sites. */
static void bernoulli_log(const void *z, const uint16_t *ones, const int *columns, int n_sites,
                          double *total)
{
    enum { RUN = 16 };
    real terms[RUN * NADE_BLOCK], odds[RUN * NADE_BLOCK];
    double sum[NADE_BLOCK];
    memcpy(sum, total, sizeof sum);
    for (ptrdiff_t first = 0; first < n_sites; first += RUN) {
        const ptrdiff_t n = n_sites - first < RUN ? n_sites - first : RUN;
        for (ptrdiff_t s = 0; s < n; s++) {
            UNROLL
            for (int r = 0; r < NADE_BLOCK; r += LANES) {
                vec logit = v_load((const real *)z + (first + s) * NADE_BLOCK + r);
                vec t = v_mul(signs(ones[columns[first + s]], r), logit);
                v_store(terms + s * NADE_BLOCK + r, v_min(v_set(0), t));
                v_store(odds + s * NADE_BLOCK + r, v_exp(v_min(logit, v_negate(logit))));
            }
        }
        for (ptrdiff_t i = 0; i < n * NADE_BLOCK; i += LANES)
            v_store(terms + i, v_sub(v_load(terms + i), v_log1p(v_load(odds + i))));
        for (ptrdiff_t s = 0; s < n; s++)
            for (int r = 0; r < NADE_BLOCK; r++)
                sum[r] += terms[s * NADE_BLOCK + r];
    }
    memcpy(total, sum, sizeof sum);
}

/* v - sigmoid(z) = (2 v - 1) sigmoid(-t), which does not cancel, for a whole block */
static void bernoulli_residual(const void *z, uint32_t ones, double *residual)
{
    real result[NADE_BLOCK];
    UNROLL
    for (int r = 0; r < NADE_BLOCK; r += LANES) {
        vec sign = signs(ones, r);
        vec t = v_mul(sign, v_load((const real *)z + r));
        v_store(result + r, v_div(sign, v_add(v_exp(t), v_set(1))));
    }
    for (int r = 0; r < NADE_BLOCK; r++)
        residual[r] = result[r];
}

const nade_tiles TABLE = {
    sizeof(real), LANES, UNITS, sizeof(Row), UNITS * sizeof(real), 2 * UNITS * sizeof(real),
    reset, project, multiply, add, escaped,
    clear, perturb, spread, spread_squares, unmultiply, unadd,
    exponentiate, bernoulli_log, bernoulli_residual,
};
