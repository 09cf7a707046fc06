"""Collects one site's nodes, block by block, from any trunk. See nade._networks.nodes."""

cimport cython
from libc.math cimport INFINITY, log
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK, Microkernels, microkernels_for
from nade._core.sites cimport Head

import numpy as np


@cython.final
cdef class NodeTable:
    def __cinit__(self, Heads heads not None, int site, rule):
        self.levels, self.log_weights = rule.levels, rule.log_weights
        if not 0 <= site < heads.sites.n_sites or not 0 < len(rule.levels) == len(rule.log_weights):
            raise ValueError("the site or the rule is out of range")
        if not 0 <= rule.n_steps <= BLOCK - 2:
            raise ValueError("the rule has too many steps")
        self.heads, self.site = heads, &heads.sites.at[site]
        width = (<Head>self.site.head).count_nodes(rule)
        self.out = np.empty((2, heads.n_rows, width))
        self.nodes = Nodes(
            &self.levels[0], &self.log_weights[0], len(rule.levels), log(rule.minor), rule.n_steps,
            0, width, NULL, NULL,
        )

    def arrays(self):
        """The values, and the logarithms of their masses"""
        return np.asarray(self.out)

    cdef void write(self, uint32_t rows) noexcept nogil:
        """For these rows of the current block, whose outputs are in the workspace"""
        self.nodes.rows, self.nodes.values = rows, &self.out[0, self.heads.first, 0]
        self.nodes.log_masses = &self.out[1, self.heads.first, 0]
        (<Head>self.site.head).tabulate(&self.heads.ws, self.site, &self.nodes)


def means(const double[:, :] values not None, const double[:, :] log_masses not None):
    """Of each row's nodes. It skips those with no mass, which are most."""
    if (values.shape[0], values.shape[1]) != (log_masses.shape[0], log_masses.shape[1]):
        raise ValueError("each value has one mass")
    found = np.empty(values.shape[0])
    cdef double[::1] out = found
    cdef const Microkernels* doubles = microkernels_for(sizeof(double))
    cdef double[BLOCK] masses, kept
    cdef double total, moment
    cdef Py_ssize_t r, i, k, n, width = values.shape[1]
    memset(masses, 0, sizeof(masses))
    with nogil:
        for r in range(values.shape[0]):
            total = moment = n = 0
            for i in range(width):
                masses[n], kept[n] = log_masses[r, i], values[r, i]
                n += masses[n] != -INFINITY
                if n == BLOCK or i == width - 1:
                    doubles.exponentiate(masses, BLOCK, 1, masses)
                    for k in range(n):
                        total += masses[k]
                        moment += masses[k] * kept[k]
                    n = 0
            out[r] = moment / total
    return found
