"""A number's distribution as values and their masses. nade._networks.nodes.Rule defines them."""

from libc.math cimport INFINITY, exp, isnan, log, rint
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK
from nade._core.families cimport Context, atom_at, from_latent, log_scale_of, mean_of
from nade._core.parts cimport Part, latent_of, residual_of, to_warped
from nade._core.quantiles cimport Logistic, at_level, at_log_odds, odds_at, truncated
from nade._core.reals cimport read
from nade._core.warps cimport clamp, unwarped


# One part in one row
cdef struct Span:
    const Part* part
    double shift, low, high


cdef inline int add_odds(
    const Logistic* own, double log_share, const Nodes* rule, double* odds, double* log_masses
) noexcept nogil:
    """At the rule's levels, or if the share is minor at the median. Returns how many."""
    cdef int i
    if log_share < rule.log_minor:
        odds[0], log_masses[0] = odds_at(own, 0.5), log_share
        return 1
    for i in range(rule.n_levels):
        odds[i], log_masses[i] = odds_at(own, rule.levels[i]), log_share + rule.log_weights[i]
    return rule.n_levels


cdef inline void odds_to_latent(
    Family family, const Part* part, const Logistic* own, double* values, int n
) noexcept nogil:
    cdef int i
    family.doubles.logarithms(values, n)
    for i in range(n):
        values[i] = at_log_odds(own, values[i])
    family.doubles.unwarp(&part.warp, values, n, values)


cdef int add_levels(
    Family family, const Span* span, const Logistic* own, double log_share, const Nodes* rule,
    double* values, double* log_masses,
) noexcept nogil:
    """A component's quantiles, on the grid. Returns how many."""
    cdef int i, n = add_odds(own, log_share, rule, values, log_masses)
    odds_to_latent(family, span.part, own, values, n)
    for i in range(n):
        values[i] = from_latent(family, span.part, span.shift, values[i], span.low, span.high)
    return n


cdef int add_steps(
    Family family, const Span* span, const Logistic* own, double log_share, const Nodes* rule,
    double* values, double* log_masses,
) noexcept nogil:
    """A node for the grid's values around the median, and levels for each tail. Returns how
    many."""
    cdef const Part* part = span.part
    cdef double[BLOCK] edges
    cdef double pad = family.pad, step = 2 * pad, top = own.below + own.mass
    cdef double median = unwarped(&part.warp, at_level(own, 0.5))
    median = from_latent(family, part, span.shift, median, span.low, span.high)
    cdef int i, m = <int>min(rule.n_steps, rint((span.high - span.low) / step) + 1), n = 1
    cdef double first = clamp(median - m // 2 * step, span.low, span.high - (m - 1) * step)
    memset(edges, 0, sizeof(edges))
    for i in range(m + 1):
        edges[i] = latent_of(part, first - span.shift - pad + i * step, pad, True)
    family.doubles.warp(&part.warp, edges, m + 1, edges, NULL)
    for i in range(m + 1):
        edges[i] = (own.sign * edges[i] - own.mean) / own.scale
    family.doubles.exponentiate(edges, m + 1, -1, edges)
    for i in range(m + 1):
        edges[i] = clamp(1 / (1 + edges[i]), own.below, top)

    # The tails that are left, before the first edge and after the last
    cdef Logistic[2] tails = [own[0], own[0]]
    tails[1].below = max(edges[0], edges[m])
    tails[0].mass, tails[1].mass = min(edges[0], edges[m]) - own.below, top - tails[1].below
    cdef double moment = 0, between = own.sign * (edges[m] - edges[0])
    for i in range(1, m):
        moment += own.sign * (edges[m] - edges[i])
    cdef double[3] shares = [tails[0].mass / own.mass, tails[1].mass / own.mass, between / own.mass]
    family.doubles.logarithms(shares, 3)
    values[0] = first + step * (moment / between if between > 0 else 0)
    log_masses[0] = log_share + shares[2]
    for i in range(2):
        if tails[i].mass > 1e-12 * own.mass:  # less is the rounding of an edge at a bound
            n += add_odds(&tails[i], log_share + shares[i], rule, values + n, log_masses + n)
    odds_to_latent(family, part, own, values + 1, n - 1)
    for i in range(1, n):
        values[i] = span.shift + residual_of(part, values[i], pad)
    return n


cdef void write_nodes(
    Family family, Workspace* ws, const Site* site, const Nodes* nodes
) noexcept nogil:
    cdef Context context
    cdef double[BLOCK] top, total
    cdef const char* z = family.prior(ws, site, ws.block.n_rows, &context, top, total)
    cdef const Part* part
    cdef double* values
    cdef double* log_masses
    cdef double bottom, ceiling, log_total, log_share, pad = family.pad
    cdef Logistic own
    cdef Span span
    cdef int r, p, k, i, n
    for r in range(ws.block.n_rows):
        if not nodes.rows >> r & 1:
            continue
        values, log_masses = nodes.values + r * nodes.width, nodes.log_masses + r * nodes.width
        log_total, n = top[r] + log(total[r]), 0
        for p in range(family.n_parts):
            span.part = part = &family.parts[p]
            span.shift = context.shift[p][r]
            span.low, span.high = context.bounds[p].low[r], context.bounds[p].high[r]
            if isnan(span.shift):
                continue
            bottom = to_warped(part, latent_of(part, span.low - span.shift - pad, pad, False))
            ceiling = to_warped(part, latent_of(part, span.high - span.shift + pad, pad, True))
            for k in range(part.first_component, part.end_component):
                log_share = read(z, k * BLOCK + r, ws.itemsize) - log_total
                own = truncated(
                    bottom, ceiling, mean_of(family, ws, site, k, r),
                    exp(log_scale_of(family, ws, site, k, r)),
                )
                if nodes.n_steps and pad and own.mass > 0 and log_share >= nodes.log_minor:
                    n += add_steps(
                        family, &span, &own, log_share, nodes, values + n, log_masses + n
                    )
                else:
                    n += add_levels(
                        family, &span, &own, log_share, nodes, values + n, log_masses + n
                    )
            for k in range(part.n_atoms):
                log_share = read(z, (part.first_atom + k) * BLOCK + r, ws.itemsize) - log_total
                values[n], log_masses[n], n = atom_at(family, part, span.shift, k), log_share, n + 1
        for i in range(n, nodes.width):
            values[i], log_masses[i] = 0, -INFINITY
