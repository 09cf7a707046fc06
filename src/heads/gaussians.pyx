"""The head of a number in files of format 1. nade._io.gaussians.Gaussians defines it.

It works row by row in float64. z is a row's outputs: the logits, then the components' means, then
their log deviations.
"""

cimport cython
from libc.math cimport NAN, asinh, erfc, exp, fabs, floor, isnan, log, log1p
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from nade._core.choices cimport RULED_OUT
from nade._core.dispatch cimport BLOCK
from nade._core.memory cimport Arena
from nade._core.reals cimport read, write
from nade._core.sites cimport Draw, Head, Workspace, Site, values_of, deltas_of, outputs_of
from nade._core.streams cimport normal, uniform
from nade._core.warps cimport Warp, clamp, stretch_at, unwarped, warped

cdef double LOG_ROOT_TWO_PI = 0.9189385332046727, ROOT_HALF = 0.7071067811865476
# Stands for infinity on the warped scale, and can still be squared
cdef double FAR = 1e60
# An outlier's input stops at this many deviations, and a log deviation at these.
cdef double INPUT_LIMIT = 8, NARROWEST = -30, WIDEST = 4
# In training, a variable further out than this many deviations pulls no harder.
cdef double FURTHEST_PULL = 6


cdef struct Scale:
    int n_components, n_atoms, n_logits
    bint integer, missing
    double resolution, low, high
    Warp warp
    const double* atoms


cdef struct Interval:  # on the warped scale
    double low, high
    double middle, width, log_width  # these keep their digits where high - low would cancel


cdef struct Mass:  # of one Gaussian on an interval: its logarithm, and that one's derivatives
    double log, by_mean, by_log_deviation


cdef inline double softmax(const double* logits, int n, double* p) noexcept nogil:
    """Write the probabilities, and return log sum exp."""
    cdef double top = logits[0], total = 0
    cdef int k
    for k in range(1, n):
        top = max(top, logits[k])
    for k in range(n):
        p[k] = exp(logits[k] - top)
        total += p[k]
    for k in range(n):
        p[k] /= total
    return top + log(total)


cdef inline double warp(const Scale* scale, double y) noexcept nogil:
    return clamp(warped(&scale.warp, y), -FAR, FAR)


cdef inline double reach_at(const Scale* scale, double y) noexcept nogil:
    """1 / (deviation times the slope of the warp)"""
    return stretch_at(&scale.warp, y) * scale.warp.spread


cdef int special_of(const Scale* scale, double value) noexcept nogil:
    """The variable's place among the atoms and the missing value, or -1"""
    cdef int k
    for k in range(scale.n_atoms):
        if scale.atoms[k] == value:
            return k
    return scale.n_atoms if scale.missing and isnan(value) else -1


cdef Interval interval_of(const Scale* scale, double value) noexcept nogil:
    """The values of y that are observed as this variable"""
    cdef Interval span
    cdef double reach = reach_at(scale, value)
    cdef bint bottom = scale.integer and value <= scale.low
    cdef bint top = scale.integer and value >= scale.high
    cdef bint narrow = scale.resolution < 1e-5 * max(reach, fabs(value - scale.warp.origin))
    if narrow and not (bottom or top):
        span.middle = warp(scale, value)
        span.width = scale.resolution / reach / scale.warp.deviation
        span.low, span.high = span.middle - span.width / 2, span.middle + span.width / 2
    else:
        span.low = -FAR if bottom else warp(scale, value - scale.resolution / 2)
        span.high = FAR if top else warp(scale, value + scale.resolution / 2)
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
    const Scale* scale, const double* z, double value, double* joint, bint training,
    double* gradient,
) noexcept nogil:
    """joint[k] = logit k + log of component k's mass. Writes those masses' derivatives."""
    cdef int k, n = scale.n_components
    cdef Interval span = interval_of(scale, value), mirror
    cdef bint reflected = scale.low == 0 and not scale.integer
    cdef double mean, raw, log_deviation, precision, pull
    cdef Mass mass
    if reflected:
        mirror = interval_of(scale, -value)
    for k in range(n):
        mean, raw = z[scale.n_logits + k], z[scale.n_logits + n + k]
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
        if not gradient:
            continue
        if training:
            pull = FURTHEST_PULL * precision
            mass.by_mean = clamp(mass.by_mean, -pull, pull)
            mass.by_log_deviation = min(mass.by_log_deviation, FURTHEST_PULL ** 2)
        # In training the derivative passes the clamp where it leads back into the range.
        if raw != log_deviation and not (
            training and (raw - log_deviation) * mass.by_log_deviation < 0
        ):
            mass.by_log_deviation = 0
        gradient[scale.n_logits + k] = mass.by_mean
        gradient[scale.n_logits + n + k] = mass.by_log_deviation


