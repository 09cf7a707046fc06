cimport cython

from nade._core.memory cimport Arena


cpdef enum Head:
    BERNOULLI


cdef struct Site:
    Head head
    int column  # where a row holds this site's value
    int first_input, end_input
    int first_output, end_output
    double offset  # a Bernoulli site's input is its value less this
    Py_ssize_t first_direct  # each of its inputs has one weight for every later output


@cython.final
cdef class Sites:
    cdef Arena arena
    cdef Site* at
    cdef readonly int n_sites, n_inputs, n_outputs
    cdef readonly Py_ssize_t n_direct
    cdef double* steps  # the one non-zero value of each input, where it has only one
    cdef bint fixed_steps  # whether every input has only one
