"""The elementwise part of a training step, fused so that it reads each parameter once."""

from cython cimport floating
from libc.math cimport sqrt, sqrtf
from libc.stdint cimport uint64_t

from nade._core.dispatch cimport flush_subnormals, restore_subnormals


cdef inline floating sign(floating x) noexcept nogil:
    cdef floating one = 1, zero = 0
    return (one if x > zero else zero) - (one if x < zero else zero)


def penalise(
    floating[::1] gradient not None, const floating[::1] theta not None, floating l1,
    const floating[::1] multiples=None,
):
    """gradient -= l1 multiples sign(theta)"""
    cdef bint even = multiples is None
    if gradient.shape[0] != theta.shape[0] or not even and multiples.shape[0] != theta.shape[0]:
        raise ValueError("the vectors do not match")
    cdef Py_ssize_t i
    with nogil:
        for i in range(theta.shape[0]):
            gradient[i] -= l1 * (1 if even else multiples[i]) * sign(theta[i])


def blend(floating[::1] average not None, const floating[::1] new not None, floating share):
    """average += share (new - average)"""
    if average.shape[0] != new.shape[0]:
        raise ValueError("the vectors do not match")
    cdef Py_ssize_t i
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for i in range(new.shape[0]):
            average[i] += share * (new[i] - average[i])
        restore_subnormals(mode)


def adam(
    floating[::1] gradient not None, floating[::1] mean not None, floating[::1] square not None,
    floating mean_share, floating square_share, floating rate, floating epsilon,
):
    """Update Adam's two moments, and overwrite the gradient with the step."""
    if not gradient.shape[0] == mean.shape[0] == square.shape[0]:
        raise ValueError("the vectors do not match")
    cdef Py_ssize_t i
    cdef floating g, root
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for i in range(gradient.shape[0]):
            g = gradient[i]
            mean[i] += mean_share * (g - mean[i])
            square[i] += square_share * (g * g - square[i])
            if floating is float:
                root = sqrtf(square[i])
            else:
                root = sqrt(square[i])
            gradient[i] = rate * mean[i] / (root + epsilon)
        restore_subnormals(mode)
