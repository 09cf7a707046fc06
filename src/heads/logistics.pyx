"""The head of a number. nade._networks.heads.Logistics defines it."""

cimport cython
from libc.math cimport NAN, exp, fabs, floor, isnan, log, log1p
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from nade._core.choices cimport (
    RULED_OUT, add_logit_divergence, choose, write_variances, write_weighted,
)
from nade._core.dispatch cimport BLOCK, Bins, Component
from nade._core.memory cimport Arena
from nade._core.reals cimport read, write
from nade._core.sites cimport (
    Draw, Head, Workspace, Site, bytes_of, values_of, deltas_of, outputs_of, plane,
)
from nade._core.streams cimport uniform
from nade._core.warps cimport Warp, clamp, stretch_at, unwarped, warped
from nade._core.windows cimport Window

cdef enum:
    MOST_PARTS = 2
    QUANTILES = 8
    LOGITS = 0  # the planes of the workspace's work
    PRIOR = 1
    JOINT = 2
    FACTORS = 3

# An outlier's input stops at this many deviations, and a warped value short of float32's end.
cdef double INPUT_LIMIT = 8, FAR = 1e15
# A logistic's Fisher information of its log scale, and the variance that sets that of its mean
cdef double SCALE_INFORMATION = 1.43, VARIANCE = 3
# In a mean, a component with less of the mass counts at its median.
cdef double MINOR = 0.01


cdef struct Part:
    Warp warp
    int n_parents, n_atoms, n_knots
    int first_component, end_component
    int first_atom  # among the logits
    int first_input  # of the site's: the warped value, then the knots, then the atoms
    double* parents
    double* coefficients
    double* atoms
    double* knots
    double* bin_widths  # [component], on the warped scale
    double log_slope  # of the warp, at its origin


# What the earlier variables of each row decide
cdef struct Context:
    uint32_t open  # the rows in which the variable has anything to say
    double low[BLOCK]
    double high[BLOCK]
    double shift[MOST_PARTS][BLOCK]  # NaN where a parent is missing


cdef double* copied(values, Arena arena) except NULL:
    cdef double* out = <double*>arena.take(len(values) * sizeof(double))
    for i, value in enumerate(values):
        out[i] = value
    return out


cdef inline int count_up_to(const double* ascending, int n, double x) noexcept nogil:
    cdef int i, count = 0
    for i in range(n):  # with no branch to mispredict
        count += ascending[i] <= x
    return count


cdef inline double sigmoid(double x) noexcept nogil:
    return 1 / (1 + exp(-x))


cdef inline double truncated_logistic(
    double low, double high, double mean, double scale, double u
) noexcept nogil:
    """The quantile at u or at 1 - u, from the side where that keeps its digits"""
    if low + high > 2 * mean:
        return -truncated_logistic(-high, -low, -mean, scale, u)
    # Beyond 40 scales the tail is exponential, so its shape no longer depends on the mean.
    mean = min(mean, high + 40 * scale)
    cdef double below = sigmoid((low - mean) / scale)
    cdef double p = below + u * (sigmoid((high - mean) / scale) - below)
    return clamp(mean + scale * log(p / (1 - p)), low, high)