cdef double log_probability(
    const Scale* scale, const double* z, double value, double* work, bint training,
    double* gradient,
) noexcept nogil:
    """Also writes d log p / dz to ``gradient`` unless it is NULL. ``work`` holds 2 n_logits."""
    cdef int k, n = scale.n_components, special = special_of(scale, value)
    cdef double* prior = work
    cdef double* posterior = work + scale.n_logits
    cdef double log_p = -softmax(z, scale.n_logits, prior)
    # An integer's bin holds its atom and the Gaussians' mass. A real's atom stands alone.
    cdef bint gaussian = special < 0 or (scale.integer and special < scale.n_atoms)
    if gaussian:
        add_components(scale, z, value, posterior, training, gradient)
        if special >= 0:
            posterior[n] = z[n + special]
        log_p += softmax(posterior, n + (special >= 0), posterior) - log(scale.resolution)
    else:
        log_p += z[n + special]
    if gradient:
        for k in range(scale.n_logits):
            gradient[k] = -prior[k]
        if special >= 0:
            gradient[n + special] += posterior[n] if gaussian else 1
        for k in range(n):
            if gaussian and posterior[k] > 0:
                gradient[k] += posterior[k]
                gradient[scale.n_logits + k] *= posterior[k]
                gradient[scale.n_logits + n + k] *= posterior[k]
            else:
                gradient[scale.n_logits + k] = gradient[scale.n_logits + n + k] = 0
    return log_p


cdef double draw_value(
    const Scale* scale, const double* z, int chosen, uint64_t* stream
) noexcept nogil:
    """A value from the component, atom or missing value that the logits have chosen"""
    cdef int n = scale.n_components
    if chosen >= n:
        return scale.atoms[chosen - n] if chosen - n < scale.n_atoms else NAN
    cdef double deviation = exp(clamp(z[scale.n_logits + n + chosen], NARROWEST, WIDEST))
    cdef double t = z[scale.n_logits + chosen] + deviation * normal(stream)
    cdef double y = unwarped(&scale.warp, t)
    if scale.integer:
        y = floor(y + 0.5)
    else:
        y += scale.resolution * (uniform(stream) - 0.5)
        y = fabs(y) if scale.low == 0 else y
    return clamp(y, scale.low, scale.high)


cdef double precision_of(const Scale* scale, double mean, double log_deviation) noexcept nogil:
    """Nothing can be learnt about a mean beyond the width of the bin around it."""
    cdef double width = scale.resolution / scale.warp.deviation / reach_at(
        scale, unwarped(&scale.warp, mean)
    )
    return 1 / (exp(2 * clamp(log_deviation, NARROWEST, WIDEST)) + width * width / 12)


