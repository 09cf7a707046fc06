/* One site of a spin network whose sites see windows of earlier spins s = -1 or +1:
 *
 *     a = c + sum_k s_k W[k],    z = b + V . s + U . max(a, 0)^2.
 *
 * The site's own weights are [c, U, b, gamma, V]. The sums are dense: listing only the down spins
 * would halve the arithmetic, but costs as much again in scalar work and mispredicted branches.
 */

/* Eight running sums stay in registers: a strip of units, for several rows or several spins. */
#define STRIP (NADE_WINDOW_UNITS / LANES < 4 ? NADE_WINDOW_UNITS / LANES : 4)
#define STACK (8 / STRIP)
#define EACH_IN_STRIP(i, ...) UNROLLED(i, STRIP, __VA_ARGS__)
#define EACH_IN_STACK(j, ...) UNROLLED(j, STACK, __VA_ARGS__)
#define EACH_STRIP(unit) for (ptrdiff_t unit = 0; unit < width; unit += STRIP * LANES)
#define EACH_OF_BLOCK(i, ...) UNROLLED(i, NADE_BLOCK / LANES, __VA_ARGS__)

INLINE const real *spins_of(const nade_window *window, ptrdiff_t k)
{
    return (const real *)window->spins + (ptrdiff_t)window->sources[k] * NADE_BLOCK;
}

/* Lanes that add up to u . max(a, 0)^2 over a strip */
INLINE vec strip_output(const vec *a, const real *u)
{
    vec halves[2] = {v_set(0), v_set(0)};
    EACH_IN_STRIP(i, {
        const vec rectified = v_max(a[i], v_set(0));
        halves[i % 2] = v_fma(v_mul(rectified, rectified), get(u, i), halves[i % 2]);
    });
    return v_add(halves[0], halves[1]);
}

/* Sets a, which is [row, unit], direct = b + V . s, and z. */
static void window_forward(const nade_window *window, const void *w, const void *own, void *a,
                           void *direct, void *z)
{
    const ptrdiff_t width = window->width, n_sources = window->n_sources;
    const real *c = own, *u = c + width, *b = u + width, *v = b + 2;
    vec linear[NADE_BLOCK / LANES], outputs[NADE_BLOCK];
    EACH_OF_BLOCK(i, linear[i] = v_set(*b));
    for (ptrdiff_t k = 0; k < n_sources; k++)
        EACH_OF_BLOCK(i, linear[i] = v_fma(v_set(v[k]), get(spins_of(window, k), i), linear[i]));
    EACH_OF_BLOCK(i, put(direct, i, linear[i]), put(z, i, linear[i]));

    UNROLLED(r, NADE_BLOCK, outputs[r] = v_set(0));
    for (ptrdiff_t r = 0; r < window->n_rows; r += STACK)
        EACH_STRIP(unit) {
            vec sums[STACK][STRIP];
            EACH_IN_STACK(j, EACH_IN_STRIP(i, sums[j][i] = get(c + unit, i)));
            for (ptrdiff_t k = 0; k < n_sources; k++) {
                const real *s = spins_of(window, k) + r;
                const real *row = (const real *)w + window->offsets[k] + unit;
                EACH_IN_STACK(j, EACH_IN_STRIP(i,
                    sums[j][i] = v_fma(v_set(s[j]), get(row, i), sums[j][i])));
            }
            EACH_IN_STACK(j, {
                EACH_IN_STRIP(i, put((real *)a + (r + j) * width + unit, i, sums[j][i]));
                outputs[r + j] = v_add(outputs[r + j], strip_output(sums[j], u + unit));
            });
        }
    for (ptrdiff_t r = 0; r < window->n_rows; r += NADE_GROUP)
        v_add_totals(outputs + r, (real *)z + r);
}

