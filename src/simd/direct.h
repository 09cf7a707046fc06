/* The direct connections into one panel of outputs.
 *
 * An event is an input that is not zero, as its index into inputs[input, row]. A row's sum takes
 * its events in order, so it does not depend on the other rows, as a gemm's rounding would.
 */

INLINE void feed_known(int width, const double *inputs, const int *events, ptrdiff_t n_events,
                       real *v, real *lateral, int backward)
{
    for (ptrdiff_t e = 0; e < n_events; e++) {
        const unsigned event = events[e];
        real *weights = row_of(v, event / NADE_BLOCK, width);
        real *sums = row_of(lateral, event % NADE_BLOCK, width);
        real *to = backward ? weights : sums, *from = backward ? sums : weights;
        vec x = v_set(inputs[event]);
        fetch(width, weights, 12);
        EACH_VECTOR(i) put(to, i, v_fma(x, get(from, i), get(to, i)));
    }
}

/* lateral[row] += x v[input] for each event, or `backward`, v[input] += x lateral[row] */
static void feed(const double *inputs, const int *events, ptrdiff_t n_events, int width, void *v,
                 void *lateral, int backward)
{
    WITH_KNOWN_WIDTH(feed_known, width, inputs, events, n_events, v, lateral, backward);
}
