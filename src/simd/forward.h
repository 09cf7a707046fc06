/* The pass from inputs to outputs, and its derivative along a change of the weights. */

/* out[r] += u . plane[r]. Every row is summed in the same order, wherever it stands. */
INLINE void project(int width, int n_rows, const Plane *plane, const real *u, real *out)
{
    for (ptrdiff_t first = 0; first < n_rows; first += NADE_GROUP) {
        vec sum[NADE_GROUP];
        EACH_VECTOR(i, {
            const vec weight = get(u, i);
            EACH_IN_GROUP(r, {
                const vec value = get(plane->row[first + r], i);
                sum[r] = i ? v_fma(weight, value, sum[r]) : v_mul(weight, value);
            });
        });
        v_add_totals(sum, out + first);
    }
}

/* a += W x over the inputs from `first` to `end`. A number has several at once, and h follows only
 * the last of them. */
INLINE void apply(int width, const nade_block *block, const nade_panel *panel, State *state,
                  ptrdiff_t first, ptrdiff_t end)
{
    if (!block->additive) {
        for (ptrdiff_t j = first; j < end; j++)
            EACH_SELECTED(r, block->active[j])
                EACH_VECTOR(i,
                    put(state->h.row[r], i, multiply(state, r, i, row_of(panel->factors, j, width))));
    } else if (first < end) {
        EACH_WORD(from, to, first, end)
            EACH_SELECTED(r, rows_reached(block, from, to))
                add_exactly(width, block, panel->w, state, r, from, to, 1);
        activate_rows(width, state, rows_reached(block, first, end), block->silu);
    }
}

/* The structures come by value, so that no store to the state can be taken to change them. */
INLINE void forward_known(int width, nade_block block, nade_panel panel, State *state, int first,
                          int end, real *outputs)
{
    ptrdiff_t j = first ? block.n_before[first - 1] : 1;
    if (!outputs) {
        apply(width, &block, &panel, state, j, block.n_before[end - 1]);
        return;
    }
    for (ptrdiff_t o = first; o < end; j = block.n_before[o++]) {
        apply(width, &block, &panel, state, j, block.n_before[o]);
        project(width, block.n_rows, &state->h, row_of(panel.u, o, width), outputs + o * NADE_BLOCK);
    }
}

/* The same, and to the same bits, where all rows have one state: in a block of one row, or before
 * any input. h stays in registers, and a group is of outputs, which are reduced together. */
INLINE void forward_lone(int width, nade_block block, nade_panel panel, State *state, int first,
                         int end, real *outputs, int additive)
{
    enum { RUN = 4 * NADE_GROUP };
    ptrdiff_t j = first ? block.n_before[first - 1] : 1;
    vec h[VECTORS], sums[RUN];
    for (ptrdiff_t start = first; start < end; start += RUN) {
        const ptrdiff_t n = end - start < RUN ? end - start : RUN;
        real totals[RUN] = {0}, *out = outputs + start * NADE_BLOCK;
        EACH_VECTOR(i, h[i] = get(state->h.row[0], i));
        for (ptrdiff_t k = 0; k < n; k++) {
            const ptrdiff_t n_before = block.n_before[start + k];
            const real *u = row_of(panel.u, start + k, width);
            if (additive && j < n_before) {
                apply(width, &block, &panel, state, j, n_before);
                EACH_VECTOR(i, h[i] = get(state->h.row[0], i));
                j = n_before;
            }
            for (; j < n_before; j++)
                if (block.active[j] & 1)
                    EACH_VECTOR(i, h[i] = multiply(state, 0, i, row_of(panel.factors, j, width)));
            vec sum = v_mul(get(u, 0), h[0]);
            EACH_VECTOR(i, sum = i ? v_fma(get(u, i), h[i], sum) : sum);
            sums[k] = sum;
        }
        EACH_VECTOR(i, put(state->h.row[0], i, h[i]));
        for (ptrdiff_t k = n; k % NADE_GROUP; k++)
            sums[k] = v_set(0);
        for (ptrdiff_t k = 0; k < n; k += NADE_GROUP)
            v_add_totals(sums + k, totals + k);
        if (block.n_rows == 1)
            for (ptrdiff_t k = 0; k < n; k++)
                out[k * NADE_BLOCK] += totals[k];
        else
            for (ptrdiff_t k = 0; k < n; k++)
                UNROLLED(i, NADE_BLOCK / LANES,
                    put(out + k * NADE_BLOCK, i, v_add(get(out + k * NADE_BLOCK, i), v_set(totals[k]))));
    }
}

