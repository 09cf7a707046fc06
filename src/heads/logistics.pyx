"""The head of a number. nade._networks.logistics.Logistics defines it."""

cimport cython
from libc.math cimport INFINITY, NAN, exp, fabs, floor, isnan, log, log1p
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from nade._core.choices cimport (
    RULED_OUT, add_logit_divergence, choose, write_variances, write_weighted,
)
from nade._core.dispatch cimport BLOCK, Bins, Component
from nade._core.memory cimport Arena
from nade._core.parts cimport (
    TIE, Part, copied, count_up_to, latent_of, level_up_to, log_tail, nearest_on, residual_of,
    shift_of, to_warped,
)
from nade._core.quantiles cimport (
    Atom, Conditional, Logistic, Weighted, at_level, cumulative, quantile, truncated,
)
from nade._core.reals cimport read, write
from nade._core.sites cimport (
    Draw, Head, Nodes, Site, Workspace, bytes_of, deltas_of, outputs_of, plane, values_of,
)
from nade._core.streams cimport uniform
from nade._core.warps cimport Warp, clamp, stretch_at, unwarped
from nade._core.windows cimport Window

cdef enum:
    MOST_PARTS = 2
    QUANTILES = 8
    LOGITS = 0  # the planes of the workspace's work
    PRIOR = 1
    JOINT = 2
    FACTORS = 3

ROUNDS_UP = TIE  # for Window.nearest
# An outlier's input stops at this many deviations.
cdef double INPUT_LIMIT = 8
# A logistic's Fisher information of its log scale, and the variance that sets that of its mean
cdef double SCALE_INFORMATION = 1.43, VARIANCE = 3
# In a mean, a component with less of the mass counts at its median.
cdef double MINOR = 0.01


cdef struct Ranges:
    double low[BLOCK]
    double high[BLOCK]


# What the earlier variables of each row decide
cdef struct Context:
    uint32_t open  # the rows in which the variable has anything to say
    Ranges window
    double shift[MOST_PARTS][BLOCK]  # NaN where the part is left out
    Ranges bounds[MOST_PARTS]  # of each part's components


# For each part, the intervals whose masses are asked for, and a term to add to their logarithms
cdef struct Query:
    Ranges intervals[MOST_PARTS]
    double log_factor[MOST_PARTS][BLOCK]


