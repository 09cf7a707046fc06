"""The mass that a number's head gives to a value or a range, and each outcome's share of it."""

from libc.math cimport NAN, exp, fabs, isnan, log1p
from libc.string cimport memcpy, memset

from nade._core.choices cimport RULED_OUT, fill
from nade._core.dispatch cimport Bins
from nade._core.families cimport (
    FACTORS, JOINT, PRIOR, as_read, atom_weight, atoms_near, is_off_grid,
)
from nade._core.parts cimport FAR, TIE, Part, latent_of, level_up_to, log_tail, to_warped
from nade._core.reals cimport read, write
from nade._core.sites cimport bytes_of, outputs_of, plane, values_of
from nade._core.warps cimport clamp, stretch_at


cdef void find_bins(
    Family family, int p, const Context* context, const Ranges* intervals, uint32_t rows, Bins* bins
) noexcept nogil:
    """A part's intervals and bounds on the warped scale. The other rows get a harmless one."""
    cdef const Part* part = &family.parts[p]
    cdef const Ranges* bounds = &context.bounds[p]
    cdef double[BLOCK] low, high, log_stretch
    cdef double shift, width, least = NAN, most = NAN, bottom = 0, top = 0, pad = family.pad
    cdef int r, n = 1 if bins.n_rows == 1 else BLOCK
    for r in range(n):
        if not rows >> r & 1:
            low[r] = high[r] = 0
            continue
        shift = context.shift[p][r]
        if least != bounds.low[r] - shift or most != bounds.high[r] - shift:
            least, most = bounds.low[r] - shift, bounds.high[r] - shift
            bottom = to_warped(part, latent_of(part, least - pad, pad, False))
            top = to_warped(part, latent_of(part, most + pad, pad, True))
        bins.floor[r], bins.ceiling[r] = bottom, top
        low[r] = latent_of(part, intervals.low[r] - shift - pad, pad, False)
        if not bins.point:
            high[r] = latent_of(part, intervals.high[r] - shift + pad, pad, True)
    family.doubles.warp(&part.warp, low, n, bins.low, &log_stretch[0] if bins.point else NULL)
    if not bins.point:
        family.doubles.warp(&part.warp, high, n, bins.high, NULL)
    for r in range(n):
        if not rows >> r & 1:
            bins.low[r] = bins.high[r] = 0
            bins.width[r], bins.floor[r], bins.ceiling[r] = 1, -1, 1
            continue
        bins.low[r] = clamp(bins.low[r], -FAR, FAR)
        bins.high[r] = bins.low[r] if bins.point else clamp(bins.high[r], -FAR, FAR)
        # The bounds were warped by other arithmetic, and must not fall inside by a rounding.
        bins.floor[r] = min(bins.floor[r], bins.low[r])
        bins.ceiling[r] = max(bins.ceiling[r], bins.high[r])
        bins.width[r] = bins.high[r] - bins.low[r]
        if bins.point:
            bins.width[r] = part.log_slope - family.parts[0].log_slope - log_stretch[r]
        elif bins.width[r] < 1e-6 * (1 + fabs(bins.low[r])):  # that has lost its digits
            width = intervals.high[r] - intervals.low[r] + 2 * pad
            bins.width[r] = (high[r] - low[r] if part.n_levels else width) / (
                stretch_at(&part.warp, low[r] + pad) * part.warp.spread * part.warp.deviation
            )


cdef void weigh(
    Family family, Workspace* ws, const Site* site, const Context* context, const Query* query,
    uint32_t rows, bint point, char* derivatives,
) noexcept nogil:
    """JOINT += the exponent, and FACTORS = the factor, of each component's mass on its part's
    interval in these rows, which is widened by half a step at each end. With `point`, of its
    density over the first part's slope at its origin."""
    cdef const char* means = outputs_of(ws, site) + bytes_of(ws, family.n_logits)
    cdef char* joint = plane(ws, site, JOINT)
    cdef Py_ssize_t at, to_scales = bytes_of(ws, family.n_components)
    cdef const Part* part
    cdef Bins bins
    cdef uint32_t own
    cdef int p, r, k, size = ws.itemsize
    # Deltas must be numbers in the spare rows too.
    bins.point, bins.n_rows = point, BLOCK if derivatives else ws.block.n_rows
    for p in range(family.n_parts):
        part, own = &family.parts[p], 0
        for r in range(ws.block.n_rows):
            if not rows >> r & 1 or isnan(context.shift[p][r]):
                continue
            own |= 1u << r
            for k in range(
                part.first_component, part.end_component if query.log_factor[p][r] else 0
            ):
                at = k * BLOCK + r
                write(joint, at, size, read(joint, at, size) + query.log_factor[p][r])
        find_bins(family, p, context, &query.intervals[p], own, &bins)
        k, at = part.first_component, bytes_of(ws, part.first_component)
        ws.kernels.logistic(
            &family.components[k], part.end_component - k, &bins, means + at,
            means + to_scales + at, ws.training, joint + at, plane(ws, site, FACTORS) + at,
            derivatives + at if derivatives else NULL,
            derivatives + to_scales + at if derivatives else NULL,
        )


