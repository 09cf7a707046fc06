"""The working memory of one pass over a block of rows, and the steps that all passes share.

The trunk turns inputs into outputs and knows nothing of what either stands for: see src/heads.
"""

cimport cython
from cython cimport floating
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset

from nade._core.dispatch cimport WORD
from nade._core.heads cimport heads_for
from nade._core.residuals cimport PLAIN, WARPED
from nade._core.sites cimport values_of


cdef void fill_outputs(
    Trunk trunk, Weights weights, int first, int end, floating* out
) noexcept nogil:
    cdef const floating* b = <const floating*>weights.b
    cdef const floating* direct_sums = <const floating*>trunk.direct_sums
    cdef const Panel* panel
    cdef Py_ssize_t o, r, stop
    cdef const floating* own
    cdef floating[BLOCK] sums
    cdef floating bias
    for o in range(first, end):
        bias = b[o]
        for r in range(BLOCK):
            out[o * BLOCK + r] = bias
    while weights.direct and first < end:
        panel = &weights.direct_panels[first // trunk.kernels.units]
        stop = min(end, panel.first_unit + panel.n_units)
        if first == panel.first_unit:
            trunk.clear_direct(panel)
        trunk.feed(panel, stop, False)
        own = direct_sums - panel.first_unit
        if trunk.block.n_rows == 1:
            for o in range(first, stop):
                out[o * BLOCK] += own[o]
        else:
            for o in range(first, stop):
                for r in range(BLOCK):
                    sums[r] = own[r * panel.width + o]
                for r in range(BLOCK):
                    out[o * BLOCK + r] += sums[r]
        first = stop


cdef void add_shifts(Trunk trunk, int first, int end, floating* out) noexcept nogil:
    """Move the means that follow a linear prediction to it."""
    cdef const double* shift
    cdef Py_ssize_t o, r
    cdef double gain
    for o in range(first, end):
        gain = trunk.residuals.gains[o]
        if gain:
            shift = trunk.residuals.shift_of(trunk.regression, o)
            for r in range(trunk.block.n_rows):
                out[o * BLOCK + r] += <floating>(gain * shift[r])


cdef bint agree_before(Heads heads, int end) noexcept nogil:
    """Whether each site before this one has one value in all the block's rows"""
    cdef const double* values
    cdef int s
    for s in range(end):
        values = values_of(&heads.ws, heads.sites.at[s].column)
        if memcmp(values, values + 1, (heads.ws.block.n_rows - 1) * sizeof(double)):
            return False
    return True


cdef inline void share(double* rows) noexcept nogil:
    cdef int r
    for r in range(1, BLOCK):
        rows[r] = rows[0]


cdef void share_inputs(Block* block, int end, uint32_t live) noexcept nogil:
    """Give the first row's to all."""
    cdef Py_ssize_t j
    for j in range(1, end):
        block.active[j] = live * (block.active[j] & 1)
        if block.active[j]:
            share(block.inputs + j * BLOCK)


@cython.final
cdef class Trunk:
    def __cinit__(self, Weights weights not None, rows not None):
        self.weights, self.sites = weights, weights.sites
        self.kernels, self.itemsize = weights.kernels, weights.itemsize
        self.heads = heads_for(self.sites, self.kernels, rows)
        self.ws, self.block = &self.heads.ws, &self.heads.ws.block
        self.outputs, self.deltas = self.ws.outputs, self.ws.deltas
        cdef Py_ssize_t direct_bytes = output_at(self, self.kernels.units)
        cdef Py_ssize_t state_bytes = <Py_ssize_t>weights.n_panels * self.kernels.state_bytes
        cdef Py_ssize_t word_bytes = (self.sites.n_inputs // WORD + 1) * BLOCK * sizeof(uint64_t)
        self.arena = Arena()
        self.states = <char*>self.arena.take(state_bytes + direct_bytes + word_bytes)
        self.direct_sums = self.states + state_bytes
        self.block.by_row = <uint64_t*>memset(self.direct_sums + direct_bytes, 0, word_bytes)
        self.residuals, self.linked = weights.residuals, self.block
        self.block.silu = self.residuals is not None
        if self.residuals is None:
            return
        cdef Py_ssize_t n_linked = weights.linked.n_inputs
        cdef Py_ssize_t n_doubles = self.residuals.n_doubles + n_linked * BLOCK
        cdef Py_ssize_t size = n_doubles * sizeof(double) + word_bytes + n_linked * sizeof(uint32_t)
        self.regression = <double*>memset(self.arena.take(size), 0, size)
        self.linked = &self.selection
        self.linked.inputs = self.regression + self.residuals.n_doubles
        self.linked.by_row = <uint64_t*>(self.regression + n_doubles)
        self.linked.active = <uint32_t*>(<char*>self.linked.by_row + word_bytes)

    cdef bint begin_next(self, bint load) noexcept nogil:
        """Take up the next block of rows, in the faster form of state that the weights allow.
        ``load`` sets all its inputs. Without it, values are read only if some are given."""
        self.block.additive = not self.weights.multiplicative
        if not load:
            if self.heads.conditional:
                return self.heads.load_next_values()
            return self.heads.begin_next()
        if not self.heads.load_next():
            return False
        cdef int s
        for s in range(self.sites.n_sites if self.residuals is not None else 0):
            self.residuals.predict(self.regression, s, self.block.n_rows)
            self.observe(s)
        return True

    cdef void observe(self, int s) noexcept nogil:
        """With residuals, and once a site's head has set its inputs: set those that follow."""
        cdef Py_ssize_t i, j
        self.residuals.set_inputs(self.regression, s, self.block)
        for i in range(self.weights.linked.at[s].first_input, self.weights.linked.at[s].end_input):
            j = self.residuals.sources[i]
            self.linked.active[i] = self.block.active[j]
            if self.block.active[j]:
                memcpy(
                    self.linked.inputs + i * BLOCK, self.block.inputs + j * BLOCK,
                    BLOCK * sizeof(double),
                )

    cdef void observe_before(self, int end) noexcept nogil:
        """Set the inputs of the sites before this one from their values. Where all rows agree in
        those, that is worked out for one row and copied."""
        cdef int s, k, n_rows = self.block.n_rows
        cdef bint alike = end and not self.sites.all_bernoulli and agree_before(self.heads, end)
        if alike:
            self.block.n_rows = self.ws.live = 1
        for s in range(end):
            self.heads.set_inputs(&self.sites.at[s])
            if self.residuals is not None:
                self.residuals.predict(self.regression, s, self.block.n_rows)
                self.observe(s)
        if not alike:
            return
        self.block.n_rows, self.ws.live = n_rows, (1u << n_rows) - 1
        share_inputs(self.block, self.sites.at[end].first_input, self.ws.live)
        if self.residuals is not None:
            share_inputs(self.linked, self.weights.linked.at[end].first_input, self.ws.live)
            for s in range(end):
                k = self.residuals.number_at[s]
                if k >= 0:
                    share(self.residuals.plane(self.regression, WARPED, k))
                    share(self.residuals.plane(self.regression, PLAIN, k))

    cdef void list_inputs(self, int first, int end) noexcept nogil:
        """List by row the inputs that these outputs are the first to see."""
        if first < end:
            self.kernels.list_inputs(
                self.block, self.sites.n_before[first - 1] if first else 0,
                self.sites.n_before[end - 1],
            )

    cdef void start_outputs(self, Weights weights, int first, int end, char* out) noexcept nogil:
        """out = b + V x, for the outputs from `first` to `end`. Like `forward`, it either starts
        at 0 or goes on from the last call, and reads only the inputs before those outputs."""
        if first == 0:
            self.n_listed = 0
        if self.itemsize == 4:
            fill_outputs(self, weights, first, end, <float*>out)
        else:
            fill_outputs(self, weights, first, end, <double*>out)
        if self.residuals is None or out != self.outputs:  # a tangent has no fixed part
            return
        if self.itemsize == 4:
            add_shifts(self, first, end, <float*>out)
        else:
            add_shifts(self, first, end, <double*>out)

    cdef void forward(self, int first, int end) noexcept nogil:
        """outputs += U h. Each panel goes all the way in turn, so that its state stays in L1.
        A pass that goes on takes them in reverse, to begin with those that are still there."""
        cdef int i, p, n_panels = self.weights.n_panels
        self.reverse = first and not self.reverse
        if self.block.additive:
            self.list_inputs(first, end)
        for i in range(n_panels):
            p = n_panels - 1 - i if self.reverse else i
            self.kernels.forward(
                self.block, &self.weights.panels[p], state_of(self, p), first, end, self.outputs
            )

    cdef void skip_to(self, int output) noexcept nogil:
        """Leave the trunk as if `start_outputs` and `forward` had gone from 0 to this output, with
        no work for the outputs on the way, and none for their hidden units."""
        cdef int p
        self.n_listed = 0
        self.reverse = False  # or the last block would decide the order of this one's sums
        if self.weights.direct and output < self.sites.n_outputs:
            self.clear_direct(&self.weights.direct_panels[output // self.kernels.units])
        if self.block.additive:
            self.list_inputs(0, output)
        for p in range(self.weights.n_panels):
            self.kernels.forward(
                self.block, &self.weights.panels[p], state_of(self, p), 0, output, NULL
            )

    cdef uint32_t escaped(self) noexcept nogil:
        """The rows whose pass must be repeated with additive state"""
        cdef uint32_t rows = 0
        cdef int p
        for p in range(0 if self.block.additive else self.weights.n_panels):
            rows |= self.kernels.escaped(
                state_of(self, p), self.weights.panels[p].width, self.block.n_rows
            )
        return rows & self.ws.live

    cdef void clear_direct(self, const Panel* panel) noexcept nogil:
        memset(self.direct_sums, 0, output_at(self, panel.width))
        self.n_fed = 1  # the constant input is b's

    cdef void feed(self, const Panel* panel, int end, bint backward) noexcept nogil:
        """Pass the remaining inputs before output end - 1 between direct_sums and the panel."""
        cdef int n_inputs = self.weights.linked.n_before[end - 1]
        if n_inputs > max(self.n_listed, self.n_fed + 1):
            self.kernels.list_inputs(self.linked, self.n_listed, n_inputs)
            self.n_listed = n_inputs
        self.kernels.feed(
            self.linked, self.n_fed, n_inputs, panel.width, panel.w, self.direct_sums, backward
        )
        self.n_fed = n_inputs