@cython.final
cdef class Logistics(Head):
    cdef Arena arena
    cdef Window window
    cdef Part[MOST_PARTS] parts
    cdef Component* components
    cdef int n_parts, n_components, n_logits
    cdef bint missing, strict
    cdef double half_step, log_unit, penalty

    def __cinit__(self, head):
        self.arena, self.window, self.n_parts = Arena(), Window(head.window), len(head.parts)
        if not 0 < self.n_parts <= MOST_PARTS or not all(part.centres for part in head.parts):
            raise ValueError("a head has one or two parts, each with a component")
        self.n_logits = self.n_components = sum(len(part.centres) for part in head.parts)
        self.components = <Component*>self.arena.take(self.n_components * sizeof(Component))
        self.missing, self.strict, self.penalty = head.missing, head.strict, head.penalty
        self.half_step, self.log_unit = head.window.step / 2, head.log_unit
        for p, part in enumerate(head.parts):
            self.describe(&self.parts[p], part, self.parts[p - 1].end_component if p else 0)
        self.n_inputs += self.missing
        self.n_logits += self.missing
        self.n_outputs = self.n_logits + 2 * self.n_components

    cdef int describe(self, Part* own, part, int first) except -1:
        warp = part.warp
        own.warp = Warp(warp.origin, warp.spread, warp.low, warp.high, warp.mean, warp.deviation)
        own.log_slope = -log(own.warp.spread * own.warp.deviation)
        own.n_parents, own.n_atoms, own.n_knots = map(len, (part.parents, part.atoms, part.knots))
        own.parents = copied([variable for variable, _ in part.parents], self.arena)
        own.coefficients = copied([coefficient for _, coefficient in part.parents], self.arena)
        own.atoms, own.knots = copied(part.atoms, self.arena), copied(part.knots, self.arena)
        own.first_component, own.end_component = first, first + len(part.centres)
        own.first_atom, own.first_input = self.n_logits, self.n_inputs
        self.n_logits += own.n_atoms
        self.n_inputs += 1 + own.n_knots + own.n_atoms
        (least, most), widths = part.reach, []
        for k, (centre, unit, scale, finest, width) in enumerate(
            zip(part.centres, part.units, part.scales, part.finest, part.bin_widths, strict=True)
        ):
            self.components[first + k] = Component(
                centre, unit, least, most, log(scale), log(finest), log(part.widest)
            )
            widths.append(width)
        own.bin_widths = copied(widths, self.arena)
        return 0

    def check(self, n_columns):
        variables = self.window.variables_read()
        for p in range(self.n_parts):
            variables += [self.parts[p].parents[i] for i in range(self.parts[p].n_parents)]
        if not all(0 <= variable < n_columns for variable in variables):
            raise ValueError("a head reads a cell that the rows lack")

    cdef double nearest(self, double y) noexcept nogil:
        """On the grid. A tie is far from a half, where a mean of two variables would often fall."""
        cdef double step = self.window.grid.step, phase = self.window.grid.phase
        return phase + step * floor((y - phase) / step + 0.5003) if step else y

    cdef void find_context(self, const Workspace* ws, Context* context) noexcept nogil:
        cdef const Part* part
        cdef double shift
        cdef int r, p, i
        context.open = 0
        for r in range(ws.block.n_rows):
            context.low[r], context.high[r] = self.window.low, self.window.high
            if self.window.fixed or self.window.find(ws, r, &context.low[r], &context.high[r]):
                context.open |= 1u << r
            for p in range(self.n_parts):
                part, shift = &self.parts[p], 0
                for i in range(part.n_parents):
                    shift += part.coefficients[i] * values_of(ws, <int>part.parents[i])[r]
                if part.n_parents:
                    shift += self.window.clock_shift(ws, r) if p == 0 else 0
                context.shift[p][r] = shift

    cdef int atom_at(self, const Part* part, double shift, double y) noexcept nogil:
        """The atom that falls on the value y of the grid, or -1"""
        if part.n_atoms == 0:
            return -1
        cdef int k = count_up_to(part.atoms, part.n_atoms, y - shift + 0.9994 * self.half_step) - 1
        return k if k >= 0 and self.nearest(shift + part.atoms[k]) == y else -1

    cdef char* logits(self, Workspace* ws, const Site* site, const Context* context) noexcept nogil:
        """Less the parts whose parents are missing values, and the atoms that fall outside the
        window"""
        if self.window.fixed and self.n_parts == 1:
            return outputs_of(ws, site)
        cdef char* z = plane(ws, site, LOGITS)
        cdef const Part* part
        cdef int p, r, k
        memcpy(z, outputs_of(ws, site), bytes_of(ws, self.n_logits))
        for p in range(self.n_parts):
            part = &self.parts[p]
            for r in range(ws.block.n_rows):
                if isnan(context.shift[p][r]):
                    for k in range(part.first_component, part.end_component):
                        write(z, k * BLOCK + r, ws.itemsize, RULED_OUT)
                self.rule_out_atoms(
                    ws, part, context.shift[p][r], context.low[r], context.high[r], r, z
                )
        return z

    cdef void rule_out_atoms(
        self, const Workspace* ws, const Part* part, double shift, double low, double high, int r,
        char* z,
    ) noexcept nogil:
        cdef double first = low - shift - 1.0006 * self.half_step
        cdef double last = high - shift + 0.9994 * self.half_step
        cdef int k
        for k in range(part.n_atoms):
            if not first <= part.atoms[k] <= last:
                write(z, (part.first_atom + k) * BLOCK + r, ws.itemsize, RULED_OUT)

    cdef double to_warped(self, const Part* part, double residual) noexcept nogil:
        return clamp(warped(&part.warp, residual), -FAR, FAR)

    cdef void weigh(
        self, Workspace* ws, const Site* site, const Context* context, const double* lows,
        const double* highs, uint32_t rows, bint point, char* derivatives,
    ) noexcept nogil:
        """JOINT += the exponent, and FACTORS = the factor, of each component's mass on the values
        from lows to highs in these rows. With `point`, of its density over the first part's slope
        at its origin."""
        cdef const char* means = outputs_of(ws, site) + bytes_of(ws, self.n_logits)
        cdef Py_ssize_t at, to_scales = bytes_of(ws, self.n_components)
        cdef const Part* part
        cdef Bins bins
        cdef double shift, least = NAN, most = NAN, bottom = 0, top = 0, h = self.half_step
        cdef int p, r, k
        bins.point, bins.n_rows = point, BLOCK
        for p in range(self.n_parts):
            part, least = &self.parts[p], NAN
            for r in range(BLOCK):
                if not rows >> r & 1 or isnan(context.shift[p][r]):
                    bins.low[r] = bins.high[r] = 0
                    bins.width[r], bins.floor[r], bins.ceiling[r] = 1, -1, 1
                    continue
                shift = context.shift[p][r]
                if least != context.low[r] - shift or most != context.high[r] - shift:
                    least, most = context.low[r] - shift, context.high[r] - shift
                    bottom, top = self.to_warped(part, least - h), self.to_warped(part, most + h)
                bins.floor[r], bins.ceiling[r] = bottom, top
                bins.low[r] = bins.high[r] = self.to_warped(part, lows[r] - shift - h)
                if point:
                    bins.width[r] = part.log_slope - self.parts[0].log_slope
                    if part.warp.low < part.warp.high:
                        bins.width[r] -= log(stretch_at(&part.warp, lows[r] - shift))
                    continue
                bins.high[r] = self.to_warped(part, highs[r] - shift + h)
                bins.width[r] = bins.high[r] - bins.low[r]
                if bins.width[r] < 1e-6 * (1 + fabs(bins.low[r])):  # that has lost its digits
                    bins.width[r] = (highs[r] - lows[r] + 2 * h) / (
                        stretch_at(&part.warp, lows[r] - shift) * part.warp.spread
                        * part.warp.deviation
                    )
            k, at = part.first_component, bytes_of(ws, part.first_component)
            ws.kernels.logistic(
                &self.components[k], part.end_component - k, &bins, means + at,
                means + to_scales + at, ws.training, plane(ws, site, JOINT) + at,
                plane(ws, site, FACTORS) + at, derivatives + at if derivatives else NULL,
                derivatives + to_scales + at if derivatives else NULL,
            )

    cdef uint32_t evaluate(
        self, Workspace* ws, const Site* site, double* log_p, int* matches, char* derivatives
    ) noexcept nogil:
        """Writes log p, PRIOR, and in JOINT the posterior of the components and then of one atom
        for each part, whose logits are matches[part, row] or -1. Returns the rows that count."""
        cdef Context context
        self.find_context(ws, &context)
        cdef const char* z = self.logits(ws, site, &context)
        cdef char* joint = plane(ws, site, JOINT)
        cdef char* factors = plane(ws, site, FACTORS)
        cdef double[BLOCK] values, top, total, joint_top, joint_total
        cdef double variable, y, outside
        cdef uint32_t smooth = 0, counted = 0
        cdef int r, p, k, at, size = ws.itemsize, n = self.n_components
        memcpy(joint, z, bytes_of(ws, n))
        for r in range(BLOCK):
            variable, log_p[r] = values_of(ws, site.column)[r], 0
            for p in range(self.n_parts):
                matches[p * BLOCK + r] = -1
            if not context.open >> r & 1 or (isnan(variable) and not self.missing):
                continue
            counted |= 1u << r
            if isnan(variable):
                matches[r] = self.n_logits - 1
                continue
            y = self.nearest(variable)
            values[r] = clamp(y, context.low[r], context.high[r])
            outside = fabs(y - values[r])
            if outside > self.half_step:
                outside /= self.window.high - self.window.low + 2 * self.half_step
                log_p[r] = self.penalty - 2 * log1p(outside)
            else:
                for p in range(self.n_parts):
                    k = self.atom_at(&self.parts[p], context.shift[p][r], y)
                    matches[p * BLOCK + r] = self.parts[p].first_atom + k if k >= 0 else -1
            if self.strict and variable != y:
                log_p[r] += self.penalty
            # On a grid, a value has its atom and its bin's mass. Otherwise an atom stands alone.
            if self.half_step or matches[r] < 0:
                smooth |= 1u << r
                log_p[r] -= self.log_unit if self.half_step else -self.parts[0].log_slope
        self.weigh(ws, site, &context, values, values, smooth, not self.half_step, derivatives)
        for r in range(BLOCK):
            for k in range(0 if smooth >> r & 1 else n):
                write(joint, k * BLOCK + r, size, RULED_OUT)
            for p in range(self.n_parts):
                at, k = (n + p) * BLOCK + r, matches[p * BLOCK + r]
                write(joint, at, size, read(z, k * BLOCK + r, size) if k >= 0 else RULED_OUT)
                write(factors, at, size, 1)
        ws.kernels.softmax(z, NULL, self.n_logits, plane(ws, site, PRIOR), top, total)
        ws.kernels.softmax(joint, factors, n + self.n_parts, joint, joint_top, joint_total)
        for r in range(0 if derivatives else ws.block.n_rows):
            if counted >> r & 1:
                log_p[r] += joint_top[r] - top[r] + log(joint_total[r] / total[r])
        return counted

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        """For each part: the warped value, its shares of the two knots around it, and its atom"""
        cdef uint32_t* active = ws.block.active + site.first_input
        cdef double* inputs = ws.block.inputs + <Py_ssize_t>site.first_input * BLOCK
        cdef const Part* part
        cdef Context context
        cdef double y, t, share
        cdef int r, p, j, k
        self.find_context(ws, &context)
        memset(active, 0, self.n_inputs * sizeof(uint32_t))
        for r in range(ws.block.n_rows):
            y = self.nearest(values_of(ws, site.column)[r])
            if isnan(y) and self.missing:
                active[self.n_inputs - 1] |= 1u << r
            for p in range(self.n_parts):
                part = &self.parts[p]
                if isnan(y - context.shift[p][r]):
                    continue
                j, t = part.first_input, self.to_warped(part, y - context.shift[p][r])
                active[j] |= 1u << r
                inputs[j * BLOCK + r] = clamp(t, -INPUT_LIMIT, INPUT_LIMIT)
                if part.n_knots > 1:
                    k = max(count_up_to(part.knots, part.n_knots - 1, t), 1) - 1
                    share = clamp((t - part.knots[k]) / (part.knots[k + 1] - part.knots[k]), 0, 1)
                    inputs[(j + k + 1) * BLOCK + r] = 1 - share
                    inputs[(j + k + 2) * BLOCK + r] = share
                    active[j + k + 1] |= <uint32_t>(share < 1) << r
                    active[j + k + 2] |= <uint32_t>(share > 0) << r
                k = self.atom_at(part, context.shift[p][r], y)
                if k >= 0:
                    active[j + 1 + part.n_knots + k] |= 1u << r

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        cdef int[MOST_PARTS * BLOCK] matches
        self.evaluate(ws, site, log_p, matches, NULL)

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef char* deltas = deltas_of(ws, site)
        cdef char* derivatives = deltas + bytes_of(ws, self.n_logits)
        cdef const char* posterior = plane(ws, site, JOINT)
        cdef int[MOST_PARTS * BLOCK] matches
        cdef double[BLOCK] log_p, own, negated
        cdef uint32_t counted = self.evaluate(ws, site, log_p, matches, derivatives)
        cdef int r, p, k, i, size = ws.itemsize, n = self.n_components * BLOCK
        cdef double share
        for r in range(BLOCK):
            own[r] = weight[r] if counted >> r & 1 else 0
            negated[r] = -own[r]
        write_weighted(ws, plane(ws, site, PRIOR), negated, self.n_logits, deltas)
        for k in range(self.n_components):
            for r in range(BLOCK):
                i = k * BLOCK + r
                share = read(posterior, i, size)
                share = own[r] * share if share > 1e-25 else 0
                write(deltas, i, size, read(deltas, i, size) + share)
                write(derivatives, i, size, share * read(derivatives, i, size))
                write(derivatives, n + i, size, share * read(derivatives, n + i, size))
        for p in range(self.n_parts):
            for r in range(BLOCK):
                i = matches[p * BLOCK + r] * BLOCK + r
                if i >= 0:
                    share = own[r] * read(posterior, n + p * BLOCK + r, size)
                    write(deltas, i, size, read(deltas, i, size) + share)

    cdef char* prior(
        self, Workspace* ws, const Site* site, Context* context, double* top, double* total
    ) noexcept nogil:
        """Writes PRIOR, and returns the logits."""
        self.find_context(ws, context)
        cdef char* z = self.logits(ws, site, context)
        ws.kernels.softmax(z, NULL, self.n_logits, plane(ws, site, PRIOR), top, total)
        return z

    cdef double mean_of(self, const Workspace* ws, const Site* site, int k, int r) noexcept nogil:
        cdef const Component* c = &self.components[k]
        cdef int at = (self.n_logits + k) * BLOCK + r
        cdef double z = read(outputs_of(ws, site), at, ws.itemsize)
        return clamp(c.centre + c.unit * z, c.least_mean, c.most_mean)

    cdef double log_scale_of(
        self, const Workspace* ws, const Site* site, int k, int r
    ) noexcept nogil:
        cdef const Component* c = &self.components[k]
        cdef int at = (self.n_logits + self.n_components + k) * BLOCK + r
        cdef double z = read(outputs_of(ws, site), at, ws.itemsize)
        return clamp(c.log_scale + z, c.least_log_scale, c.most_log_scale)

    cdef double precision_of(self, int k, double log_scale) noexcept nogil:
        """The information of a mean. Nothing can be learnt of it beyond the width of a bin."""
        cdef const Part* part = &self.parts[k >= self.parts[0].end_component]
        cdef double width = part.bin_widths[k - part.first_component]
        return 1 / (VARIANCE * exp(2 * log_scale) + width * width / 12)

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        """What it would be if the component were observed, which bounds the true one"""
        cdef Context context
        cdef double[BLOCK] top, total, own
        cdef char* deltas = deltas_of(ws, site)
        cdef int r, k, at, size = ws.itemsize
        cdef double share
        self.prior(ws, site, &context, top, total)
        for r in range(BLOCK):
            own[r] = weight[r] if context.open >> r & 1 else 0
        write_variances(ws, plane(ws, site, PRIOR), own, self.n_logits, deltas)
        for k in range(self.n_components):
            for r in range(BLOCK):
                share = own[r] * read(plane(ws, site, PRIOR), k * BLOCK + r, size)
                at = (self.n_logits + k) * BLOCK + r
                write(deltas, at + self.n_components * BLOCK, size, share * SCALE_INFORMATION)
                share *= self.components[k].unit ** 2
                write(
                    deltas, at, size,
                    share * self.precision_of(k, self.log_scale_of(ws, site, k, r)),
                )

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        """With the component observed, and each mean's move taken at the narrower of its scales"""
        cdef Context context
        cdef double[BLOCK] top, sums, own
        cdef const char* z = self.prior(ws, site, &context, top, sums)
        cdef const char* other_z = self.prior(other, site, &context, top, sums)
        cdef const char* p = plane(ws, site, PRIOR)
        cdef const char* other_p = plane(other, site, PRIOR)
        cdef double before, after, move, share
        cdef int r, k, size = ws.itemsize
        memset(own, 0, sizeof(own))
        add_logit_divergence(ws, z, p, other_z, other_p, self.n_logits, own)
        for r in range(ws.block.n_rows):
            for k in range(self.n_components):
                before = self.log_scale_of(ws, site, k, r)
                after = self.log_scale_of(other, site, k, r)
                move = self.mean_of(ws, site, k, r) - self.mean_of(other, site, k, r)
                share = (read(p, k * BLOCK + r, size) + read(other_p, k * BLOCK + r, size)) / 2
                own[r] += share * (
                    move * move * self.precision_of(k, min(before, after))
                    + SCALE_INFORMATION * (before - after) ** 2
                )
            total[r] += own[r] if context.open >> r & 1 else 0

    cdef uint32_t confine(
        self, Workspace* ws, const Site* site, const Context* context, const Draw* draw,
        const char* z, double* lows, double* highs, double* top, double* total,
    ) noexcept nogil:
        """JOINT = the shares of the logits, given that the variable is not missing and within the
        limits. Returns the rows in which that can be."""
        cdef char* joint = plane(ws, site, JOINT)
        cdef uint32_t rows = 0
        cdef int r, p, k, size = ws.itemsize
        memcpy(joint, z, bytes_of(ws, self.n_logits))
        for r in range(ws.block.n_rows):
            lows[r] = max(context.low[r], draw.low[r])
            highs[r] = min(context.high[r], draw.high[r])
            rows |= <uint32_t>(lows[r] <= highs[r] + self.half_step) << r
            for p in range(self.n_parts):
                self.rule_out_atoms(
                    ws, &self.parts[p], context.shift[p][r], lows[r], highs[r], r, joint
                )
            if self.missing:
                write(joint, (self.n_logits - 1) * BLOCK + r, size, RULED_OUT)
        rows &= draw.present & context.open
        self.weigh(ws, site, context, lows, highs, rows, False, NULL)
        for k in range(self.n_components * BLOCK, self.n_logits * BLOCK):
            write(plane(ws, site, FACTORS), k, size, 1)
        ws.kernels.softmax(joint, plane(ws, site, FACTORS), self.n_logits, joint, top, total)
        return rows

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        cdef Context context
        cdef double[BLOCK] top, total, kept_top, kept_total, lows, highs
        cdef const char* z = self.prior(ws, site, &context, top, total)
        cdef double* variables = values_of(ws, site.column)
        cdef uint32_t kept = 0
        cdef int r, k
        if draw.present:
            kept = self.confine(ws, site, &context, draw, z, lows, highs, kept_top, kept_total)
        for r in range(BLOCK):
            if not draw.rows >> r & 1:
                continue
            if not context.open >> r & 1:
                variables[r] = NAN
                continue
            if kept >> r & 1:
                draw.log_weight[r] += kept_top[r] - top[r] + log(kept_total[r] / total[r])
            else:
                lows[r], highs[r] = context.low[r], context.high[r]
                if draw.present >> r & 1:
                    draw.log_weight[r] += RULED_OUT
            k = choose(
                ws, plane(ws, site, JOINT if kept >> r & 1 else PRIOR), self.n_logits, r,
                &draw.streams[r],
            )
            variables[r] = self.value_of(
                ws, site, &context, k, r, lows[r], highs[r], uniform(&draw.streams[r])
            )

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        """Each component's mean is that of a few evenly spaced quantiles."""
        cdef Context context
        cdef double[BLOCK] top, total
        cdef double share, mass
        cdef int r, k, i, n
        self.prior(ws, site, &context, top, total)
        for r in range(BLOCK):
            out[r] = mass = 0
            for k in range(self.n_logits - self.missing if (rows & context.open) >> r & 1 else 0):
                share = read(plane(ws, site, PRIOR), k * BLOCK + r, ws.itemsize)
                n = QUANTILES if k < self.n_components and share > MINOR else 1
                for i in range(n if share > 1e-25 else 0):
                    mass += share / n
                    out[r] += share / n * self.value_of(
                        ws, site, &context, k, r, context.low[r], context.high[r], (i + 0.5) / n
                    )
            out[r] = out[r] / mass if mass else self.nearest(context.low[r])

    cdef double value_of(
        self, const Workspace* ws, const Site* site, const Context* context, int k, int r,
        double low, double high, double u,
    ) noexcept nogil:
        """A value from the component, atom or gap that the logits have chosen"""
        cdef const Part* part
        cdef double shift, t, step = 2 * self.half_step, phase = self.window.grid.phase
        cdef int p
        for p in range(self.n_parts):
            part, shift = &self.parts[p], context.shift[p][r]
            if 0 <= k - part.first_atom < part.n_atoms:
                return clamp(self.nearest(shift + part.atoms[k - part.first_atom]), low, high)
            if part.first_component <= k < part.end_component:
                t = truncated_logistic(
                    self.to_warped(part, low - shift - self.half_step),
                    self.to_warped(part, high - shift + self.half_step),
                    self.mean_of(ws, site, k, r), exp(self.log_scale_of(ws, site, k, r)),
                    u,
                )
                t = shift + unwarped(&part.warp, t)
                if step:
                    t = phase + step * floor((t - phase) / step + 0.5)
                return clamp(t, low, high)
        return NAN
