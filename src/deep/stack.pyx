"""The hidden layers of a deep network, over a line of places that each hold a block of rows.

Places come in runs, such as the rows of an image. Each has a slot in memory, with `pad` slots of
zeros between runs, so a tap of a convolution is one product with the slots so far back.
"""

cimport cython
from libc.string cimport memcpy, memset

from nade._core.blas cimport multiply
from nade._core.dispatch cimport microkernels_for

import numpy as np


@cython.final
cdef class Stack:
    """Whoever owns it fills the first layer's z. Only one that ``keeps`` can go backward."""

    def __cinit__(self, layout, theta, int n_places, bint keeps):
        cdef const unsigned char[::1] weights = theta.view(np.uint8)
        if len(theta) != layout.n_parameters:
            raise ValueError("theta does not match the layout")
        self.weights, self.theta, self.size = theta, <const char*>&weights[0], theta.itemsize
        self.kernels, self.arena, self.taps = microkernels_for(self.size), Arena(), layout.taps
        self.n_layers, self.n_places, self.keeps = len(layout.widths), n_places, keeps
        self.run, self.pad, self.has_taps = layout.run, layout.pad, layout.image is not None
        self.n_slots = self.slot(n_places - 1) + 1 if keeps or self.has_taps else self.run
        self.layers = <Layer*>self.arena.take(self.n_layers * sizeof(Layer))
        self.top = &self.layers[self.n_layers - 1]

        cdef Py_ssize_t z_slots = self.n_slots if keeps else self.run, total = 0
        cdef const int[:, ::1] taps
        cdef Layer* layer
        cdef int k, place
        for k in range(self.n_layers):
            layer, taps = &self.layers[k], self.taps[k]
            layer.width, layer.at = layout.widths[k], layout.matrices[k].start
            layer.n_taps, layer.taps = taps.shape[0], &taps[0, 0]
            layer.residual = k > 0 and layer.width == self.layers[k - 1].width
            total += slot_bytes(self, layer) * (
                z_slots + self.n_slots * (1 + (keeps and not layer.residual))
            )
        self.memory = np.empty(total, np.uint8)
        cdef unsigned char[::1] memory = self.memory
        cdef char* free = <char*>&memory[0]
        for k in range(self.n_layers):
            layer = &self.layers[k]
            layer.z, layer.h = free, free + z_slots * slot_bytes(self, layer)
            layer.dh = free = layer.h + self.n_slots * slot_bytes(self, layer)
            if layer.residual:
                layer.dh = self.layers[k - 1].dh
            elif keeps:
                free += self.n_slots * slot_bytes(self, layer)
            for place in range(0, n_places if self.pad else 0, self.run):
                total = self.pad * slot_bytes(self, layer)
                memset(self.h(layer, place) - total, 0, total)

    def kept(self, int k):
        """(h, z) of layer k, each of shape (slots, rows, units)"""
        if not (self.keeps and 0 <= k < self.n_layers):
            raise ValueError("that layer is not kept")
        cdef const Layer* layer = &self.layers[k]
        size, start = self.n_slots * slot_bytes(self, layer), layer.z - self.layers[0].z
        both = self.memory[start : start + 2 * size].view(self.weights.dtype)
        return both.reshape(2, self.n_slots, BLOCK, layer.width)[::-1]

    cdef Py_ssize_t slot(self, int place) noexcept nogil:
        if not (self.keeps or self.has_taps):
            return place % self.run
        return place + <Py_ssize_t>(place // self.run + 1) * self.pad

    cdef char* z(self, const Layer* layer, int place) noexcept nogil:
        cdef Py_ssize_t slot = self.slot(place) if self.keeps else place % self.run
        return layer.z + slot * slot_bytes(self, layer)

    cdef char* h(self, const Layer* layer, int place) noexcept nogil:
        return layer.h + self.slot(place) * slot_bytes(self, layer)

    cdef char* dh(self, const Layer* layer, int place) noexcept nogil:
        return layer.dh + self.slot(place) * slot_bytes(self, layer)

    cdef void forward(self, int first, int n) noexcept nogil:
        """On n places of one run"""
        cdef const Layer* layer
        cdef const Layer* below
        cdef const char* w
        cdef char* z
        cdef Py_ssize_t k, r, tap, line, m = n * BLOCK
        for k in range(self.n_layers):
            layer, below = &self.layers[k], &self.layers[k - 1] if k else NULL
            z, w = self.z(layer, first), self.theta + layer.at * self.size
            line = layer.width * self.size
            for r in range(m if k else 0):
                memcpy(z + r * line, w, line)
            for tap in range(layer.n_taps if k else 0):
                if layer.taps[2 * tap] <= first // self.run:
                    self.kernels.multiply(
                        m, layer.width, below.width,
                        self.h(below, first) - layer.taps[2 * tap + 1] * slot_bytes(self, below),
                        below.width, 1, w + (1 + tap * below.width) * line, z,
                    )
            self.kernels.activate(
                z, self.h(below, first) if layer.residual else NULL, m * layer.width,
                self.h(layer, first),
            )

    cdef void clear_gradients(self) noexcept nogil:
        cdef const Layer* layer
        cdef int k
        for k in range(self.n_layers):
            layer = &self.layers[k]
            if not layer.residual:
                memset(layer.dh, 0, self.n_slots * slot_bytes(self, layer))

    cdef void backward(self, char* gradient) noexcept nogil:
        """From the top layer's dh to every z, adding to the gradient unless it is NULL. A run adds
        to the dh of no later one, so a shared dh is read before it changes."""
        cdef const Layer* layer
        cdef const Layer* below
        cdef char* dz
        cdef Py_ssize_t k, tap, line, m, back, at
        cdef int run, first
        for k in range(self.n_layers - 1, -1, -1):
            layer, below = &self.layers[k], &self.layers[k - 1] if k else NULL
            line = layer.width * self.size
            for run in range((self.n_places + self.run - 1) // self.run):
                first = run * self.run
                m, dz = min(self.run, self.n_places - first) * BLOCK, self.z(layer, first)
                self.kernels.modulate(self.dh(layer, first), m * layer.width, dz)
                if gradient:
                    at = layer.at * self.size
                    self.kernels.add_rows(1, dz, layer.width, gradient + at, 0, m, layer.width)
                for tap in range(layer.n_taps if k else 0):
                    if layer.taps[2 * tap] > run:
                        continue
                    back = layer.taps[2 * tap + 1] * slot_bytes(self, below)
                    at = layer.at * self.size + (1 + tap * below.width) * line
                    multiply(
                        self.size, False, True, m, below.width, layer.width, dz, layer.width,
                        self.theta + at, layer.width, self.dh(below, first) - back, below.width,
                    )
                    if gradient:
                        multiply(
                            self.size, True, False, below.width, layer.width, m,
                            self.h(below, first) - back, below.width, dz, layer.width,
                            gradient + at, layer.width,
                        )
