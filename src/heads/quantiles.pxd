# The distribution function of what a number's head draws in one row, and its inverse, in double.

from libc.math cimport INFINITY, exp, fabs, floor, log

from nade._core.parts cimport Part, count_up_to, latent_of, to_warped
from nade._core.warps cimport clamp

cdef enum:
    MOST_STEPS = 4400  # every four steps halve the bracket, and no double outlasts 1,100 halvings


cdef inline double sigmoid(double x) noexcept nogil:
    return 1 / (1 + exp(-x))


# A truncated logistic, mirrored if need be so that its bounds are not in its upper tail
cdef struct Logistic:
    double sign, low, high, mean, scale, below, mass


cdef inline Logistic truncated(double low, double high, double mean, double scale) noexcept nogil:
    cdef double sign = -1 if low + high > 2 * mean else 1
    if sign < 0:
        low, high, mean = -high, -low, -mean
    # Beyond 40 scales the tail is exponential, so its shape no longer depends on the mean.
    mean = min(mean, high + 40 * scale)
    cdef double below = sigmoid((low - mean) / scale)
    return Logistic(sign, low, high, mean, scale, below, sigmoid((high - mean) / scale) - below)


cdef inline double odds_at(const Logistic* own, double u) noexcept nogil:
    cdef double p = own.below + u * own.mass
    return p / (1 - p)


cdef inline double at_log_odds(const Logistic* own, double log_odds) noexcept nogil:
    return own.sign * clamp(own.mean + own.scale * log_odds, own.low, own.high)


cdef inline double at_level(const Logistic* own, double u) noexcept nogil:
    """The quantile at u or at 1 - u, from the side where that keeps its digits"""
    return at_log_odds(own, log(odds_at(own, u)))


cdef struct Weighted:
    double share
    Logistic logistic


cdef struct Atom:
    double share, value


cdef struct Conditional:
    int n_parts, n_atoms
    const Part* parts
    double shifts[2]
    double lows[2]
    double highs[2]
    double step, phase  # of the grid
    Weighted* components
    Atom* atoms  # those that have a share


cdef inline double smooth_mass(const Conditional* c, double y, bint upper) noexcept nogil:
    """Of the components, up to y. At a level, `upper` includes its mass."""
    cdef const Part* part
    cdef const Logistic* own
    cdef double t, p, total = 0, pad = c.step / 2
    cdef int i, k
    for i in range(c.n_parts):
        part = &c.parts[i]
        if not y >= c.lows[i] - pad or (y == c.lows[i] - pad and not upper):
            continue
        t = to_warped(part, latent_of(part, y - c.shifts[i], pad, upper))
        for k in range(part.first_component, part.end_component):
            own, p = &c.components[k].logistic, 1
            if own.mass > 0 and y <= c.highs[i] + pad:
                p = sigmoid((own.sign * t - own.mean) / own.scale)
                p = clamp((p - own.below) / own.mass, 0, 1)
                p = p if own.sign > 0 else 1 - p
            total += c.components[k].share * p
    return total


cdef inline (double, double) cumulative(const Conditional* c, double y) noexcept nogil:
    """P(Y < y) and P(Y <= y)"""
    cdef double below, through, ticks, nearest
    cdef int k
    if c.step:
        ticks = (y - c.phase) / c.step
        nearest = floor(ticks + 0.5)
        if c.phase + c.step * nearest == y:
            below = smooth_mass(c, y - c.step / 2, False)
            through = smooth_mass(c, y + c.step / 2, True)
        else:
            below = through = smooth_mass(c, c.phase + c.step * (floor(ticks) + 0.5), True)
    else:
        below = smooth_mass(c, y, False)
        through = smooth_mass(c, y, True) if c.parts[0].n_levels else below
    for k in range(c.n_atoms):
        below += c.atoms[k].share * (c.atoms[k].value < y)
        through += c.atoms[k].share * (c.atoms[k].value <= y)
    return below, through


cdef inline double candidate(
    const Conditional* c, double y, double low, double high
) noexcept nogil:
    """A value near y and between low and high. Those that have a mass of their own go first."""
    cdef const Part* part = &c.parts[0]
    cdef double value, best = INFINITY
    cdef int k, n = count_up_to(part.levels, part.n_levels, y)
    for k in range(c.n_atoms):
        value = c.atoms[k].value
        if low < value < high and fabs(value - y) < fabs(best - y):
            best = value
    for k in range(max(n - 1, 0), 0 if c.step else min(n + 1, part.n_levels)):
        value = part.levels[k]
        if low < value < high and fabs(value - y) < fabs(best - y):
            best = value
    if best < INFINITY or not c.step:
        return best if best < INFINITY else y
    cdef double ticks = floor((y - c.phase) / c.step + 0.5)
    value = c.phase + c.step * ticks
    return c.phase + c.step * (ticks + (value <= low) - (value >= high))


cdef inline double odds_apart(double p, double level) noexcept nogil:
    return log(p * (1 - level) / ((1 - p) * level))


cdef inline double quantile(const Conditional* c, double level) noexcept nogil:
    """By the Illinois method on the log odds, which are nearly straight, and else by bisection"""
    cdef double low = INFINITY, high = -INFINITY, below, through, under, over, y, width = INFINITY
    cdef double tolerance = 1e-13 * min(level, 1 - level) + 2e-16 * level
    cdef int k, side = 0
    for k in range(c.n_parts):
        if c.lows[k] <= c.highs[k]:
            low, high = min(low, c.lows[k]), max(high, c.highs[k])
    for k in range(c.n_atoms):
        low, high = min(low, c.atoms[k].value), max(high, c.atoms[k].value)
    below, through = cumulative(c, low)
    if level < through or level == 0:
        return low
    under = odds_apart(through, level)
    below, through = cumulative(c, high)
    if level >= below:
        return high
    over = odds_apart(min(below, 1), level)
    for k in range(MOST_STEPS):
        y = low + (high - low) * under / (under - over)
        if not low < y < high or (k % 4 == 3 and high - low > width / 2):
            y = low / 2 + high / 2
        width = high - low if k % 4 == 3 else width
        y = candidate(c, y, low, high)
        if not low < y < high:
            break
        below, through = cumulative(c, y)
        if below <= level < through or (below == through and fabs(below - level) <= tolerance):
            return y
        if level < below:
            high, over, under = y, odds_apart(min(below, 1), level), under / (1 + (side > 0))
        else:
            low, under, over = y, odds_apart(through, level), over / (1 + (side < 0))
        side = 1 if level < below else -1
    return high
