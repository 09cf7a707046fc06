/* The backward pass. It undoes the forward one input by input, so no hidden state is stored.
 *
 * Sums that have `u_squares` are for the Fisher diagonal. Each factor between a delta and W is
 * then squared, and u_squares takes the sum of delta h^2.
 */

/* The hardware does not foresee a matrix that is read from its last row to its first. */
#define fetch_earlier_row(width, row) fetch(width, row, -6)

/* sum += scale * values, or their squares */
INLINE void accumulate(int width, vec *sum, real scale, const real *values, int squared)
{
    vec factor = v_set(scale);
    EACH_VECTOR(i, {
        vec value = get(values, i);
        sum[i] = v_fma(factor, squared ? v_mul(value, value) : value, sum[i]);
    });
}

/* du += sum_r delta[r] h[r] */
INLINE void add_hidden(int width, int n_rows, const State *state, const real *delta, real *du,
                       int squared)
{
    vec sum[VECTORS];
    fetch_earlier_row(width, du);
    EACH_VECTOR(i, sum[i] = get(du, i));
    for (int r = 0; r < n_rows; r++)
        accumulate(width, sum, delta[r], state->h.row[r], squared);
    EACH_VECTOR(i, put(du, i, sum[i]));
}

/* One h has served a run of outputs, and is about to change. Its gradient is summed in registers,
 * and passed on: da += slope sum_o delta[o] u[o]. `sum` is left with da. */
INLINE void settle(int width, State *state, ptrdiff_t r, const real *u, const real *delta,
                   ptrdiff_t n_outputs, vec *sum, int squared, int additive)
{
    EACH_VECTOR(i, sum[i] = v_set(0));
    for (ptrdiff_t o = 0; o < n_outputs; o++)
        accumulate(width, sum, delta[o * NADE_BLOCK], u + o * width, squared);
    EACH_VECTOR(i, {
        vec factor = slope(state, r, i, additive);
        sum[i] = v_fma(squared ? v_mul(factor, factor) : factor, sum[i], get(state->da.row[r], i));
    });
    EACH_VECTOR(i, put(state->da.row[r], i, sum[i]));
}

/* by_input[j, r] += W[j] . da[r]. It holds in the rows that one of these inputs reaches. */
OUTLINE void pass_to_inputs(int width, int n_rows, const State *state, const void *w,
                            ptrdiff_t first, ptrdiff_t end, real *by_input)
{
    for (ptrdiff_t j = first; j < end; j++)
        for (int r = 0; r < n_rows; r += NADE_GROUP) {
            vec sum[NADE_GROUP];
            EACH_IN_GROUP(k, sum[k] = v_set(0));
            for (ptrdiff_t i = 0; i < width / LANES; i++) {
                const vec weight = get(row_of(w, j, width), i);
                EACH_IN_GROUP(k, sum[k] = v_fma(weight, get(state->da.row[r + k], i), sum[k]));
            }
            v_add_totals(sum, by_input + j * NADE_BLOCK + r);
        }
}

INLINE void backward_known(int width, nade_block block, nade_panel panel, State *state,
                            const real *deltas, nade_panel sums, int squared)
{
    ptrdiff_t settled[NADE_BLOCK]; /* the first output that is already in the row's da */
    vec da[VECTORS];
    for (int r = 0; r < ((block.n_rows + NADE_GROUP - 1) & -NADE_GROUP); r++) {
        settled[r] = block.n_outputs;
        EACH_VECTOR(i, put(state->da.row[r], i, v_set(0)));
    }
    for (ptrdiff_t o = block.n_outputs - 1; o >= 0; o--) {
        const real *u = row_of(panel.u, o, width), *delta = deltas + o * NADE_BLOCK;
        const ptrdiff_t first = o ? block.n_before[o - 1] : 0, end = block.n_before[o];
        fetch_earlier_row(width, u);
        add_hidden(width, block.n_rows, state, delta, row_of(sums.u, o, width), 0);
        if (squared)
            add_hidden(width, block.n_rows, state, delta, row_of(sums.u_squares, o, width), 1);
        /* dW[j] += x_j da for the inputs just before this output, which are then undone */
        if (!block.additive) {
            for (ptrdiff_t j = end - 1; j >= first; j--) {
                const real *factor = row_of(panel.factors, j, width);
                real *dw = row_of(sums.w, j, width);
                fetch_earlier_row(width, factor);
                fetch_earlier_row(width, dw);
                EACH_SELECTED(r, block.active[j]) {
                    const double input = block.inputs[j * NADE_BLOCK + r];
                    const vec x = v_set(squared ? input * input : input);
                    settle(width, state, r, u, delta + r, settled[r] - o, da, squared, 0);
                    settled[r] = o;
                    EACH_VECTOR(i, put(dw, i, v_fma(x, da[i], get(dw, i))));
                    divide(width, state, r, factor);
                }
            }
        } else if (first < end) {
            EACH_WORD(from, to, first, end)
                EACH_SELECTED(r, rows_reached(&block, from, to)) {
                    settle(width, state, r, u, delta + r, settled[r] - o, da, squared, 1);
                    settled[r] = o;
                    scatter(width, &block, r, from, to, sums.w, da, squared);
                    add_exactly(width, &block, panel.w, state, r, from, to, -1);
                }
            if (block.by_input)
                pass_to_inputs(width, block.n_rows, state, panel.w, first, end, block.by_input);
            if (o)
                activate_rows(width, state, rows_reached(&block, first, end), block.silu);
        }
    }
}

/* After a whole forward pass, adds the gradient of sum(deltas * outputs) to `sums`. */
static void backward(const nade_block *block, const nade_panel *panel, void *state,
                      const void *deltas, const nade_panel *sums)
{
    if (sums->u_squares)
        WITH_KNOWN_WIDTH(backward_known, panel->width, *block, *panel, state, deltas, *sums, 1);
    else
        WITH_KNOWN_WIDTH(backward_known, panel->width, *block, *panel, state, deltas, *sums, 0);
}
