cimport cython
from libc.math cimport fabs, floor
from libc.stdint cimport uint32_t

from nade._core.choices cimport RULED_OUT
from nade._core.dispatch cimport BLOCK, Component, Microkernels
from nade._core.memory cimport Arena
from nade._core.parts cimport TIE, Part, count_up_to, level_up_to, nearest_on, residual_of
from nade._core.reals cimport read, write
from nade._core.sites cimport Site, Workspace, outputs_of
from nade._core.warps cimport clamp
from nade._core.windows cimport Window

cdef enum:
    MOST_PARTS = 2
    LOGITS = 0  # the planes of the workspace's work
    PRIOR = 1
    JOINT = 2
    FACTORS = 3


cdef struct Ranges:
    double low[BLOCK]
    double high[BLOCK]


# What the earlier variables of each row decide
cdef struct Context:
    uint32_t open  # the rows in which the variable has anything to say
    Ranges window
    double shift[MOST_PARTS][BLOCK]  # NaN where the part is left out
    Ranges bounds[MOST_PARTS]  # of each part's components


@cython.final
cdef class Family:
    cdef Arena arena
    cdef const Microkernels* doubles  # values and their warps are float64, whatever the weights are
    cdef Window window
    cdef Part[MOST_PARTS] parts
    cdef Component* components
    cdef int n_parts, n_components, n_logits, n_inputs
    cdef bint missing, strict, labelled, rounded, exact
    cdef double pad, half_bin  # half of the grid's step, and of the bin that a score averages over
    cdef double log_unit, penalty, extent

    cdef int describe(self, Part* own, part, int first) except -1
    cdef double shift(self, const Workspace* ws, int p, int r) noexcept nogil
    cdef void find_context(self, const Workspace* ws, Context* context) noexcept nogil
    cdef char* logits(self, Workspace* ws, const Site* site, const Context* context) noexcept nogil
    cdef char* prior(
        self, Workspace* ws, const Site* site, int n_rows, Context* context, double* top,
        double* total,
    ) noexcept nogil
    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil


cdef inline double nearest(Family family, double y) noexcept nogil:
    """On the grid"""
    return nearest_on(y, family.window.grid.step, family.window.grid.phase)


cdef inline double on_grid(Family family, double y) noexcept nogil:
    """The same for a value that was drawn, which needs no margin at a half"""
    cdef double step = 2 * family.pad, phase = family.window.grid.phase
    return phase + step * floor((y - phase) / step + 0.5) if step else y


cdef inline double from_latent(
    Family family, const Part* part, double shift, double latent, double low, double high
) noexcept nogil:
    """As a value on the grid, from low to high"""
    return clamp(on_grid(family, shift + residual_of(part, latent, family.pad)), low, high)


cdef inline double as_read(Family family, double value) noexcept nogil:
    """The nearest on the grid, or level, for a whole number and within float32's rounding"""
    if not family.half_bin:
        return value
    cdef double y = nearest(family, value), slack = 2e-7 * fabs(value) + 1e-9 * family.half_bin
    slack = min(slack, 0.1 * family.half_bin)
    if not family.pad:
        y = level_up_to(&family.parts[0], value + slack)
    return y if family.rounded or fabs(y - value) <= slack else value


cdef inline bint is_off_grid(Family family, const Part* part, int k) noexcept nogil:
    cdef double atom = part.atoms[k]
    return not part.n_parents and fabs(nearest(family, atom) - atom) > 1e-3 * family.pad


cdef inline double atom_at(Family family, const Part* part, double shift, int k) noexcept nogil:
    return nearest(family, shift + part.atoms[k]) if part.n_parents else part.atoms[k]


cdef inline double atom_weight(
    Family family, const Part* part, double shift, int k, double y
) noexcept nogil:
    """Atom k's weight at y: a triangle, 1 there and 0 a bin away, whose area is one bin"""
    cdef double distance = fabs(y - atom_at(family, part, shift, k))
    if distance == 0 or family.half_bin == 0 or is_off_grid(family, part, k):
        return distance == 0
    cdef double weight = 1 - distance / (2 * family.half_bin)
    return 0 if weight < 1e-6 else 1 if weight > 1 - 1e-6 else weight


cdef inline (int, int) atoms_near(Family family, const Part* part, double residual) noexcept nogil:
    cdef double radius = 3 * family.half_bin
    cdef int end = count_up_to(part.atoms, part.n_atoms, residual + radius), first = end
    while first > 0 and part.atoms[first - 1] >= residual - radius:
        first -= 1
    return first, end


cdef inline void rule_out_atoms(
    Family family, const Workspace* ws, const Part* part, double shift, double low, double high,
    int r, char* z,
) noexcept nogil:
    cdef double first = low - shift - 2 * TIE * family.pad
    cdef double last = high - shift + 2 * (1 - TIE) * family.pad
    cdef int k
    for k in range(part.n_atoms):
        if not first <= part.atoms[k] <= last:
            write(z, (part.first_atom + k) * BLOCK + r, ws.itemsize, RULED_OUT)


cdef inline double mean_of(
    Family family, const Workspace* ws, const Site* site, int k, int r
) noexcept nogil:
    cdef const Component* c = &family.components[k]
    cdef int at = (family.n_logits + k) * BLOCK + r
    cdef double z = read(outputs_of(ws, site), at, ws.itemsize)
    return clamp(c.centre + c.unit * z, c.least_mean, c.most_mean)


cdef inline double log_scale_of(
    Family family, const Workspace* ws, const Site* site, int k, int r
) noexcept nogil:
    cdef const Component* c = &family.components[k]
    cdef int at = (family.n_logits + family.n_components + k) * BLOCK + r
    cdef double z = read(outputs_of(ws, site), at, ws.itemsize)
    return clamp(c.log_scale + z, c.least_log_scale, c.most_log_scale)
