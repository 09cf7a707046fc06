# t(y) = (f((y - origin) / spread) - mean) / deviation, where f is asinh from `low` to `high` and
# goes straight on from there. nade._networks.warp.Warp is its twin in NumPy, and simd/warps.h
# takes many values at once.

from libc.math cimport asinh, fabs, log, sinh, sqrt

from nade._core.dispatch cimport Warp


cdef inline Warp warp_of(warp):
    cdef double low = warp.low, high = warp.high
    return Warp(
        warp.origin, warp.spread, low, high, warp.mean, warp.deviation, asinh(low), asinh(high)
    )


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double stretch_at(const Warp* warp, double y) noexcept nogil:
    """1 / (spread * deviation * the slope of t)"""
    cdef double within = clamp((y - warp.origin) / warp.spread, warp.low, warp.high)
    return sqrt(1 + within * within)


cdef inline double warped(const Warp* warp, double y) noexcept nogil:
    cdef double ratio = (y - warp.origin) / warp.spread, bent = ratio
    cdef double within = clamp(ratio, warp.low, warp.high), root = sqrt(1 + within * within)
    if within != 0:
        # The logarithm is quicker than asinh, but loses digits near 0.
        bent = log(fabs(within) + root) if fabs(within) > 0.1 else asinh(fabs(within))
        bent = (bent if within > 0 else -bent) + (ratio - within) / root
    return (bent - warp.mean) / warp.deviation


cdef inline double unwarped(const Warp* warp, double t) noexcept nogil:
    cdef double bent = warp.mean + warp.deviation * t
    cdef double within = clamp(sinh(bent), warp.low, warp.high)
    if within == warp.low or within == warp.high:
        within += (bent - asinh(within)) * sqrt(1 + within * within)
    return warp.origin + warp.spread * within
