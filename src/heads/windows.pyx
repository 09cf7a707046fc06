"""The least and the greatest value that a number may take, given the earlier variables of its row.

nade._networks.logistics.Window defines it.
"""

cimport cython
from libc.math cimport ceil, floor, isnan

from nade._core.sites cimport values_of
from nade._core.warps cimport clamp

import numpy as np


cdef inline double grid_floor(double y, double step, double phase) noexcept nogil:
    return phase + step * floor((y - phase) / step)


cdef inline double grid_ceiling(double y, double step, double phase) noexcept nogil:
    return phase + step * ceil((y - phase) / step)


@cython.final
cdef class Window:
    def __cinit__(self, window):
        self.grid, (self.first, self.last) = Grid(window.step, window.phase), window.span
        self.low, self.high = window.low, window.high
        self.parent, self.period = -1 if window.parent is None else window.parent, window.period
        clock = np.array(window.clock, float).reshape(-1, 2)
        self.clock_changes, self.clock_shifts = clock[:, 0].copy(), clock[:, 1].copy()
        self.orders = np.array(window.orders, float).reshape(-1, 3)
        self.finer = np.array(window.finer, float).reshape(-1, 2)
        self.fixed = self.parent < 0 and not window.orders
        if self.parent >= 0 and not window.step > 0:
            raise ValueError("a window within a period needs a grid")

    def variables_read(self):
        return [*np.asarray(self.orders)[:, 0], *[self.parent] * (self.parent >= 0)]

    cdef bint find(self, const Workspace* ws, int r, double* low, double* high) noexcept nogil:
        """False if the row has a missing value for the period, which leaves this variable nothing
        to say"""
        cdef double step = self.grid.step, phase = self.grid.phase, edge, side
        cdef Py_ssize_t i, k
        low[0], high[0] = self.low, self.high
        if self.parent >= 0:
            edge = values_of(ws, self.parent)[r]
            if isnan(edge):
                return False
            low[0] = clamp(grid_ceiling(edge, step, phase), self.low, self.high)
            high[0] = clamp(grid_ceiling(edge + self.period, step, phase) - step, low[0], self.high)
        for i in range(self.orders.shape[0]):
            side = self.orders[i, 1]
            edge = values_of(ws, <Py_ssize_t>self.orders[i, 0])[r] + side * self.orders[i, 2]
            if isnan(edge):
                continue
            # The nearest allowed value of the finest variable, and then the periods that hold it
            for k in range(self.finer.shape[0] + 1 if self.grid.step else 0):
                step = self.finer[k, 0] if k < self.finer.shape[0] else self.grid.step
                phase = self.finer[k, 1] if k < self.finer.shape[0] else self.grid.phase
                if k == 0 and side > 0:
                    edge = grid_ceiling(edge, step, phase)
                else:
                    edge = grid_floor(edge, step, phase)
            (low if side > 0 else high)[0] = clamp(edge, low[0], high[0])
        return True

    cdef double clock_shift(self, const Workspace* ws, int r) noexcept nogil:
        """How much later than usual the local clocks begin the row's period"""
        cdef Py_ssize_t middle, first = 0, end = self.clock_changes.shape[0]
        if end == 0 or self.parent < 0:
            return 0
        while end - first > 1:
            middle = (first + end) // 2
            if self.clock_changes[middle] <= values_of(ws, self.parent)[r]:
                first = middle
            else:
                end = middle
        return self.clock_shifts[first]