/* outputs[o] += U[o] . h for first <= o < end, unless `outputs` is NULL. The state arrives as
 * output first - 1 saw it, if there is one, and leaves as output end - 1 saw it. */
static void forward(const nade_block *block, const nade_panel *panel, void *state, int first, int end,
                 void *outputs)
{
    if (first == 0)
        start(block, panel, state);
    else { /* panels take turns, in more streams than the hardware follows */
        const char *w = block->additive ? panel->w : panel->factors;
        fetch(UNITS, row_of(panel->u, end, panel->width), 1);
        fetch(UNITS, row_of(w, block->n_before[first - 1], panel->width), 2);
    }
    int alike = outputs && block->n_rows == 1 ? end : first;
    while (outputs && alike < end && block->n_before[alike] == 1)
        alike++;
    if (first < alike && block->additive)
        WITH_KNOWN_WIDTH(forward_lone, panel->width, *block, *panel, state, first, alike, outputs, 1);
    else if (first < alike)
        WITH_KNOWN_WIDTH(forward_lone, panel->width, *block, *panel, state, first, alike, outputs, 0);
    if (alike < end)
        WITH_KNOWN_WIDTH(forward_known, panel->width, *block, *panel, state, alike, end, outputs);
}

/* The tangent of an input that has just been applied: da += x dw, dh = slope da */
INLINE void perturb(int width, State *state, ptrdiff_t r, const real *dw, double x, int additive)
{
    EACH_VECTOR(i, {
        vec da = v_fma(v_set(x), get(dw, i), get(state->da.row[r], i));
        put(state->da.row[r], i, da);
        put(state->dh.row[r], i, v_mul(da, slope(state, r, i, additive)));
    });
}

INLINE void forward_tangent_known(int width, nade_block block, nade_panel panel, nade_panel change,
                               State *state, real *outputs, real *changes)
{
    for (int r = 0; r < NADE_BLOCK; r++)
        EACH_VECTOR(i, put(state->da.row[r], i, v_set(0)), put(state->dh.row[r], i, v_set(0)));
    for (ptrdiff_t o = 0, j = 0; o < block.n_outputs; o++) {
        apply(width, &block, &panel, state, j ? j : 1, block.n_before[o]);
        for (; j < block.n_before[o]; j++)
            EACH_SELECTED(r, block.active[j])
                perturb(width, state, r, row_of(change.w, j, width),
                        block.inputs[j * NADE_BLOCK + r], block.additive);
        const real *u = row_of(panel.u, o, width);
        const Plane *planes[] = {&state->h, &state->h, &state->dh};
        const real *weights[] = {u, row_of(change.u, o, width), u};
        for (int term = 0; term < 3; term++)
            project(width, block.n_rows, planes[term], weights[term],
                    (term ? changes : outputs) + o * NADE_BLOCK);
    }
}

/* A whole pass that also does changes[o] += dU[o] . h + U[o] . dh */
static void forward_tangent(const nade_block *block, const nade_panel *panel, const nade_panel *change,
                         void *state, void *outputs, void *changes)
{
    start(block, panel, state);
    WITH_KNOWN_WIDTH(forward_tangent_known, panel->width, *block, *panel, *change, state, outputs,
                     changes);
}
