"""Weights and gradients as the tiles want them, to and from the flat vector [c, W, U, b, V]."""

cimport cython
from cython cimport floating
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport can_flush_subnormals, tiles_for


cdef class Packed:
    """Parameters cut into panels of hidden units, so that a walk reads each panel in order."""

    cdef int lay_out(
        self, const Tiles* tiles, Sites sites, int n_hidden, bint tied, bint direct
    ) except -1:
        if n_hidden < 0 or (tied and sites.n_inputs != sites.n_outputs + 1):
            raise ValueError("these sites cannot have such a hidden layer")
        self.arena = Arena()
        self.tiles, self.itemsize = tiles, tiles.itemsize
        self.sites, self.n_hidden, self.tied, self.direct = sites, n_hidden, tied, direct
        self.u_at = <Py_ssize_t>n_hidden * (1 if tied else sites.n_inputs)
        self.b_at = self.u_at + <Py_ssize_t>n_hidden * sites.n_outputs
        self.n_parameters = self.b_at + sites.n_outputs + (sites.n_direct if direct else 0)
        self.n_panels = (<Py_ssize_t>n_hidden + tiles.units - 1) // tiles.units
        self.panels = <Panel*>self.arena.take(self.n_panels * sizeof(Panel))
        cdef Panel* panel
        cdef int p
        for p in range(self.n_panels):
            panel = &self.panels[p]
            panel.factors = panel.u_squares = NULL
            panel.first_unit = p * tiles.units
            panel.n_units = min(tiles.units, n_hidden - panel.first_unit)
            panel.width = (panel.n_units + tiles.lanes - 1) // tiles.lanes * tiles.lanes
            panel.row_bytes = panel.width * self.itemsize
            panel.w = <char*>self.arena.take(sites.n_inputs * panel.row_bytes)
            panel.u = <char*>self.arena.take(sites.n_outputs * panel.row_bytes)
        return 0


cdef void copy_panel(
    Packed shape, const Panel* panel, const char* matrix, Py_ssize_t n_rows, char* packed
) noexcept nogil:
    cdef Py_ssize_t i, used = panel.n_units * shape.itemsize
    for i in range(n_rows):
        memcpy(packed, matrix + (i * shape.n_hidden + panel.first_unit) * shape.itemsize, used)
        memset(packed + used, 0, panel.row_bytes - used)
        packed += panel.row_bytes


@cython.final
cdef class Weights(Packed):
    """One set of weights, read-only. ``theta`` must not change while this lives."""

    def __cinit__(self, Sites sites not None, int n_hidden, bint tied, bint direct, theta):
        if theta.dtype != "float32" and theta.dtype != "float64":
            raise TypeError("theta must be float32 or float64")
        self.lay_out(tiles_for(theta.itemsize), sites, n_hidden, tied, direct)
        if theta.shape != (self.n_parameters,):
            raise ValueError(f"theta must have shape ({self.n_parameters},)")
        self.flat = theta.view("uint8")
        self.b = <char*>&self.flat[0] + self.b_at * self.itemsize
        self.v = self.b + sites.n_outputs * self.itemsize
        self.multiplicative = sites.fixed_steps and can_flush_subnormals()
        cdef int p
        for p in range(self.n_panels if self.multiplicative else 0):
            self.panels[p].factors = <char*>self.arena.take(
                sites.n_inputs * self.panels[p].row_bytes
            )
        with nogil:
            self.pack()

    cdef void pack(self) noexcept nogil:
        cdef const char* flat = <const char*>&self.flat[0]
        cdef Panel* panel
        cdef int p, j
        for p in range(self.n_panels):
            panel = &self.panels[p]
            copy_panel(self, panel, flat, self.sites.n_inputs, panel.w)
            copy_panel(self, panel, flat + self.u_at * self.itemsize, self.sites.n_outputs, panel.u)
            for j in range(self.sites.n_inputs):
                self.multiplicative = self.multiplicative and self.tiles.exponentiate(
                    panel.w + j * panel.row_bytes, panel.width, -self.sites.steps[j],
                    panel.factors + j * panel.row_bytes,
                )


cdef inline void add_run(
    const void* source, int source_size, void* target, int target_size, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if source_size == 8:
        for i in range(n):
            (<double*>target)[i] += (<const double*>source)[i]
    elif target_size == 8:
        for i in range(n):
            (<double*>target)[i] += (<const float*>source)[i]
    else:
        for i in range(n):
            (<float*>target)[i] += (<const float*>source)[i]


cdef void add_panel(
    Packed shape, const Panel* panel, const char* packed, Py_ssize_t n_rows, char* matrix,
    int itemsize,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        add_run(
            packed + i * panel.row_bytes, shape.itemsize,
            matrix + (i * shape.n_hidden + panel.first_unit) * itemsize, itemsize, panel.n_units,
        )


@cython.final
cdef class Gradient(Packed):
    """A sum of gradients with respect to ``weights``, starting at zero.

    With ``diagonal``, backward walks sum squares instead, and the flat vector is not
    [c, W, U, b, V] but [sum s (dz / dc)^2, sum s (dz / dW)^2, sum s h, sum s, sum s h^2].
    """

    def __cinit__(self, Weights weights not None, bint diagonal=False):
        self.lay_out(
            weights.tiles, weights.sites, weights.n_hidden,
            weights.tied and not diagonal, weights.direct and not diagonal,
        )
        self.size = self.n_parameters + (self.b_at - self.u_at if diagonal else 0)
        cdef int p
        for p in range(self.n_panels if diagonal else 0):
            self.panels[p].u_squares = <char*>self.arena.take(
                self.sites.n_outputs * self.panels[p].row_bytes
            )
        self.b = <char*>self.arena.take((self.n_parameters - self.b_at) * self.itemsize)
        self.v = self.b + self.sites.n_outputs * self.itemsize
        with nogil:
            self.clear()

    def add_to(self, floating[::1] flat not None):
        """flat += this gradient. ``flat`` is at least as precise as the weights."""
        if flat.shape[0] != self.size or <int>sizeof(floating) < self.itemsize:
            raise ValueError("flat does not match the weights")
        with nogil:
            self.add_flat(&flat[0], sizeof(floating))

    cdef void clear(self) noexcept nogil:
        cdef int p
        for p in range(self.n_panels):
            memset(self.panels[p].w, 0, self.sites.n_inputs * self.panels[p].row_bytes)
            memset(self.panels[p].u, 0, self.sites.n_outputs * self.panels[p].row_bytes)
            if self.panels[p].u_squares:
                memset(self.panels[p].u_squares, 0, self.sites.n_outputs * self.panels[p].row_bytes)
        memset(self.b, 0, (self.n_parameters - self.b_at) * self.itemsize)

    cdef void add_flat(self, void* flat, int itemsize) noexcept nogil:
        cdef char* start = <char*>flat
        cdef Panel* panel
        cdef int p
        for p in range(self.n_panels):
            panel = &self.panels[p]
            add_panel(self, panel, panel.w, self.sites.n_inputs, start, itemsize)
            add_panel(
                self, panel, panel.u, self.sites.n_outputs, start + self.u_at * itemsize, itemsize
            )
            if panel.u_squares:
                add_panel(
                    self, panel, panel.u_squares, self.sites.n_outputs,
                    start + self.n_parameters * itemsize, itemsize,
                )
        add_run(
            self.b, self.itemsize, start + self.b_at * itemsize, itemsize,
            self.n_parameters - self.b_at,
        )