cdef inline void ask_at(
    Family family, const Context* context, int p, int r, double y, double radius, Query* query
) noexcept nogil:
    """The bin around y, less what lies beyond the part's bounds. Once that would be less than
    the tail, the bin at the bound, times the tail."""
    cdef double low = context.bounds[p].low[r], high = context.bounds[p].high[r]
    cdef const Part* part = &family.parts[p]
    cdef double inside = clamp(y, low, high), distance = fabs(y - inside), tail = 0
    if distance:
        tail = log_tail(distance, part.low_tail if y < low else part.high_tail)
        if distance < (radius + 2 * family.pad) * (1 - exp(tail)):
            inside, tail = y, 0
    query.intervals[p].low[r] = max(inside - radius, low)
    query.intervals[p].high[r] = min(inside + radius, high)
    query.log_factor[p][r] = tail


cdef inline bint meet_atoms(
    Family family, Workspace* ws, const Site* site, const char* z, int p, int r, double shift,
    double y, bint exact,
) noexcept nogil:
    """Enters the part's atoms around y in JOINT and FACTORS. Returns whether one stands alone:
    with no bin, or off the grid, its mass cannot be added to a density."""
    cdef const Part* part = &family.parts[p]
    cdef int k, at, first, end, size = ws.itemsize
    cdef double weight
    first, end = atoms_near(family, part, y - shift)
    for k in range(first, end):
        if family.pad and part.atoms[k] == y and is_off_grid(family, part, k):
            first, end = k, k + 1
            break
    cdef bint alone = False
    for k in range(first, end):
        at, weight = (part.first_atom + k) * BLOCK + r, atom_weight(family, part, shift, k, y)
        if weight > (1 - 1e-6) * exact and read(z, at, size) > RULED_OUT / 2:
            write(plane(ws, site, JOINT), at, size, read(z, at, size))
            write(plane(ws, site, FACTORS), at, size, weight)
            alone = family.half_bin == 0 or is_off_grid(family, part, k)
    return alone


cdef uint32_t evaluate(
    Family family, Workspace* ws, const Site* site, double* log_p, char* derivatives
) noexcept nogil:
    """Writes log p or else the derivatives, with the logits' shares before (PRIOR) and after
    (JOINT) the value is seen. Returns the rows that count."""
    cdef Context context
    cdef Query query
    family.find_context(ws, &context)
    cdef const char* z = family.logits(ws, site, &context)
    cdef char* joint = plane(ws, site, JOINT)
    cdef char* factors = plane(ws, site, FACTORS)
    cdef double[BLOCK] top, total, joint_top, joint_total
    cdef double value, y, inside, outside, radius
    cdef uint32_t smooth = 0, counted = 0
    cdef int r, p, k, at, size = ws.itemsize, n = family.n_components
    cdef int n_rows = BLOCK if derivatives else ws.block.n_rows
    cdef bint alone, exact
    memcpy(joint, z, bytes_of(ws, n))
    fill(ws, joint, n, family.n_logits, n_rows, RULED_OUT)
    fill(ws, factors, n, family.n_logits, n_rows, 1)
    memset(log_p, 0, BLOCK * sizeof(double))
    for r in range(ws.block.n_rows):
        value = values_of(ws, site.column)[r]
        if not context.open >> r & 1 or (isnan(value) and not family.missing):
            continue
        counted |= 1u << r
        if isnan(value):
            at = (family.n_logits - 1) * BLOCK + r
            write(joint, at, size, read(z, at, size))
            continue
        y, alone = as_read(family, value), False
        if family.strict and value != y:
            log_p[r] = family.penalty
        inside = clamp(y, context.window.low[r], context.window.high[r])
        outside = fabs(y - inside)
        if outside > (family.half_bin + family.pad) * 2 * (1 - TIE):
            outside /= family.extent
            log_p[r] += family.penalty - 2 * log1p(outside)
            y = inside
        else:
            outside = 0
        # Levels may lie closer than a bin, so one that is hit exactly has only its own mass.
        exact = not family.half_bin or y == level_up_to(&family.parts[0], y)
        for p in range(family.n_parts):
            if isnan(context.shift[p][r]):
                continue
            radius = 0 if exact and p == 0 else family.half_bin - family.pad
            ask_at(family, &context, p, r, y, radius, &query)
            if not outside and family.parts[p].n_atoms:
                alone |= meet_atoms(family, ws, site, z, p, r, context.shift[p][r], y, exact)
        if not alone:
            smooth |= 1u << r
        if family.half_bin or not alone:
            log_p[r] -= family.log_unit if family.half_bin else -family.parts[0].log_slope
    weigh(family, ws, site, &context, &query, smooth, not family.half_bin, derivatives)
    for r in range(n_rows):
        for k in range(0 if smooth >> r & 1 else n):
            write(joint, k * BLOCK + r, size, RULED_OUT)
    cdef char* prior = plane(ws, site, PRIOR) if derivatives else NULL
    cdef char* posterior = joint if derivatives else NULL
    ws.kernels.softmax(z, NULL, family.n_logits, n_rows, prior, top, total)
    ws.kernels.softmax(joint, factors, family.n_logits, n_rows, posterior, joint_top, joint_total)
    if derivatives:
        return counted
    for r in range(n_rows):
        total[r] = joint_total[r] / total[r]
    family.doubles.logarithms(total, n_rows)
    for r in range(n_rows):
        if counted >> r & 1:
            log_p[r] += joint_top[r] - top[r] + total[r]
    return counted
