"""Collects one site's nodes, block by block, from any trunk. See nade._networks.nodes."""

cimport cython

from nade._core.sites cimport Head

import numpy as np


@cython.final
cdef class NodeTable:
    def __cinit__(self, Heads heads not None, int site, rule):
        self.levels, self.log_weights = rule.levels, rule.log_weights
        if not 0 <= site < heads.sites.n_sites or not 0 < len(rule.levels) == len(rule.log_weights):
            raise ValueError("the site or the rule is out of range")
        self.heads, self.site = heads, &heads.sites.at[site]
        width = (<Head>self.site.head).count_nodes(len(rule.levels))
        self.out = np.empty((2, heads.n_rows, width))
        self.nodes = Nodes(
            &self.levels[0], &self.log_weights[0], len(rule.levels), rule.minor, 0, width,
            NULL, NULL,
        )

    def arrays(self):
        """The values, and the logarithms of their masses"""
        return np.asarray(self.out)

    cdef void write(self, uint32_t rows) noexcept nogil:
        """For these rows of the current block, whose outputs are in the workspace"""
        self.nodes.rows, self.nodes.values = rows, &self.out[0, self.heads.first, 0]
        self.nodes.log_masses = &self.out[1, self.heads.first, 0]
        (<Head>self.site.head).tabulate(&self.heads.ws, self.site, &self.nodes)
