cimport cython

from nade._core.dispatch cimport BLOCK, Microkernels
from nade._core.memory cimport Arena


cdef struct Layer:
    int width, n_taps
    bint residual  # whether the layer below is added to its units
    Py_ssize_t at  # in theta: its biases, and then a matrix for each tap
    const int* taps  # [tap, (runs up, slots back)]
    char* z  # [slot, row, unit]: the sum, then the slope, then the gradient at the sum
    char* h
    char* dh  # the gradient at h, which a residual layer shares with the one below


@cython.final
cdef class Stack:
    cdef Arena arena
    cdef object memory, weights, taps
    cdef const Microkernels* kernels
    cdef const char* theta
    cdef Layer* layers
    cdef Layer* top
    cdef int n_layers, n_places, run, pad, size
    cdef Py_ssize_t n_slots
    cdef bint keeps, has_taps

    cdef Py_ssize_t slot(self, int place) noexcept nogil
    cdef char* z(self, const Layer* layer, int place) noexcept nogil
    cdef char* h(self, const Layer* layer, int place) noexcept nogil
    cdef char* dh(self, const Layer* layer, int place) noexcept nogil
    cdef void forward(self, int first, int n) noexcept nogil
    cdef void clear_gradients(self) noexcept nogil
    cdef void backward(self, char* gradient) noexcept nogil


cdef inline Py_ssize_t slot_bytes(Stack stack, const Layer* layer) noexcept nogil:
    return <Py_ssize_t>BLOCK * layer.width * stack.size
