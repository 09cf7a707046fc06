"""Weights and gradients as the microkernels want them, to and from the flat vector [c, W, U, b,
V]."""

cimport cython
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport can_flush_subnormals, microkernels_for
from nade._core.team cimport Team

cdef enum:
    BAND = 32


cdef class Packed:
    """Parameters cut into panels, so that a pass reads each panel in order."""

    cdef int lay_out(
        self, const Microkernels* kernels, Sites sites, int n_hidden, bint tied, bint direct,
        bint factors, bint squares,
    ) except -1:
        if n_hidden < 0 or (tied and sites.n_inputs != sites.n_outputs + 1):
            raise ValueError("these sites cannot have such a hidden layer")
        self.arena = Arena()
        self.kernels, self.itemsize = kernels, kernels.itemsize
        self.sites, self.n_hidden, self.tied, self.direct = sites, n_hidden, tied, direct
        self.linked = sites if self.residuals is None else self.residuals.linked
        self.u_at = <Py_ssize_t>n_hidden * (1 if tied else sites.n_inputs)
        self.b_at = self.u_at + <Py_ssize_t>n_hidden * sites.n_outputs
        self.v_at = self.b_at + sites.n_outputs
        self.n_parameters = self.v_at + (self.linked.n_direct if direct else 0)
        self.n_bands = max(sites.n_inputs - 1, sites.n_outputs) // BAND + 1
        self.panels = self.cut(n_hidden, &self.n_panels)
        self.direct_panels = self.cut(sites.n_outputs if direct else 0, &self.n_direct_panels)
        self.share_out(factors, squares)  # only to count the bytes
        self.memory = <char*>self.arena.take(self.n_bytes)
        self.share_out(factors, squares)
        return 0

    cdef Panel* cut(self, int n_units, int* n_panels) except NULL:
        cdef int p, units = self.kernels.units, grain = self.kernels.grain
        n_panels[0] = (<Py_ssize_t>n_units + units - 1) // units
        cdef Panel* panels = <Panel*>self.arena.take(n_panels[0] * sizeof(Panel))
        for p in range(n_panels[0]):
            panels[p].first_unit, panels[p].n_units = p * units, min(units, n_units - p * units)
            panels[p].width = (panels[p].n_units + grain - 1) // grain * grain
        return panels

    cdef void share_out(self, bint factors, bint squares) noexcept:
        cdef Panel* panel
        cdef int p
        self.n_bytes = 0
        for p in range(self.n_panels):
            panel = &self.panels[p]
            panel.w = self.claim(self.sites.n_inputs, panel.width)
            panel.u = self.claim(self.sites.n_outputs, panel.width)
            panel.factors = self.claim(self.sites.n_inputs, panel.width) if factors else NULL
            panel.u_squares = self.claim(self.sites.n_outputs, panel.width) if squares else NULL
        for p in range(self.n_direct_panels):
            panel = &self.direct_panels[p]
            panel.w = self.claim(
                self.linked.n_before[panel.first_unit + panel.n_units - 1], panel.width
            )
        self.b = self.claim(self.sites.n_outputs, 1)

    cdef char* claim(self, Py_ssize_t n_rows, Py_ssize_t width) noexcept:
        cdef char* start = self.memory + self.n_bytes if self.memory else NULL
        self.n_bytes += n_rows * width * self.itemsize
        return start


# Moves n reals between the flat vector and a panel
ctypedef void (*Move)(char* flat, char* packed, Py_ssize_t n) noexcept nogil