@cython.final
cdef class Logistics(Head):
    cdef Arena arena
    cdef Window window
    cdef Part[MOST_PARTS] parts
    cdef Component* components
    cdef int n_parts, n_components, n_logits
    cdef bint missing, strict, labelled, rounded, exact
    cdef double pad, half_bin  # half of the grid's step, and of the bin that a score averages over
    cdef double log_unit, penalty, extent

    def __cinit__(self, head):
        self.arena, self.window, self.n_parts = Arena(), Window(head.window), len(head.parts)
        if not 0 < self.n_parts <= MOST_PARTS or not all(part.centres for part in head.parts):
            raise ValueError("a head has one or two parts, each with a component")
        self.n_logits = self.n_components = sum(len(part.centres) for part in head.parts)
        self.components = <Component*>self.arena.take(self.n_components * sizeof(Component))
        self.missing, self.strict, self.penalty = head.missing, head.strict, head.penalty
        self.rounded, self.exact = head.strict or head.rounded, head.exact and self.n_parts == 2
        self.pad, self.half_bin = head.window.step / 2, head.bin_width / 2
        self.log_unit, self.labelled, self.extent = head.log_unit, head.labelled, head.extent
        for p, part in enumerate(head.parts):
            self.describe(&self.parts[p], part, self.parts[p - 1].end_component if p else 0)
        self.n_inputs += self.missing
        self.n_logits += self.missing
        self.n_outputs = self.n_logits + 2 * self.n_components

    cdef int describe(self, Part* own, part, int first) except -1:
        warp, (least, most) = part.warp, part.reach
        if len(part.edges) != 2 * len(part.levels) or len(part.keys) != len(part.entries):
            raise ValueError("a level has two edges, and a key one entry")
        own.warp = Warp(warp.origin, warp.spread, warp.low, warp.high, warp.mean, warp.deviation)
        own.log_slope = -log(own.warp.spread * own.warp.deviation)
        own.n_parents, own.n_atoms, own.n_knots = map(len, (part.parents, part.atoms, part.knots))
        own.n_keys, own.n_levels, own.factor = len(part.keys), len(part.levels), part.factor
        own.parents = copied([variable for variable, _ in part.parents], self.arena)
        own.coefficients = copied([coefficient for _, coefficient in part.parents], self.arena)
        own.keys, own.entries = copied(part.keys, self.arena), copied(part.entries, self.arena)
        own.levels, own.edges = copied(part.levels, self.arena), copied(part.edges, self.arena)
        own.atoms, own.knots = copied(part.atoms, self.arena), copied(part.knots, self.arena)
        (own.low, own.high), (own.low_tail, own.high_tail) = part.bounds, part.tails
        own.least_input = max(least, -INPUT_LIMIT) if part.held else -INPUT_LIMIT
        own.most_input = min(most, INPUT_LIMIT) if part.held else INPUT_LIMIT
        own.least_atom, own.most_atom = part.end_atoms
        own.first_component, own.end_component = first, first + len(part.centres)
        own.first_atom, own.first_input = self.n_logits, self.n_inputs
        self.n_logits += own.n_atoms
        self.n_inputs += 1 + own.n_knots + own.n_atoms
        widths = []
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
            raise ValueError("a head reads a variable that the rows lack")

    cdef double nearest(self, double y) noexcept nogil:
        """On the grid"""
        return nearest_on(y, self.window.grid.step, self.window.grid.phase)

    cdef double as_read(self, double value) noexcept nogil:
        """The nearest on the grid, or level, for a whole number and within float32's rounding"""
        cdef double y = self.nearest(value), slack = 2e-7 * fabs(value) + 1e-9 * self.half_bin
        slack = min(slack, 0.1 * self.half_bin)
        if self.half_bin and not self.pad:
            y = level_up_to(&self.parts[0], value + slack)
        return y if self.rounded or fabs(y - value) <= slack else value

    cdef bint is_off_grid(self, const Part* part, int k) noexcept nogil:
        cdef double atom = part.atoms[k]
        return not part.n_parents and fabs(self.nearest(atom) - atom) > 1e-3 * self.pad

    cdef double shift(self, const Workspace* ws, int p, int r) noexcept nogil:
        if self.parts[p].n_parents == 0:
            return 0
        return shift_of(&self.parts[p], ws, r) + (self.window.clock_shift(ws, r) if p == 0 else 0)

    cdef void find_context(self, const Workspace* ws, Context* context) noexcept nogil:
        cdef const Part* part
        cdef double shift, low, high, least, most
        cdef int r, p
        context.open = 0
        for r in range(ws.block.n_rows):
            least, most = self.window.low, self.window.high
            if self.window.fixed or self.window.find(ws, r, &least, &most):
                context.open |= 1u << r
            context.window.low[r], context.window.high[r] = least, most
            for p in range(self.n_parts):
                part, shift = &self.parts[p], self.shift(ws, p, r)
                low, high = part.low, part.high
                if part.n_parents:
                    low, high = self.nearest(shift + low), self.nearest(shift + high)
                if low > most + self.pad or high < least - self.pad:
                    # The first part must say something, so its bounds slide into the window.
                    shift = NAN if p else shift
                    low, high = (
                        (most - (high - low), most) if low > most else (least, least + (high - low))
                    )
                low, high = clamp(low, least, most), clamp(high, least, most)
                if p == 0 and low <= self.window.last and self.window.first <= high:
                    low, high = max(low, self.window.first), min(high, self.window.last)
                context.shift[p][r] = shift
                context.bounds[p].low[r], context.bounds[p].high[r] = low, high

    cdef double atom(self, const Part* part, double shift, int k) noexcept nogil:
        return self.nearest(shift + part.atoms[k]) if part.n_parents else part.atoms[k]

    cdef double kernel(self, const Part* part, double shift, int k, double y) noexcept nogil:
        """Atom k's weight at y: a triangle, 1 there and 0 a bin away, whose area is one bin"""
        cdef double distance = fabs(y - self.atom(part, shift, k))
        if distance == 0 or self.half_bin == 0 or self.is_off_grid(part, k):
            return distance == 0
        cdef double weight = 1 - distance / (2 * self.half_bin)
        return 0 if weight < 1e-6 else 1 if weight > 1 - 1e-6 else weight

    cdef (int, int) atoms_near(self, const Part* part, double residual) noexcept nogil:
        cdef double radius = 3 * self.half_bin
        cdef int end = count_up_to(part.atoms, part.n_atoms, residual + radius), first = end
        while first > 0 and part.atoms[first - 1] >= residual - radius:
            first -= 1
        return first, end

    cdef char* logits(self, Workspace* ws, const Site* site, const Context* context) noexcept nogil:
        """Less the parts that are left out, and the atoms that fall outside the window"""
        if self.window.fixed and self.n_parts == 1:
            return outputs_of(ws, site)
        cdef char* z = plane(ws, site, LOGITS)
        cdef const Part* part
        cdef double low, high
        cdef int p, r, k, at
        memcpy(z, outputs_of(ws, site), bytes_of(ws, self.n_logits))
        for p in range(self.n_parts):
            part = &self.parts[p]
            for r in range(ws.block.n_rows):
                if isnan(context.shift[p][r]):
                    for k in range(part.first_component, part.end_component):
                        write(z, k * BLOCK + r, ws.itemsize, RULED_OUT)
                low, high = context.window.low[r], context.window.high[r]
                if part.n_parents:
                    low, high = context.bounds[p].low[r], context.bounds[p].high[r]
                elif not self.window.orders.shape[0]:
                    continue
                self.rule_out_atoms(ws, part, context.shift[p][r], low, high, r, z)
        for r in range(ws.block.n_rows if self.exact else 0):
            if not isnan(context.shift[1][r]) and (
                context.bounds[1].low[r] > context.bounds[0].high[r]
                or context.bounds[1].high[r] < context.bounds[0].low[r]
            ):
                for k in range(self.n_logits):
                    if k < self.parts[0].end_component or (
                        self.n_components <= k < self.parts[1].first_atom
                    ):
                        at = k * BLOCK + r
                        write(z, at, ws.itemsize, read(z, at, ws.itemsize) + self.penalty)
        return z

    cdef void rule_out_atoms(
        self, const Workspace* ws, const Part* part, double shift, double low, double high, int r,
        char* z,
    ) noexcept nogil:
        cdef double first = low - shift - 2 * TIE * self.pad
        cdef double last = high - shift + 2 * (1 - TIE) * self.pad
        cdef int k
        for k in range(part.n_atoms):
            if not first <= part.atoms[k] <= last:
                write(z, (part.first_atom + k) * BLOCK + r, ws.itemsize, RULED_OUT)

    cdef void weigh(
        self, Workspace* ws, const Site* site, const Context* context, const Query* query,
        uint32_t rows, bint point, char* derivatives,
    ) noexcept nogil:
        """JOINT += the exponent, and FACTORS = the factor, of each component's mass on its part's
        interval in these rows, which is widened by half a step at each end. With `point`, of its
        density over the first part's slope at its origin."""
        cdef const char* means = outputs_of(ws, site) + bytes_of(ws, self.n_logits)
        cdef char* joint = plane(ws, site, JOINT)
        cdef Py_ssize_t at, to_scales = bytes_of(ws, self.n_components)
        cdef const Part* part
        cdef const Ranges* bounds
        cdef Bins bins
        cdef double shift, low, high, width, least = NAN, most = NAN, bottom = 0, top = 0
        cdef double pad = self.pad
        cdef int p, r, k, size = ws.itemsize
        # Deltas must be numbers in the spare rows too.
        bins.point, bins.n_rows = point, BLOCK if derivatives else ws.block.n_rows
        for p in range(self.n_parts):
            part, least = &self.parts[p], NAN
            bounds = &context.bounds[p]
            for r in range(BLOCK):
                if not rows >> r & 1 or isnan(context.shift[p][r]):
                    bins.low[r] = bins.high[r] = 0
                    bins.width[r], bins.floor[r], bins.ceiling[r] = 1, -1, 1
                    continue
                shift = context.shift[p][r]
                if least != bounds.low[r] - shift or most != bounds.high[r] - shift:
                    least, most = bounds.low[r] - shift, bounds.high[r] - shift
                    bottom = to_warped(part, latent_of(part, least - pad, pad, False))
                    top = to_warped(part, latent_of(part, most + pad, pad, True))
                bins.floor[r], bins.ceiling[r] = bottom, top
                for k in range(
                    part.first_component, part.end_component if query.log_factor[p][r] else 0
                ):
                    at = k * BLOCK + r
                    write(joint, at, size, read(joint, at, size) + query.log_factor[p][r])
                low, high = query.intervals[p].low[r], query.intervals[p].high[r]
                width = high - low + 2 * pad
                low = latent_of(part, low - shift - pad, pad, False)
                bins.low[r] = bins.high[r] = to_warped(part, low)
                if point:
                    bins.width[r] = part.log_slope - self.parts[0].log_slope
                    if part.warp.low < part.warp.high:
                        bins.width[r] -= log(stretch_at(&part.warp, low))
                    continue
                high = latent_of(part, high - shift + pad, pad, True)
                bins.high[r] = to_warped(part, high)
                bins.width[r] = bins.high[r] - bins.low[r]
                if bins.width[r] < 1e-6 * (1 + fabs(bins.low[r])):  # that has lost its digits
                    bins.width[r] = (high - low if part.n_levels else width) / (
                        stretch_at(&part.warp, low + pad) * part.warp.spread * part.warp.deviation
                    )
            k, at = part.first_component, bytes_of(ws, part.first_component)
            ws.kernels.logistic(
                &self.components[k], part.end_component - k, &bins, means + at,
                means + to_scales + at, ws.training, joint + at, plane(ws, site, FACTORS) + at,
                derivatives + at if derivatives else NULL,
                derivatives + to_scales + at if derivatives else NULL,
            )

    cdef void ask_at(
        self, const Context* context, int p, int r, double y, double radius, Query* query
    ) noexcept nogil:
        """The bin around y, less what lies beyond the part's bounds. Once that would be less than
        the tail, the bin at the bound, times the tail."""
        cdef double low = context.bounds[p].low[r], high = context.bounds[p].high[r]
        cdef const Part* part = &self.parts[p]
        cdef double inside = clamp(y, low, high), distance = fabs(y - inside), tail = 0
        if distance:
            tail = log_tail(distance, part.low_tail if y < low else part.high_tail)
            if distance < (radius + 2 * self.pad) * (1 - exp(tail)):
                inside, tail = y, 0
        query.intervals[p].low[r] = max(inside - radius, low)
        query.intervals[p].high[r] = min(inside + radius, high)
        query.log_factor[p][r] = tail

    cdef bint meet_atoms(
        self, Workspace* ws, const Site* site, const char* z, int p, int r, double shift, double y,
        bint exact,
    ) noexcept nogil:
        """Enters the part's atoms around y in JOINT and FACTORS. Returns whether one stands alone:
        with no bin, or off the grid, its mass cannot be added to a density."""
        cdef const Part* part = &self.parts[p]
        cdef int k, at, first, end, size = ws.itemsize
        cdef double weight
        first, end = self.atoms_near(part, y - shift)
        for k in range(first, end):
            if self.pad and part.atoms[k] == y and self.is_off_grid(part, k):
                first, end = k, k + 1
                break
        cdef bint alone = False
        for k in range(first, end):
            at, weight = (part.first_atom + k) * BLOCK + r, self.kernel(part, shift, k, y)
            if weight > (1 - 1e-6) * exact and read(z, at, size) > RULED_OUT / 2:
                write(plane(ws, site, JOINT), at, size, read(z, at, size))
                write(plane(ws, site, FACTORS), at, size, weight)
                alone = self.half_bin == 0 or self.is_off_grid(part, k)
        return alone

    cdef uint32_t evaluate(
        self, Workspace* ws, const Site* site, double* log_p, char* derivatives
    ) noexcept nogil:
        """Writes log p, and the logits' shares before (PRIOR) and after (JOINT) the value is seen.
        Returns the rows that count."""
        cdef Context context
        cdef Query query
        self.find_context(ws, &context)
        cdef const char* z = self.logits(ws, site, &context)
        cdef char* joint = plane(ws, site, JOINT)
        cdef char* factors = plane(ws, site, FACTORS)
        cdef double[BLOCK] top, total, joint_top, joint_total
        cdef double value, y, inside, outside, radius
        cdef uint32_t smooth = 0, counted = 0
        cdef int r, p, k, at, size = ws.itemsize, n = self.n_components
        cdef bint alone, exact
        memcpy(joint, z, bytes_of(ws, n))
        for at in range(n * BLOCK, self.n_logits * BLOCK):
            write(joint, at, size, RULED_OUT)
            write(factors, at, size, 1)
        for r in range(BLOCK):
            value, log_p[r] = values_of(ws, site.column)[r], 0
            if not context.open >> r & 1 or (isnan(value) and not self.missing):
                continue
            counted |= 1u << r
            if isnan(value):
                at = (self.n_logits - 1) * BLOCK + r
                write(joint, at, size, read(z, at, size))
                continue
            y, alone = self.as_read(value), False
            if self.strict and value != y:
                log_p[r] = self.penalty
            inside = clamp(y, context.window.low[r], context.window.high[r])
            outside = fabs(y - inside)
            if outside > (self.half_bin + self.pad) * 2 * (1 - TIE):
                outside /= self.extent
                log_p[r] += self.penalty - 2 * log1p(outside)
                y = inside
            else:
                outside = 0
            # Levels may lie closer than a bin, so one that is hit exactly has only its own mass.
            exact = not self.half_bin or y == level_up_to(&self.parts[0], y)
            for p in range(self.n_parts):
                if isnan(context.shift[p][r]):
                    continue
                radius = 0 if exact and p == 0 else self.half_bin - self.pad
                self.ask_at(&context, p, r, y, radius, &query)
                if not outside:
                    alone |= self.meet_atoms(ws, site, z, p, r, context.shift[p][r], y, exact)
            if not alone:
                smooth |= 1u << r
            if self.half_bin or not alone:
                log_p[r] -= self.log_unit if self.half_bin else -self.parts[0].log_slope
        self.weigh(ws, site, &context, &query, smooth, not self.half_bin, derivatives)
        for r in range(BLOCK):
            for k in range(0 if smooth >> r & 1 else n):
                write(joint, k * BLOCK + r, size, RULED_OUT)
        ws.kernels.softmax(z, NULL, self.n_logits, plane(ws, site, PRIOR), top, total)
        ws.kernels.softmax(joint, factors, self.n_logits, joint, joint_top, joint_total)
        for r in range(0 if derivatives else ws.block.n_rows):
            if counted >> r & 1:
                log_p[r] += joint_top[r] - top[r] + log(joint_total[r] / total[r])
        return counted

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        """For each part: the warped value, and its shares of the knots and the atoms around it"""
        cdef uint32_t* active = ws.block.active + site.first_input
        cdef double* inputs = ws.block.inputs + <Py_ssize_t>site.first_input * BLOCK
        cdef const Part* part
        cdef double y, shift, held, t, share
        cdef int r, p, j, k, first, end
        memset(active, 0, self.n_inputs * sizeof(uint32_t))
        for r in range(ws.block.n_rows):
            y = self.as_read(values_of(ws, site.column)[r])
            if isnan(y) and self.missing:
                active[self.n_inputs - 1] |= 1u << r
            for p in range(self.n_parts):
                part, shift = &self.parts[p], self.shift(ws, p, r)
                if isnan(y - shift):
                    continue
                j, t = part.first_input, to_warped(part, y - shift)
                active[j] |= 1u << r
                inputs[j * BLOCK + r] = clamp(t, part.least_input, part.most_input)
                if part.n_knots > 1:
                    k = max(count_up_to(part.knots, part.n_knots - 1, t), 1) - 1
                    share = clamp((t - part.knots[k]) / (part.knots[k + 1] - part.knots[k]), 0, 1)
                    inputs[(j + k + 1) * BLOCK + r] = 1 - share
                    inputs[(j + k + 2) * BLOCK + r] = share
                    active[j + k + 1] |= <uint32_t>(share < 1) << r
                    active[j + k + 2] |= <uint32_t>(share > 0) << r
                j, held = j + 1 + part.n_knots, clamp(y, part.least_atom, part.most_atom)
                first, end = self.atoms_near(part, held - shift)
                for k in range(first, end):
                    inputs[(j + k) * BLOCK + r] = share = self.kernel(part, shift, k, held)
                    active[j + k] |= <uint32_t>(share > 0) << r

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        self.evaluate(ws, site, log_p, NULL)

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef char* deltas = deltas_of(ws, site)
        cdef char* derivatives = deltas + bytes_of(ws, self.n_logits)
        cdef const char* posterior = plane(ws, site, JOINT)
        cdef double[BLOCK] log_p, own, negated
        cdef uint32_t counted = self.evaluate(ws, site, log_p, derivatives)
        cdef int r, k, i, size = ws.itemsize, n = self.n_components * BLOCK
        cdef double share
        for r in range(BLOCK):
            own[r] = weight[r] if counted >> r & 1 else 0
            negated[r] = -own[r]
        write_weighted(ws, plane(ws, site, PRIOR), negated, self.n_logits, deltas)
        for k in range(self.n_logits):
            for r in range(BLOCK):
                i = k * BLOCK + r
                share = read(posterior, i, size)
                share = own[r] * share if share > 1e-25 else 0
                write(deltas, i, size, read(deltas, i, size) + share)
                if k < self.n_components:
                    write(derivatives, i, size, share * read(derivatives, i, size))
                    write(derivatives, n + i, size, share * read(derivatives, n + i, size))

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

    cdef void ask_within(
        self, const Context* context, int p, int r, double low, double high, Query* query
    ) noexcept nogil:
        """The range, less what lies beyond the part's bounds. If that is all of it, the bin at the
        bound, times the tail's integral over the range."""
        cdef double least = context.bounds[p].low[r], most = context.bounds[p].high[r]
        cdef double near, far, scale, width
        query.intervals[p].low[r] = clamp(low, least, most)
        query.intervals[p].high[r] = clamp(high, least, most)
        query.log_factor[p][r] = 0
        if self.in_tail(context, p, r, low, high, &near, &far, &scale):
            width = 2 * self.pad
            if not width:
                width = min(self.half_bin or 1e-3 * scale, most - least)
                query.intervals[p].low[r] -= width * (low > most)
                query.intervals[p].high[r] += width * (high < least)
            query.log_factor[p][r] = (
                log(scale * (far - near) / (scale + far) * scale / (scale + near) / width)
                if far > near and width else RULED_OUT
            )

    cdef bint in_tail(
        self, const Context* context, int p, int r, double low, double high, double* near,
        double* far, double* scale,
    ) noexcept nogil:
        """If a range lies beyond a part's bounds: the distances of its ends, and the tail's scale.
        The tail has no mean, so an open range ends as far on again as the bounds are wide."""
        cdef double least = context.bounds[p].low[r], most = context.bounds[p].high[r]
        if low <= most + self.pad and high >= least - self.pad:
            return False
        near[0] = (low - most if low > most else least - high) - self.pad
        far[0] = near[0] + min(high - low, max(most - least, near[0])) + 2 * self.pad
        scale[0] = self.parts[p].high_tail if low > most else self.parts[p].low_tail
        return True

    cdef uint32_t confine(
        self, Workspace* ws, const Site* site, const Context* context, const Draw* draw,
        const char* z, Ranges* limits, double* top, double* total,
    ) noexcept nogil:
        """JOINT = the shares of the logits, given that the value is present and within the limits.
        Returns the rows in which that can be."""
        cdef char* joint = plane(ws, site, JOINT)
        cdef Query query
        cdef uint32_t rows = 0
        cdef int r, p, k, size = ws.itemsize
        cdef double low, high
        memcpy(joint, z, bytes_of(ws, self.n_logits))
        for r in range(ws.block.n_rows):
            limits.low[r] = low = max(context.window.low[r], draw.low[r])
            limits.high[r] = high = min(context.window.high[r], draw.high[r])
            rows |= <uint32_t>(low <= high + self.pad) << r
            for p in range(self.n_parts):
                self.ask_within(context, p, r, low, high, &query)
                self.rule_out_atoms(
                    ws, &self.parts[p], context.shift[p][r], draw.low[r], draw.high[r], r, joint
                )
            if self.missing:
                write(joint, (self.n_logits - 1) * BLOCK + r, size, RULED_OUT)
        rows &= draw.present & context.open
        self.weigh(ws, site, context, &query, rows, False, NULL)
        for k in range(self.n_components * BLOCK, self.n_logits * BLOCK):
            write(plane(ws, site, FACTORS), k, size, 1)
        ws.kernels.softmax(joint, plane(ws, site, FACTORS), self.n_logits, joint, top, total)
        return rows

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        cdef Context context
        cdef Ranges limits
        cdef double[BLOCK] top, total, kept_top, kept_total
        cdef const char* z = self.prior(ws, site, &context, top, total)
        cdef double* values = values_of(ws, site.column)
        cdef uint32_t kept = 0
        cdef int r, k
        if draw.present:
            kept = self.confine(ws, site, &context, draw, z, &limits, kept_top, kept_total)
        for r in range(BLOCK):
            if not draw.rows >> r & 1:
                continue
            if not context.open >> r & 1:
                values[r] = NAN
                continue
            if kept >> r & 1:
                draw.log_weight[r] += kept_top[r] - top[r] + log(kept_total[r] / total[r])
            else:
                limits.low[r], limits.high[r] = -INFINITY, INFINITY
                if draw.present >> r & 1:
                    draw.log_weight[r] += RULED_OUT
            k = choose(
                ws, plane(ws, site, JOINT if kept >> r & 1 else PRIOR), self.n_logits, r,
                &draw.streams[r],
            )
            values[r] = self.value_of(
                ws, site, &context, k, r, limits.low[r], limits.high[r], uniform(&draw.streams[r])
            )

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        """The mean of the heavier part. A component's is that of a few evenly spaced quantiles."""
        if self.labelled:
            self.likeliest_atom(ws, site, out)
            return
        cdef Context context
        cdef double[BLOCK] top, total
        cdef double[MOST_PARTS] sums, masses
        cdef double share
        cdef int r, k, i, n, p
        self.prior(ws, site, &context, top, total)
        for r in range(BLOCK):
            sums[0] = sums[1] = masses[0] = masses[1] = 0
            for k in range(self.n_logits - self.missing if (rows & context.open) >> r & 1 else 0):
                share = read(plane(ws, site, PRIOR), k * BLOCK + r, ws.itemsize)
                n = QUANTILES if k < self.n_components and share > MINOR else 1
                p = self.parts[0].end_component <= k < self.n_components or (
                    k >= self.parts[0].first_atom + self.parts[0].n_atoms
                )
                for i in range(n if share > 1e-25 else 0):
                    masses[p] += share / n
                    sums[p] += share / n * self.value_of(
                        ws, site, &context, k, r, -INFINITY, INFINITY, (i + 0.5) / n
                    )
            p = masses[1] > masses[0]
            out[r] = sums[p] / masses[p] if masses[p] else self.nearest(context.bounds[0].low[r])

    def count_nodes(self, n_levels):
        return self.n_logits - self.missing + self.n_components * (n_levels - 1)

    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil:
        cdef Context context
        cdef double[BLOCK] top, total
        cdef const char* z = self.prior(ws, site, &context, top, total)
        cdef const Part* part
        cdef double* values
        cdef double* log_masses
        cdef double shift, low, high, bottom, ceiling, log_total, log_share
        cdef double log_minor = log(nodes.minor), pad = self.pad
        cdef Logistic own
        cdef int r, p, k, i, n
        for r in range(ws.block.n_rows):
            if not nodes.rows >> r & 1:
                continue
            values, log_masses = nodes.values + r * nodes.width, nodes.log_masses + r * nodes.width
            log_total, n = top[r] + log(total[r]), 0
            for p in range(self.n_parts):
                part, shift = &self.parts[p], context.shift[p][r]
                if isnan(shift):
                    continue
                low, high = context.bounds[p].low[r], context.bounds[p].high[r]
                bottom = to_warped(part, latent_of(part, low - shift - pad, pad, False))
                ceiling = to_warped(part, latent_of(part, high - shift + pad, pad, True))
                for k in range(part.first_component, part.end_component):
                    log_share = read(z, k * BLOCK + r, ws.itemsize) - log_total
                    own = truncated(
                        bottom, ceiling, self.mean_of(ws, site, k, r),
                        exp(self.log_scale_of(ws, site, k, r)),
                    )
                    if log_share < log_minor:
                        values[n] = self.from_warped(part, shift, at_level(&own, 0.5), low, high)
                        log_masses[n], n = log_share, n + 1
                        continue
                    for i in range(nodes.n_levels):
                        values[n] = self.from_warped(
                            part, shift, at_level(&own, nodes.levels[i]), low, high
                        )
                        log_masses[n], n = log_share + nodes.log_weights[i], n + 1
                for k in range(part.n_atoms):
                    log_share = read(z, (part.first_atom + k) * BLOCK + r, ws.itemsize) - log_total
                    values[n], log_masses[n], n = self.atom(part, shift, k), log_share, n + 1
            for i in range(n, nodes.width):
                values[i], log_masses[i] = 0, -INFINITY

    cdef inline double from_warped(
        self, const Part* part, double shift, double t, double low, double high
    ) noexcept nogil:
        """As a value on the grid, from low to high"""
        cdef double y = shift + residual_of(part, unwarped(&part.warp, t), self.pad)
        return clamp(self.on_grid(y), low, high)

    cdef inline double on_grid(self, double y) noexcept nogil:
        cdef double step = 2 * self.pad, phase = self.window.grid.phase
        return phase + step * floor((y - phase) / step + 0.5) if step else y

    cdef void likeliest_atom(self, Workspace* ws, const Site* site, double* out) noexcept nogil:
        cdef double[BLOCK] kept, best, log_p
        cdef double* values = values_of(ws, site.column)
        cdef int r, k
        memcpy(kept, values, sizeof(kept))
        memset(best, 0, sizeof(best))
        for k in range(self.parts[0].n_atoms):
            for r in range(BLOCK):
                values[r] = self.parts[0].atoms[k]
            self.evaluate(ws, site, log_p, NULL)
            for r in range(BLOCK):
                if k == 0 or log_p[r] > best[r]:
                    out[r], best[r] = values[r], log_p[r]
        memcpy(values, kept, sizeof(kept))

    cdef double value_of(
        self, const Workspace* ws, const Site* site, const Context* context, int k, int r,
        double low, double high, double u,
    ) noexcept nogil:
        """A value within these limits, from the component or atom that the logits have chosen"""
        cdef const Part* part
        cdef double shift, t, near, far, scale, pad = self.pad
        cdef Logistic own
        cdef int p
        for p in range(self.n_parts):
            part, shift = &self.parts[p], context.shift[p][r]
            if 0 <= k - part.first_atom < part.n_atoms:
                return clamp(self.atom(part, shift, k - part.first_atom), low, high)
            if not part.first_component <= k < part.end_component:
                continue
            if self.in_tail(context, p, r, low, high, &near, &far, &scale):
                t = 1 / ((1 - u) / (scale + near) + u / (scale + far)) - scale - near - pad
                t = low + t if low > context.bounds[p].high[r] else high - t
                return clamp(self.on_grid(t), low, high)
            low = clamp(low, context.bounds[p].low[r], context.bounds[p].high[r])
            high = clamp(high, context.bounds[p].low[r], context.bounds[p].high[r])
            own = truncated(
                to_warped(part, latent_of(part, low - shift - pad, pad, False)),
                to_warped(part, latent_of(part, high - shift + pad, pad, True)),
                self.mean_of(ws, site, k, r), exp(self.log_scale_of(ws, site, k, r)),
            )
            return self.from_warped(part, shift, at_level(&own, u), low, high)
        return NAN

    cdef double condition(
        self, Workspace* ws, const Site* site, const Context* context, int r, Conditional* out
    ) noexcept nogil:
        """Describes one row's distribution, from PRIOR. Returns the share that is not missing."""
        cdef const char* prior = plane(ws, site, PRIOR)
        cdef const Part* part
        cdef double share, shift, bottom, top, total = 0, pad = self.pad
        cdef int p, k
        out.n_parts, out.parts, out.n_atoms = self.n_parts, self.parts, 0
        out.step, out.phase = 2 * pad, self.window.grid.phase
        out.components = <Weighted*>plane(ws, site, JOINT)
        out.atoms = <Atom*>plane(ws, site, FACTORS)
        for k in range(self.n_logits):
            total += read(prior, k * BLOCK + r, ws.itemsize)
        for p in range(self.n_parts):
            part, shift = &self.parts[p], context.shift[p][r]
            out.shifts[p], out.lows[p], out.highs[p] = shift, NAN, NAN
            if isnan(shift):
                continue
            out.lows[p], out.highs[p] = context.bounds[p].low[r], context.bounds[p].high[r]
            bottom = to_warped(part, latent_of(part, out.lows[p] - shift - pad, pad, False))
            top = to_warped(part, latent_of(part, out.highs[p] - shift + pad, pad, True))
            for k in range(part.first_component, part.end_component):
                out.components[k].share = read(prior, k * BLOCK + r, ws.itemsize) / total
                out.components[k].logistic = truncated(
                    bottom, top, self.mean_of(ws, site, k, r),
                    exp(self.log_scale_of(ws, site, k, r)),
                )
            for k in range(part.n_atoms):
                share = read(prior, (part.first_atom + k) * BLOCK + r, ws.itemsize) / total
                if share > 1e-25:
                    out.atoms[out.n_atoms] = Atom(share, self.as_read(self.atom(part, shift, k)))
                    out.n_atoms += 1
        return 1 - self.missing * read(prior, (self.n_logits - 1) * BLOCK + r, ws.itemsize) / total

    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil:
        cdef Context context
        cdef Conditional conditional
        cdef double[BLOCK] top, total
        cdef const double* values = values_of(ws, site.column)
        cdef int r
        self.prior(ws, site, &context, top, total)
        for r in range(ws.block.n_rows):
            below[r], through[r] = 0, 1
            if context.open >> r & 1:
                below[r] = self.condition(ws, site, &context, r, &conditional)
                if not isnan(values[r]):
                    below[r], through[r] = cumulative(&conditional, self.as_read(values[r]))

    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil:
        cdef Context context
        cdef Conditional conditional
        cdef double[BLOCK] top, total
        cdef double* values = values_of(ws, site.column)
        cdef double present
        cdef int r
        self.prior(ws, site, &context, top, total)
        for r in range(ws.block.n_rows):
            values[r] = NAN
            if context.open >> r & 1:
                present = self.condition(ws, site, &context, r, &conditional)
                if levels[r] < present or not self.missing:
                    values[r] = quantile(&conditional, levels[r])
