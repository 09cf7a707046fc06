"""Values from a number's head: draws, and its best guess."""

from libc.math cimport INFINITY, NAN, exp, log
from libc.string cimport memcpy, memset

from nade._core.choices cimport RULED_OUT, choose, fill
from nade._core.dispatch cimport BLOCK
from nade._core.families cimport (
    FACTORS, JOINT, MOST_PARTS, PRIOR, Context, Ranges, atom_at, from_latent, log_scale_of, mean_of,
    nearest, on_grid, rule_out_atoms,
)
from nade._core.masses cimport Query, evaluate, weigh
from nade._core.parts cimport Part, latent_of, to_warped
from nade._core.quantiles cimport Logistic, at_level, truncated
from nade._core.reals cimport read, write
from nade._core.sites cimport bytes_of, plane, values_of
from nade._core.streams cimport uniform
from nade._core.warps cimport clamp, unwarped

cdef enum:
    QUANTILES = 8

# In a mean, a component with less of the mass counts at its median.
cdef double MINOR = 0.01


cdef bint in_tail(
    Family family, const Context* context, int p, int r, double low, double high, double* near,
    double* far, double* scale,
) noexcept nogil:
    """If a range lies beyond a part's bounds: the distances of its ends, and the tail's scale.
    The tail has no mean, so an open range ends as far on again as the bounds are wide."""
    cdef double least = context.bounds[p].low[r], most = context.bounds[p].high[r]
    if low <= most + family.pad and high >= least - family.pad:
        return False
    near[0] = (low - most if low > most else least - high) - family.pad
    far[0] = near[0] + min(high - low, max(most - least, near[0])) + 2 * family.pad
    scale[0] = family.parts[p].high_tail if low > most else family.parts[p].low_tail
    return True


cdef void ask_within(
    Family family, const Context* context, int p, int r, double low, double high, Query* query
) noexcept nogil:
    """The range, less what lies beyond the part's bounds. If that is all of it, the bin at the
    bound, times the tail's integral over the range."""
    cdef double least = context.bounds[p].low[r], most = context.bounds[p].high[r]
    cdef double near, far, scale, width
    query.intervals[p].low[r] = clamp(low, least, most)
    query.intervals[p].high[r] = clamp(high, least, most)
    query.log_factor[p][r] = 0
    if in_tail(family, context, p, r, low, high, &near, &far, &scale):
        width = 2 * family.pad
        if not width:
            width = min(family.half_bin or 1e-3 * scale, most - least)
            query.intervals[p].low[r] -= width * (low > most)
            query.intervals[p].high[r] += width * (high < least)
        query.log_factor[p][r] = (
            log(scale * (far - near) / (scale + far) * scale / (scale + near) / width)
            if far > near and width else RULED_OUT
        )


cdef uint32_t confine(
    Family family, Workspace* ws, const Site* site, const Context* context, const Draw* draw,
    const char* z, Ranges* limits, double* top, double* total,
) noexcept nogil:
    """JOINT = the shares of the logits, given that the value is present and within the limits.
    Returns the rows in which that can be."""
    cdef char* joint = plane(ws, site, JOINT)
    cdef char* factors = plane(ws, site, FACTORS)
    cdef Query query
    cdef uint32_t rows = 0
    cdef int r, p, size = ws.itemsize, n_rows = ws.block.n_rows
    cdef double low, high
    memcpy(joint, z, bytes_of(ws, family.n_logits))
    for r in range(ws.block.n_rows):
        limits.low[r] = low = max(context.window.low[r], draw.low[r])
        limits.high[r] = high = min(context.window.high[r], draw.high[r])
        rows |= <uint32_t>(low <= high + family.pad) << r
        for p in range(family.n_parts):
            ask_within(family, context, p, r, low, high, &query)
            rule_out_atoms(
                family, ws, &family.parts[p], context.shift[p][r], draw.low[r], draw.high[r], r,
                joint,
            )
        if family.missing:
            write(joint, (family.n_logits - 1) * BLOCK + r, size, RULED_OUT)
    rows &= draw.present & context.open
    weigh(family, ws, site, context, &query, rows, False, NULL)
    fill(ws, factors, family.n_components, family.n_logits, n_rows, 1)
    ws.kernels.softmax(joint, factors, family.n_logits, n_rows, joint, top, total)
    return rows