@cython.final
cdef class Gaussians(Head):
    cdef Arena arena
    cdef Scale scale

    def __cinit__(self, head):
        if head.n_components < 1:
            raise ValueError("a mixture needs a component")
        self.arena = Arena()
        cdef double* atoms = <double*>self.arena.take(len(head.atoms) * sizeof(double))
        for i, atom in enumerate(head.atoms):
            atoms[i] = atom
        self.n_inputs = 1 + len(head.atoms) + head.missing
        self.n_outputs = 3 * head.n_components + self.n_inputs - 1
        cdef double knot = head.knot
        cdef Warp warp = Warp(
            head.origin, head.spread, -knot, knot, head.mean, head.deviation, -asinh(knot),
            asinh(knot),
        )
        self.scale = Scale(
            head.n_components, len(head.atoms), head.n_components + self.n_inputs - 1, head.integer,
            head.missing, head.resolution, head.low, head.high, warp, atoms,
        )

    cdef double* read_row(self, Workspace* ws, const Site* site, int r) noexcept nogil:
        """z, followed by room for three times as much"""
        cdef int k
        for k in range(self.n_outputs):
            (<double*>ws.work)[k] = read(outputs_of(ws, site), k * BLOCK + r, ws.itemsize)
        return <double*>ws.work

    cdef void write_row(
        self, Workspace* ws, const Site* site, int r, double weight, const double* values
    ) noexcept nogil:
        cdef int k
        for k in range(self.n_outputs):
            write(
                deltas_of(ws, site), k * BLOCK + r, ws.itemsize,
                weight * values[k] if weight else 0,
            )

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        cdef uint32_t* active = ws.block.active + site.first_input
        cdef double value
        cdef int r
        memset(active, 0, self.n_inputs * sizeof(uint32_t))
        for r in range(ws.block.n_rows):
            value = values_of(ws, site.column)[r]
            active[0] |= 1u << r
            active[special_of(&self.scale, value) + 1] |= 1u << r
            ws.block.inputs[site.first_input * BLOCK + r] = (
                0 if isnan(value) else clamp(warp(&self.scale, value), -INPUT_LIMIT, INPUT_LIMIT)
            )

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        cdef double* z
        cdef int r
        memset(log_p, 0, BLOCK * sizeof(double))
        for r in range(ws.block.n_rows):
            z = self.read_row(ws, site, r)
            log_p[r] = log_probability(
                &self.scale, z, values_of(ws, site.column)[r], z + self.n_outputs, False, NULL
            )

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef double* z
        cdef int r
        for r in range(BLOCK):
            z = self.read_row(ws, site, r)
            if weight[r]:
                log_probability(
                    &self.scale, z, values_of(ws, site.column)[r], z + 2 * self.n_outputs,
                    ws.training, z + self.n_outputs,
                )
            self.write_row(ws, site, r, weight[r], z + self.n_outputs)

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        """What it would be if the component were observed, which bounds the true one"""
        cdef int r, k, n = self.scale.n_components, means = self.scale.n_logits
        cdef double* z
        cdef double* out
        for r in range(BLOCK):
            z = self.read_row(ws, site, r)
            out = z + self.n_outputs
            softmax(z, means, out)
            for k in range(n):
                out[means + k] = out[k] * precision_of(&self.scale, z[means + k], z[means + n + k])
                out[means + n + k] = 2 * out[k]
            for k in range(means):
                out[k] *= 1 - out[k]
            self.write_row(ws, site, r, weight[r], out)

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        cdef int r, k, n = self.scale.n_components, means = self.scale.n_logits
        cdef double* z
        cdef double* y
        cdef double* p
        cdef double* q
        for r in range(ws.block.n_rows):
            z, y = self.read_row(ws, site, r), self.read_row(other, site, r)
            p, q = z + self.n_outputs, y + self.n_outputs
            softmax(z, means, p)
            softmax(y, means, q)
            for k in range(means):
                total[r] += (p[k] - q[k]) * (z[k] - y[k])
            for k in range(means, means + n):
                total[r] += (p[k - means] + q[k - means]) / 2 * (
                    (z[k] - y[k]) ** 2 * precision_of(&self.scale, z[k], min(z[k + n], y[k + n]))
                    + 2 * (z[k + n] - y[k + n]) ** 2
                )

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        """A variable outside the limits is kept, with no weight."""
        cdef double* z
        cdef double* p
        cdef double log_total, rest, value
        cdef int r, k, n
        for r in range(BLOCK):
            if not draw.rows >> r & 1:
                continue
            z, n = self.read_row(ws, site, r), self.scale.n_logits
            p = z + self.n_outputs
            log_total = softmax(z, n, p)
            if draw.present >> r & 1 and self.scale.missing:
                n -= 1
                draw.log_weight[r] += softmax(z, n, p) - log_total
            k, rest = 0, uniform(&draw.streams[r]) - p[0]
            while rest >= 0 and k < n - 1:
                k, rest = k + 1, rest - p[k + 1]
            value = values_of(ws, site.column)[r] = draw_value(&self.scale, z, k, &draw.streams[r])
            if draw.present >> r & 1 and not draw.low[r] <= value <= draw.high[r]:
                draw.log_weight[r] += RULED_OUT