cdef inline void move_band(
    Packed shape, Py_ssize_t band, Move move, char* flat, int size
) noexcept nogil:
    """The one map between the two layouts, for a flat vector whose reals have `size` bytes. Row i
    of W goes with row i - 1 of U, which is the same one if they are tied."""
    cdef const Panel* panel
    cdef Py_ssize_t i, p, at, packed, unfed, n_outputs = shape.sites.n_outputs
    cdef Py_ssize_t first = band * BAND, end = first + BAND
    for i in range(first, end):
        for p in range(shape.n_panels):
            panel = &shape.panels[p]
            at, packed = i * shape.n_hidden + panel.first_unit, i * panel.width * shape.itemsize
            if i < shape.sites.n_inputs:
                move(flat + at * size, panel.w + packed, panel.n_units)
            if not 0 < i <= n_outputs:
                continue
            at, packed = at - shape.n_hidden, packed - panel.width * shape.itemsize
            move(flat + (shape.u_at + at) * size, panel.u + packed, panel.n_units)
            if panel.u_squares:
                move(
                    flat + (shape.n_parameters + at) * size, panel.u_squares + packed, panel.n_units
                )
    if band == 0:
        move(flat + shape.b_at * size, shape.b, n_outputs)
    for i in range(max(first, 1), min(end, shape.linked.n_inputs)):
        at = shape.v_at + shape.linked.direct_at[i]
        for p in range(shape.linked.first_fed[i] // shape.kernels.units, shape.n_direct_panels):
            panel = &shape.direct_panels[p]
            unfed = max(0, shape.linked.first_fed[i] - panel.first_unit)
            packed = (i * panel.width + unfed) * shape.itemsize
            if unfed < panel.n_units:
                move(flat + at * size, panel.w + packed, panel.n_units - unfed)
                at += panel.n_units - unfed


cdef inline void clear_rows(
    char* matrix, Py_ssize_t first, Py_ssize_t end, Py_ssize_t row_bytes
) noexcept nogil:
    if first < end:
        memset(matrix + first * row_bytes, 0, (end - first) * row_bytes)


cdef void clear_padding(Packed shape, Py_ssize_t band) noexcept nogil:
    """Of the rows that `move_band` fills, those that have any"""
    cdef const Panel* panel
    cdef Py_ssize_t p, row_bytes, n_rows, first = band * BAND, end = first + BAND
    for p in range(shape.n_panels):
        panel = &shape.panels[p]
        row_bytes = panel.width * shape.itemsize
        if panel.n_units < panel.width:
            clear_rows(panel.w, first, min(end, shape.sites.n_inputs), row_bytes)
            clear_rows(panel.u, max(first - 1, 0), min(end - 1, shape.sites.n_outputs), row_bytes)
    for p in range(shape.n_direct_panels):
        panel = &shape.direct_panels[p]
        n_rows = shape.linked.n_before[panel.first_unit + panel.n_units - 1]
        clear_rows(panel.w, first, min(end, n_rows), panel.width * shape.itemsize)


cdef void copy_floats(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    memcpy(packed, flat, n * sizeof(float))


cdef void copy_doubles(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    memcpy(packed, flat, n * sizeof(double))


cdef void pack_band(void* weights, int task, int member) noexcept nogil:
    (<Weights>weights).pack(task)


@cython.final
cdef class Weights(Packed):
    """One set of weights, read-only. ``theta`` must not change while this lives."""

    def __cinit__(
        self, Sites sites not None, int n_hidden, bint tied, bint direct, theta,
        Residuals residuals, Team team not None,
    ):
        if residuals is not None and residuals.sites is not sites:
            raise ValueError("the residuals are of other sites")
        self.residuals = residuals
        if theta.dtype != "float32" and theta.dtype != "float64":
            raise TypeError("theta must be float32 or float64")
        self.multiplicative = sites.fixed_steps and can_flush_subnormals()
        self.lay_out(
            microkernels_for(theta.itemsize), sites, n_hidden, tied, direct, self.multiplicative,
            False,
        )
        if theta.shape != (self.n_parameters,):
            raise ValueError(f"theta must have shape ({self.n_parameters},)")
        self.flat = theta.view("uint8")
        self.v = <const char*>&self.flat[0] + self.v_at * self.itemsize
        with nogil:
            team.run(pack_band, <void*>self, self.n_bands)

    cdef void pack(self, int band) noexcept nogil:
        cdef const Panel* panel
        cdef Py_ssize_t p, j, at
        clear_padding(self, band)
        move_band(
            self, band, copy_floats if self.itemsize == 4 else copy_doubles, <char*>&self.flat[0],
            self.itemsize,
        )
        for p in range(self.n_panels):
            panel = &self.panels[p]
            for j in range(band * BAND, min((band + 1) * BAND, self.sites.n_inputs)):
                at = j * panel.width * self.itemsize
                if panel.factors and not self.kernels.exponentiate(
                    panel.w + at, panel.width, -self.sites.steps[j], panel.factors + at
                ):
                    self.multiplicative = False


cdef void clear_floats(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    memset(flat, 0, n * sizeof(float))


cdef void clear_doubles(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    memset(flat, 0, n * sizeof(double))


cdef void add_floats(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        (<float*>flat)[i] += (<const float*>packed)[i]


cdef void add_widened(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        (<double*>flat)[i] += (<const float*>packed)[i]


cdef void add_doubles(char* flat, char* packed, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        (<double*>flat)[i] += (<const double*>packed)[i]


@cython.final
cdef class Gradient(Packed):
    """A sum of gradients with respect to ``weights``. It begins with ``clear``.

    With ``diagonal``, backward passes sum squares instead, and the flat vector is not
    [c, W, U, b, V] but [sum s (dz / dc)^2, sum s (dz / dW)^2, sum s h, sum s, sum s h^2].
    """

    def __cinit__(self, Weights weights not None, bint diagonal=False):
        self.residuals = weights.residuals
        self.lay_out(
            weights.kernels, weights.sites, weights.n_hidden,
            weights.tied and not diagonal, weights.direct and not diagonal, False, diagonal,
        )
        self.size = self.n_parameters + (self.b_at - self.u_at if diagonal else 0)

    cdef void clear(self) noexcept nogil:
        memset(self.memory, 0, self.n_bytes)

    cdef void add_band(self, int band, char* flat, int itemsize, bint keeps) noexcept nogil:
        """To what the flat vector holds if it `keeps` that, and otherwise to zero"""
        cdef Move add = add_doubles
        if self.itemsize == 4:
            add = add_floats if itemsize == 4 else add_widened
        if not keeps:
            move_band(self, band, clear_floats if itemsize == 4 else clear_doubles, flat, itemsize)
        move_band(self, band, add, flat, itemsize)
