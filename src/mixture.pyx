"""The head of a numeric column, for one row. nade._heads.Mixture defines it.

z is the row's outputs: the logits, then the components' means, then their log deviations.
"""

from libc.math cimport (
    NAN, asinh, cosh, erfc, exp, fabs, floor, hypot, isnan, log, log1p, sinh,
)

from nade._core.sites cimport Scale
from nade._core.softmax cimport softmax
from nade._core.streams cimport normal, uniform

cdef double LOG_ROOT_TWO_PI = 0.9189385332046727, ROOT_HALF = 0.7071067811865476
# Stands for infinity on the warped scale, and can still be squared
cdef double FAR = 1e60
# An outlier's input stops at this many deviations, and a log deviation at these.
cdef double INPUT_LIMIT = 8, NARROWEST = -30, WIDEST = 4


cdef struct Interval:  # on the warped scale
    double low, high
    double middle, width, log_width  # these keep their digits where high - low would cancel


cdef struct Mass:  # of one Gaussian on an interval: its logarithm, and that one's derivatives
    double log, by_mean, by_log_deviation


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double warp(const Scale* scale, double y) noexcept nogil:
    return clamp(
        (asinh((y - scale.origin) / scale.spread) - scale.mean) / scale.deviation, -FAR, FAR
    )


cdef double first_input(const Site* site, double cell) noexcept nogil:
    return 0 if isnan(cell) else clamp(warp(site.scale, cell), -INPUT_LIMIT, INPUT_LIMIT)


cdef int special_of(const Site* site, double cell) noexcept nogil:
    """The cell's place among the atoms and the gap, or -1"""
    cdef int k
    for k in range(site.scale.n_atoms):
        if site.scale.atoms[k] == cell:
            return k
    return site.scale.n_atoms if site.missing and isnan(cell) else -1


cdef Interval interval_of(const Scale* scale, double cell) noexcept nogil:
    """The values of y that are observed as this cell"""
    cdef Interval span
    cdef double reach = hypot(cell - scale.origin, scale.spread)  # 1 / the slope of the asinh
    cdef bint bottom = scale.integer and cell <= scale.low
    cdef bint top = scale.integer and cell >= scale.high
    if scale.resolution < 1e-5 * reach and not (bottom or top):
        span.middle = warp(scale, cell)
        span.width = scale.resolution / reach / scale.deviation
        span.low, span.high = span.middle - span.width / 2, span.middle + span.width / 2
    else:
        span.low = -FAR if bottom else warp(scale, cell - scale.resolution / 2)
        span.high = FAR if top else warp(scale, cell + scale.resolution / 2)
        span.middle, span.width = (span.low + span.high) / 2, span.high - span.low
    span.log_width = log(max(span.width, 1e-300))
    return span


cdef inline double log_far_tail(double a) noexcept nogil:
    """log P(N(0, 1) > a) for a >= 30, to 2e-12"""
    cdef double x = 1 / (a * a)
    cdef double series = x * (-1 + x * (3 + x * (-15 + x * 105)))
    return -a * a / 2 - log(a) - LOG_ROOT_TWO_PI + log1p(series)


cdef inline Mass mass_of(
    const Interval* span, double mean, double log_deviation, double precision, bint derivatives
) noexcept nogil:
    """``precision`` is exp(-log_deviation)."""
    cdef Mass mass
    cdef double x = (span.middle - mean) * precision, step = span.width * precision
    cdef double a, b, side, at_a, at_b, curve = step * step / 12
    if step * (1 + fabs(x)) < 0.02:
        # The density times the width, and the next term of its series: good to 2e-10.
        mass.log = (
            span.log_width - log_deviation - LOG_ROOT_TWO_PI - (x * x - (x * x - 1) * curve) / 2
        )
        mass.by_mean = x * (1 - curve) * precision
        mass.by_log_deviation = x * x - 1 - (2 * x * x - 1) * curve
        return mass
    # Mirrored into the upper tail, where erfc keeps its digits
    side = 1 if x >= 0 else -1
    a = side * ((span.low if x >= 0 else span.high) - mean) * precision
    b = side * ((span.high if x >= 0 else span.low) - mean) * precision
    if a < 30:
        mass.log = log((erfc(a * ROOT_HALF) - erfc(b * ROOT_HALF)) / 2)
        at_a = exp(-a * a / 2 - LOG_ROOT_TWO_PI - mass.log) if derivatives else 0
        at_b = exp(-b * b / 2 - LOG_ROOT_TWO_PI - mass.log) if derivatives else 0
    else:
        # P(> b) / P(> a) = exp(-step (a + b) / 2) a / b, to within step / a^3
        at_b = exp(-step * (a + b) / 2)
        curve = 1 - at_b * a / b
        mass.log = log_far_tail(a) + log(curve)
        at_a = (a + 1 / a - 2 / (a * a * a)) / curve
        at_b *= at_a
    mass.by_mean = side * (at_a - at_b) * precision
    mass.by_log_deviation = a * at_a - b * at_b
    return mass


