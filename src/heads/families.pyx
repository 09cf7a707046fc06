"""What is fixed about a number's head, and what a row's values make of that with no network: its
bounds, the outcomes that are ruled out, and its inputs."""

cimport cython
from libc.math cimport NAN, isnan, log
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport microkernels_for
from nade._core.parts cimport copied, shift_of
from nade._core.sites cimport bytes_of, plane, values_of
from nade._core.warps cimport warp_of

# An outlier's input stops at this many deviations.
cdef double INPUT_LIMIT = 8


@cython.final
cdef class Family:
    """Of a nade._networks.logistics.Logistics"""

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
        self.doubles = microkernels_for(sizeof(double))

    cdef int describe(self, Part* own, part, int first) except -1:
        least, most = part.reach
        if len(part.edges) != 2 * len(part.levels) or len(part.keys) != len(part.entries):
            raise ValueError("a level has two edges, and a key one entry")
        own.warp = warp_of(part.warp)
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

    cdef double shift(self, const Workspace* ws, int p, int r) noexcept nogil:
        if self.parts[p].n_parents == 0:
            return 0
        return shift_of(&self.parts[p], ws, r) + (self.window.clock_shift(ws, r) if p == 0 else 0)

    cdef void find_context(self, const Workspace* ws, Context* context) noexcept nogil:
        cdef const Part* part
        cdef double shift, low = 0, high = 0, least = 0, most = 0
        cdef int r, p
        cdef bint alike = self.window.fixed and self.n_parts == 1 and not self.parts[0].n_parents
        context.open = (1u << ws.block.n_rows) - 1 if alike else 0
        for r in range(1 if alike else ws.block.n_rows):
            least, most = self.window.low, self.window.high
            if self.window.fixed or self.window.find(ws, r, &least, &most):
                context.open |= 1u << r
            context.window.low[r], context.window.high[r] = least, most
            for p in range(self.n_parts):
                part, shift = &self.parts[p], self.shift(ws, p, r)
                low, high = part.low, part.high
                if part.n_parents:
                    low, high = nearest(self, shift + low), nearest(self, shift + high)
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
        for r in range(BLOCK if alike and ws.block.n_rows > 1 else 0):
            context.window.low[r], context.window.high[r], context.shift[0][r] = least, most, 0
            context.bounds[0].low[r], context.bounds[0].high[r] = low, high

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
                rule_out_atoms(self, ws, part, context.shift[p][r], low, high, r, z)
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

    cdef char* prior(
        self, Workspace* ws, const Site* site, int n_rows, Context* context, double* top,
        double* total,
    ) noexcept nogil:
        """Writes PRIOR for so many rows, and returns the logits."""
        self.find_context(ws, context)
        cdef char* z = self.logits(ws, site, context)
        ws.kernels.softmax(z, NULL, self.n_logits, n_rows, plane(ws, site, PRIOR), top, total)
        return z

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        """For each part: the warped value, and its shares of the knots and the atoms around it"""
        cdef uint32_t* active = ws.block.active + site.first_input
        cdef double* inputs = ws.block.inputs + <Py_ssize_t>site.first_input * BLOCK
        cdef const Part* part
        cdef double[BLOCK] y, shift, warped
        cdef double held, t, share
        cdef int r, p, j, k, first, end, n_rows = ws.block.n_rows
        memset(active, 0, self.n_inputs * sizeof(uint32_t))
        for r in range(n_rows):
            y[r] = as_read(self, values_of(ws, site.column)[r])
            if isnan(y[r]) and self.missing:
                active[self.n_inputs - 1] |= 1u << r
        for p in range(self.n_parts):
            part = &self.parts[p]
            for r in range(n_rows):
                shift[r] = self.shift(ws, p, r)
                warped[r] = y[r] - shift[r]
            self.doubles.warp(&part.warp, warped, n_rows, warped, NULL)
            for r in range(n_rows):
                j, t = part.first_input, warped[r]
                if isnan(t):
                    continue
                active[j] |= 1u << r
                inputs[j * BLOCK + r] = clamp(t, part.least_input, part.most_input)
                if part.n_knots > 1:
                    k = count_up_to(part.knots + 1, part.n_knots - 2, t)
                    share = clamp((t - part.knots[k]) / (part.knots[k + 1] - part.knots[k]), 0, 1)
                    inputs[(j + k + 1) * BLOCK + r] = 1 - share
                    inputs[(j + k + 2) * BLOCK + r] = share
                    active[j + k + 1] |= <uint32_t>(share < 1) << r
                    active[j + k + 2] |= <uint32_t>(share > 0) << r
                if not part.n_atoms:
                    continue
                j, held = j + 1 + part.n_knots, clamp(y[r], part.least_atom, part.most_atom)
                first, end = atoms_near(self, part, held - shift[r])
                for k in range(first, end):
                    inputs[(j + k) * BLOCK + r] = share = atom_weight(self, part, shift[r], k, held)
                    active[j + k] |= <uint32_t>(share > 0) << r
