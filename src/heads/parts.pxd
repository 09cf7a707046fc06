# The fixed functions of one part of a number's head. nade._networks.logistics.Part defines them.

from libc.math cimport NAN, floor, isfinite, log1p, pow

from nade._core.memory cimport Arena
from nade._core.sites cimport Workspace, values_of
from nade._core.warps cimport Warp, clamp, warped

cdef extern from *:
    const double FAR "1e15"  # a warped value stops here, short of float32's end
    # A value rounds up from this far below the next on its grid, in steps. That is clear of a half,
    # where the mean of two values would often fall.
    const double TIE "0.5003"


cdef struct Part:
    Warp warp
    int n_parents, n_keys, n_levels, n_atoms, n_knots
    int first_component, end_component
    int first_atom  # among the logits
    int first_input  # of the site's: the warped value, then the knots, then the atoms
    double* parents
    double* coefficients
    double factor  # of a product, or 0
    double* keys
    double* entries
    double* levels
    double* edges
    double* atoms
    double* knots
    double* bin_widths  # [component], on the warped scale
    double low, high, low_tail, high_tail
    double least_input, most_input  # on the warped scale
    double least_atom, most_atom  # an atom at an end of the training range is the input beyond it
    double log_slope  # of the warp, at its origin


cdef inline double* copied(values, Arena arena) except NULL:
    cdef double* out = <double*>arena.take(len(values) * sizeof(double))
    for i, value in enumerate(values):
        out[i] = value
    return out


cdef inline double nearest_on(double x, double step, double phase) noexcept nogil:
    return phase + step * floor((x - phase) / step + TIE) if step else x


cdef inline int count_up_to(const double* ascending, int n, double x) noexcept nogil:
    """By bisection, with no branch to mispredict"""
    cdef const double* first = ascending
    cdef size_t half, left = n
    if n == 0:
        return 0
    while left > 1:
        half = left >> 1
        first += half * (first[half] <= x)
        left -= half
    return <int>(first - ascending) + (first[0] <= x)


cdef inline double level_up_to(const Part* part, double x) noexcept nogil:
    """The last level that is at most x, or NaN"""
    cdef int k = count_up_to(part.levels, part.n_levels, x)
    return part.levels[k - 1] if k else NAN


cdef inline double shift_of(const Part* part, const Workspace* ws, int r) noexcept nogil:
    """What the parents predict, or NaN if one is missing or they are not in the table"""
    cdef double x, shift = part.factor
    cdef int i
    for i in range(part.n_parents):
        x = values_of(ws, <int>part.parents[i])[r]
        if part.factor:
            shift *= pow(x, part.coefficients[i])
        else:
            shift += part.coefficients[i] * x
    if part.n_keys:
        i = count_up_to(part.keys, part.n_keys, shift) - 1
        return part.entries[i] if i >= 0 and part.keys[i] == shift else NAN
    return shift if isfinite(shift) else NAN


cdef inline double to_warped(const Part* part, double latent) noexcept nogil:
    return clamp(warped(&part.warp, latent), -FAR, FAR)


cdef inline double latent_of(const Part* part, double x, double pad, bint upper) noexcept nogil:
    """The piecewise-linear map that sends [level - pad, level + pad] to that level's edges. With no
    pad it jumps at a level, and `upper` takes the top of the jump."""
    if part.n_levels == 0:
        return x
    cdef int k = count_up_to(part.levels, part.n_levels, x + pad)
    if k == 0:
        return part.edges[0] + (x - (part.levels[0] - pad))
    cdef const double* edges = part.edges + 2 * (k - 1)
    cdef double past = x - (part.levels[k - 1] + pad), room
    if past < 0 and pad:
        return edges[1] + (edges[1] - edges[0]) * past / (2 * pad)
    if past <= 0:
        return edges[upper or pad > 0]
    if k == part.n_levels:
        return edges[1] + past
    room = part.levels[k] - part.levels[k - 1] - 2 * pad
    return edges[1] + (edges[2] - edges[1]) * (past / room if past < room else 1)


cdef inline double residual_of(const Part* part, double latent, double pad) noexcept nogil:
    """The inverse of `latent_of`, with a level for all that lies between its edges"""
    if part.n_levels == 0:
        return latent
    cdef int k = count_up_to(part.edges, 2 * part.n_levels, latent)
    if k % 2:
        return part.levels[k // 2]
    if k == 0:
        return part.levels[0] - pad + (latent - part.edges[0])
    cdef double start = part.levels[k // 2 - 1] + pad, past = latent - part.edges[k - 1]
    if k == 2 * part.n_levels:
        return start + past
    return start + (part.levels[k // 2] - pad - start) * past / (part.edges[k] - part.edges[k - 1])


cdef inline double log_tail(double distance, double scale) noexcept nogil:
    """A Lomax tail, (1 + distance / scale)^-2: it starts at 1, and its integral is the scale."""
    return -2 * log1p(distance / scale)
