"""The last link of d log p / dx, for any trunk: from the heads' inputs and scores to the values.

The trunk has passed its gradient back to the inputs. What is left is, for each value, a few scalar
functions of it at fixed outputs. Those are differenced centrally, in float64.
"""

cimport cython
from libc.math cimport fabs, isfinite
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport BLOCK
from nade._core.sites cimport Head, values_of

import numpy as np

# No step is less than this share of its value, which is a few of float64's steps.
cdef double LEAST_STEP = 1e-15


@cython.final
cdef class Slopes:
    """``probes`` has (variable, step, low, high, the variables whose heads read it) for each that
    is wanted. The slopes go to their columns of ``out``."""

    def __cinit__(self, Heads heads not None, probes, double[:, ::1] out not None):
        n_sites = heads.sites.n_sites
        variables, steps, lows, highs, readers = zip(*probes, strict=True)
        if (
            heads.ws.itemsize != sizeof(double) or heads.sites.all_bernoulli
            or (out.shape[0], out.shape[1]) != (heads.n_rows, n_sites)
            or not all(0 <= variable < n_sites for variable in variables)
        ):
            raise ValueError("slopes need float64 weights, and an out that matches the rows")
        site_of = np.argsort([heads.sites.at[s].column for s in range(n_sites)])
        self.heads, self.out, self.variables = heads, out, np.array(variables, np.intp)
        self.steps, self.lows, self.highs = np.array([steps, lows, highs], float)
        self.starts = np.cumsum([0, *map(len, readers)], dtype=np.intp)
        self.readers = site_of[[variable for own in readers for variable in own]]

    cdef void add_terms(
        self, const Site* site, const double* by_input, double sign, double* total
    ) noexcept nogil:
        """total += sign (the site's log p + by_input . its head's inputs)"""
        cdef double[BLOCK] terms
        cdef Py_ssize_t j, r, at
        self.heads.score(site, terms)
        self.heads.set_inputs(site)
        for j in range(site.first_input, site.first_input + (<Head>site.head).n_inputs):
            for r in range(BLOCK if self.heads.ws.block.active[j] else 0):
                if self.heads.ws.block.active[j] >> r & 1:
                    at = j * BLOCK + r
                    terms[r] += by_input[at] * self.heads.ws.block.inputs[at]
        for r in range(self.heads.ws.block.n_rows):
            total[r] += sign * terms[r]

    cdef void write(self, const double* by_input) noexcept nogil:
        """For the current block, whose inputs it spoils. ``by_input`` is [input, row]."""
        cdef double[BLOCK] kept, rise, run
        cdef double* values
        cdef Py_ssize_t k, i, r
        cdef double step
        cdef int side
        for k in range(self.variables.shape[0]):
            values = values_of(&self.heads.ws, self.variables[k])
            memcpy(kept, values, sizeof(kept))
            memset(rise, 0, sizeof(rise))
            memset(run, 0, sizeof(run))
            for side in range(-1, 2, 2):
                for r in range(BLOCK):
                    step = max(self.steps[k], LEAST_STEP * fabs(kept[r]))
                    values[r] = kept[r] + side * step
                    if self.lows[k] <= kept[r] <= self.highs[k]:  # one-sided at a bound
                        values[r] = min(max(values[r], self.lows[k]), self.highs[k])
                    run[r] += side * values[r]
                for i in range(self.starts[k], self.starts[k + 1]):
                    self.add_terms(&self.heads.sites.at[self.readers[i]], by_input, side, rise)
            memcpy(values, kept, sizeof(kept))
            for r in range(self.heads.ws.block.n_rows):
                self.out[self.heads.first + r, self.variables[k]] = (
                    rise[r] / run[r] if isfinite(kept[r]) and run[r] else 0
                )