cdef inline Mass add_masses(Mass one, Mass other) noexcept nogil:
    if other.log > one.log:
        one, other = other, one
    cdef double ratio = exp(other.log - one.log), share = ratio / (1 + ratio)
    one.log += log1p(ratio)
    one.by_mean += share * (other.by_mean - one.by_mean)
    one.by_log_deviation += share * (other.by_log_deviation - one.by_log_deviation)
    return one


cdef inline double distance(const Interval* span, double mean) noexcept nogil:
    return max(span.low - mean, mean - span.high, 0.0)


cdef void add_components(
    const Site* site, const double* z, double cell, double* joint, double* gradient
) noexcept nogil:
    """joint[k] = logit k + log of component k's mass. Writes those masses' derivatives."""
    cdef const Scale* scale = site.scale
    cdef int k, n = scale.n_components
    cdef Interval span = interval_of(scale, cell), mirror
    cdef bint reflected = scale.low == 0 and not scale.integer
    cdef double mean, raw, log_deviation, precision
    cdef Mass mass
    if reflected:
        mirror = interval_of(scale, -cell)
    for k in range(n):
        mean, raw = z[site.n_logits + k], z[site.n_logits + n + k]
        log_deviation = clamp(raw, NARROWEST, WIDEST)
        precision = exp(-log_deviation)
        mass = mass_of(&span, mean, log_deviation, precision, gradient != NULL)
        # The mirror image counts unless it is e^-50 of the mass or less.
        if reflected and (
            (distance(&mirror, mean) ** 2 - distance(&span, mean) ** 2) * precision ** 2 < 100
        ):
            mass = add_masses(
                mass, mass_of(&mirror, mean, log_deviation, precision, gradient != NULL)
            )
        joint[k] = z[k] + mass.log
        if gradient:
            gradient[site.n_logits + k] = mass.by_mean
            gradient[site.n_logits + n + k] = mass.by_log_deviation if raw == log_deviation else 0


cdef double log_probability(
    const Site* site, const double* z, double cell, double* work, double* gradient
) noexcept nogil:
    """Also writes d log p / dz to ``gradient`` unless it is NULL. ``work`` holds 2 n_logits."""
    cdef int k, n = site.scale.n_components, special = special_of(site, cell)
    cdef double* prior = work
    cdef double* posterior = work + site.n_logits
    cdef double log_p = -softmax(z, site.n_logits, prior)
    # An integer's bin holds its atom and the Gaussians' mass. A real's atom stands alone.
    cdef bint gaussian = special < 0 or (site.scale.integer and special < site.scale.n_atoms)
    if gaussian:
        add_components(site, z, cell, posterior, gradient)
        if special >= 0:
            posterior[n] = z[n + special]
        log_p += softmax(posterior, n + (special >= 0), posterior) - log(site.scale.resolution)
    else:
        log_p += z[n + special]
    if gradient:
        for k in range(site.n_logits):
            gradient[k] = -prior[k]
        if special >= 0:
            gradient[n + special] += posterior[n] if gaussian else 1
        for k in range(n):
            if gaussian and posterior[k] > 0:
                gradient[k] += posterior[k]
                gradient[site.n_logits + k] *= posterior[k]
                gradient[site.n_logits + n + k] *= posterior[k]
            else:
                gradient[site.n_logits + k] = gradient[site.n_logits + n + k] = 0
    return log_p


cdef double draw_cell(
    const Site* site, const double* z, int chosen, uint64_t* stream
) noexcept nogil:
    """A cell from the component, atom or gap that the logits have chosen"""
    cdef const Scale* scale = site.scale
    cdef int n = scale.n_components
    if chosen >= n:
        return scale.atoms[chosen - n] if chosen - n < scale.n_atoms else NAN
    cdef double deviation = exp(clamp(z[site.n_logits + n + chosen], NARROWEST, WIDEST))
    cdef double t = z[site.n_logits + chosen] + deviation * normal(stream)
    cdef double y = scale.origin + scale.spread * sinh(scale.mean + scale.deviation * t)
    if scale.integer:
        y = floor(y + 0.5)
    else:
        y += scale.resolution * (uniform(stream) - 0.5)
        y = fabs(y) if scale.low == 0 else y
    return clamp(y, scale.low, scale.high)


cdef void complete_data_fisher(const Site* site, const double* z, double* out) noexcept nogil:
    """The Fisher diagonal that the head would have if the component were observed. It bounds
    the true one from above, and has a closed form."""
    cdef const Scale* scale = site.scale
    cdef int k, n = scale.n_components
    cdef double variance, width
    softmax(z, site.n_logits, out)
    for k in range(n):
        variance = exp(2 * clamp(z[site.n_logits + n + k], NARROWEST, WIDEST))
        # Nothing can be learnt about a mean beyond the width of the bin around it.
        width = scale.resolution / scale.deviation / scale.spread / cosh(
            clamp(scale.mean + scale.deviation * z[site.n_logits + k], -300, 300)
        )
        out[site.n_logits + k] = out[k] / (variance + width * width / 12)
        out[site.n_logits + n + k] = 2 * out[k]
    for k in range(site.n_logits):
        out[k] *= 1 - out[k]
