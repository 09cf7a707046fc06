# Random numbers by SplitMix64. Each row has a stream that depends on the seed and the row's
# index alone, so a draw is the same whichever thread or block makes it.

from libc.math cimport cos, log, sqrt
from libc.stdint cimport uint64_t


cdef inline uint64_t scramble(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t stream_of(uint64_t seed, uint64_t row) noexcept nogil:
    return scramble(scramble(seed) + row * 0xD1B54A32D192ED03ULL)


cdef inline double uniform(uint64_t* stream) noexcept nogil:
    """A draw from (0, 1), in steps of 2^-52"""
    stream[0] += 0x9E3779B97F4A7C15ULL
    return (<long long>(scramble(stream[0]) >> 12) + 0.5) * 2.220446049250313e-16


cdef inline double normal(uint64_t* stream) noexcept nogil:
    """A standard normal draw, by Box and Muller"""
    cdef double radius = sqrt(-2 * log(uniform(stream)))
    return radius * cos(6.283185307179586 * uniform(stream))