cdef double value_of(
    Family family, const Workspace* ws, const Site* site, const Context* context, int k, int r,
    double low, double high, double u,
) noexcept nogil:
    """A value within these limits, from the component or atom that the logits have chosen"""
    cdef const Part* part
    cdef double shift, t, near, far, scale, pad = family.pad
    cdef Logistic own
    cdef int p
    for p in range(family.n_parts):
        part, shift = &family.parts[p], context.shift[p][r]
        if 0 <= k - part.first_atom < part.n_atoms:
            return clamp(atom_at(family, part, shift, k - part.first_atom), low, high)
        if not part.first_component <= k < part.end_component:
            continue
        if in_tail(family, context, p, r, low, high, &near, &far, &scale):
            t = 1 / ((1 - u) / (scale + near) + u / (scale + far)) - scale - near - pad
            t = low + t if low > context.bounds[p].high[r] else high - t
            return clamp(on_grid(family, t), low, high)
        low = clamp(low, context.bounds[p].low[r], context.bounds[p].high[r])
        high = clamp(high, context.bounds[p].low[r], context.bounds[p].high[r])
        own = truncated(
            to_warped(part, latent_of(part, low - shift - pad, pad, False)),
            to_warped(part, latent_of(part, high - shift + pad, pad, True)),
            mean_of(family, ws, site, k, r), exp(log_scale_of(family, ws, site, k, r)),
        )
        return from_latent(family, part, shift, unwarped(&part.warp, at_level(&own, u)), low, high)
    return NAN


cdef void draw_values(
    Family family, Workspace* ws, const Site* site, const Draw* asked
) noexcept nogil:
    cdef Context context
    cdef Ranges limits
    cdef double[BLOCK] top, total, kept_top, kept_total
    cdef const char* z = family.prior(ws, site, ws.block.n_rows, &context, top, total)
    cdef double* values = values_of(ws, site.column)
    cdef uint32_t kept = 0
    cdef int r, k
    if asked.present:
        kept = confine(family, ws, site, &context, asked, z, &limits, kept_top, kept_total)
    for r in range(BLOCK):
        if not asked.rows >> r & 1:
            continue
        if not context.open >> r & 1:
            values[r] = NAN
            continue
        if kept >> r & 1:
            asked.log_weight[r] += kept_top[r] - top[r] + log(kept_total[r] / total[r])
        else:
            limits.low[r], limits.high[r] = -INFINITY, INFINITY
            if asked.present >> r & 1:
                asked.log_weight[r] += RULED_OUT
        k = choose(
            ws, plane(ws, site, JOINT if kept >> r & 1 else PRIOR), family.n_logits, r,
            &asked.streams[r],
        )
        values[r] = value_of(
            family, ws, site, &context, k, r, limits.low[r], limits.high[r],
            uniform(&asked.streams[r]),
        )


cdef void likeliest_atom(
    Family family, Workspace* ws, const Site* site, double* out
) noexcept nogil:
    cdef double[BLOCK] kept, best, log_p
    cdef double* values = values_of(ws, site.column)
    cdef int r, k
    memcpy(kept, values, sizeof(kept))
    memset(best, 0, sizeof(best))
    for k in range(family.parts[0].n_atoms):
        for r in range(BLOCK):
            values[r] = family.parts[0].atoms[k]
        evaluate(family, ws, site, log_p, NULL)
        for r in range(BLOCK):
            if k == 0 or log_p[r] > best[r]:
                out[r], best[r] = values[r], log_p[r]
    memcpy(values, kept, sizeof(kept))


cdef void write_guesses(
    Family family, Workspace* ws, const Site* site, uint32_t rows, double* out
) noexcept nogil:
    """The mean of the heavier part. A component's is that of a few evenly spaced quantiles."""
    if family.labelled:
        likeliest_atom(family, ws, site, out)
        return
    cdef Context context
    cdef double[BLOCK] top, total
    cdef double[MOST_PARTS] sums, masses
    cdef double share
    cdef int r, k, i, n, p
    family.prior(ws, site, ws.block.n_rows, &context, top, total)
    for r in range(BLOCK):
        sums[0] = sums[1] = masses[0] = masses[1] = 0
        for k in range(family.n_logits - family.missing if (rows & context.open) >> r & 1 else 0):
            share = read(plane(ws, site, PRIOR), k * BLOCK + r, ws.itemsize)
            n = QUANTILES if k < family.n_components and share > MINOR else 1
            p = family.parts[0].end_component <= k < family.n_components or (
                k >= family.parts[0].first_atom + family.parts[0].n_atoms
            )
            for i in range(n if share > 1e-25 else 0):
                masses[p] += share / n
                sums[p] += share / n * value_of(
                    family, ws, site, &context, k, r, -INFINITY, INFINITY, (i + 0.5) / n
                )
        p = masses[1] > masses[0]
        out[r] = sums[p] / masses[p] if masses[p] else nearest(family, context.bounds[0].low[r])