/* dW[k] += sum_r s[k, r] by_a[r], for so many spins from k on */
INLINE void add_by_spins(int n, const nade_window *window, ptrdiff_t k, const real *by_a, real *dw)
{
    const ptrdiff_t width = window->width;
    const real *s[STACK];
    UNROLLED(j, n, s[j] = spins_of(window, k + j));
    EACH_STRIP(unit) {
        vec sums[STACK][STRIP];
        EACH_IN_STACK(j, EACH_IN_STRIP(i, sums[j][i] = v_set(0)));
        for (ptrdiff_t r = 0; r < window->n_rows; r++)
            UNROLLED(j, n, EACH_IN_STRIP(i,
                sums[j][i] = v_fma(v_set(s[j][r]), get(by_a + r * width + unit, i), sums[j][i])));
        UNROLLED(j, n, {
            real *row = dw + window->offsets[k + j] + unit;
            EACH_IN_STRIP(i, put(row, i, v_add(get(row, i), sums[j][i])));
        });
    }
}

/* Adds the gradient of sum_r deltas[r] z[r] to dw, and to the c, U and V of d_own. The deltas fill
 * a block, with zeros past its rows. a is overwritten by the gradient at it. */
static void window_backward(const nade_window *window, const void *own, void *a, const void *deltas,
                            void *dw, void *d_own)
{
    const ptrdiff_t width = window->width, n_sources = window->n_sources;
    const real *u = (const real *)own + width;
    real *dc = d_own, *du = dc + width, *dv = du + width + 2;
    EACH_STRIP(unit) {
        vec by_c[STRIP], by_u[STRIP];
        EACH_IN_STRIP(i, by_c[i] = by_u[i] = v_set(0));
        for (ptrdiff_t r = 0; r < window->n_rows; r++) {
            const vec delta = v_set(((const real *)deltas)[r]);
            real *row = (real *)a + r * width + unit;
            EACH_IN_STRIP(i, {
                const vec rectified = v_max(get(row, i), v_set(0)), half = v_mul(delta, rectified);
                const vec by_a = v_mul(v_add(half, half), get(u + unit, i));
                by_u[i] = v_fma(half, rectified, by_u[i]), by_c[i] = v_add(by_c[i], by_a);
                put(row, i, by_a);
            });
        }
        EACH_IN_STRIP(i, {
            put(dc + unit, i, v_add(get(dc + unit, i), by_c[i]));
            put(du + unit, i, v_add(get(du + unit, i), by_u[i]));
        });
    }

    ptrdiff_t k = 0;
    for (; k + STACK <= n_sources; k += STACK)
        add_by_spins(STACK, window, k, a, dw);
    for (; k < n_sources; k++)
        add_by_spins(1, window, k, a, dw);

    for (k = 0; k < n_sources; k += NADE_GROUP) {
        vec sums[NADE_GROUP];
        real totals[NADE_GROUP] = {0};
        EACH_IN_GROUP(j, {
            const real *s = spins_of(window, k + j < n_sources ? k + j : k);
            sums[j] = v_set(0);
            EACH_OF_BLOCK(i, sums[j] = v_fma(get(deltas, i), get(s, i), sums[j]));
        });
        v_add_totals(sums, totals);
        for (ptrdiff_t j = 0; j < NADE_GROUP && k + j < n_sources; j++)
            dv[k + j] += totals[j];
    }
}

/* out[j] += U . max(a', 0)^2 for each of n sites, where a' is its a plus the rows of `table` that
 * it picks. `out` has room for whole groups. */
static void window_updates(const nade_update *sites, int n, const void *table, int width, void *out)
{
    for (ptrdiff_t first = 0; first < n; first += NADE_GROUP) {
        vec outputs[NADE_GROUP];
        EACH_IN_GROUP(j, outputs[j] = v_set(0));
        for (ptrdiff_t j = 0; j < NADE_GROUP && first + j < n; j++) {
            const nade_update *site = sites + first + j;
            EACH_STRIP(unit) {
                vec a[STRIP];
                EACH_IN_STRIP(i, a[i] = get((const real *)site->a + unit, i));
                for (ptrdiff_t k = 0; k < site->n_picks; k++)
                    EACH_IN_STRIP(i,
                        a[i] = v_add(a[i], get((const real *)table + site->picks[k] + unit, i)));
                outputs[j] = v_add(outputs[j], strip_output(a, (const real *)site->u + unit));
            }
        }
        v_add_totals(outputs, (real *)out + first);
    }
}
