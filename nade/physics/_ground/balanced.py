"""The operator that training follows: one with the ground state of H, but no idle scale."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from nade._utils.arrays import Array, Indices
from nade.physics._models.foreign import ForeignOperator
from nade.physics._models.frames import conjugated, controlled_z_frame
from nade.physics._models.operators import Operator
from nade.physics._models.spins import N_PROBES, Bits
from nade.physics._models.terms import ROUNDING, Connections, Terms, Z
from nade.physics._symmetry.sectors import Sector


class Balanced:
    """H without its constant, and with each connected part of its graph in units of that part's
    largest coefficient. Parts act on different sites, so their sizes leave the ground state alone,
    unless they must share a fixed magnetisation. Where controlled-Z gates simplify the signs, it is
    conjugated by them. A foreign operator is left as it is.

    Attributes
    ----------
    terms : Terms
        For a foreign operator, only its sketch.
    units : array of shape (n_sites,)
        What the terms on each site were divided by.
    graph : sparse array
        Of the terms, before any gates.
    gates : array of shape (gates, 2) or None
    """

    def __init__(self, H: Operator, by_part: bool, with_gates: bool) -> None:
        self.H, self.n_sites, terms = H, H.n_sites, H._terms
        self.terms, self.units = terms, np.ones(H.n_sites)
        self.gates: Indices | None = None
        if isinstance(H, ForeignOperator):
            self.graph = terms.graph()
            return
        self._diagonal = terms.only(((terms.letters == Z) | (terms.sites < 0)).all(axis=1))
        terms = terms.only(terms.sites[:, 0] >= 0)
        parts, largest = connected_components(terms.graph())[1] * by_part, np.zeros(H.n_sites)
        np.maximum.at(largest, parts[terms.sites[:, 0]], np.abs(terms.coefficients))
        self.units = np.where(largest[parts] > 0, largest[parts], 1.0)
        sizes = terms.coefficients / self.units[terms.sites[:, 0]]
        scaled = Terms(H.n_sites, terms.sites, terms.letters, sizes)
        self.terms = scaled.only(np.abs(sizes) > ROUNDING)
        self.graph = self.terms.graph()
        if with_gates and len(gates := controlled_z_frame(self.terms)):
            self.terms, self.gates = conjugated(self.terms, gates), gates

    def _connections(self, bits: Bits) -> Connections:
        foreign = isinstance(self.H, ForeignOperator)
        return self.H._connections(bits) if foreign else self.terms.connections(bits)

    def field(self, sector: Sector) -> float:
        """The root mean square of the longitudinal field on a site, at infinite temperature"""
        found = self._connections(sector.uniform(N_PROBES, np.random.default_rng(0)))
        return math.sqrt(2 * found.diagonal.var() / self.n_sites)

    def restored(self, bits: Bits, found: Connections) -> Connections:
        """The same moves, with the elements and the diagonal of H itself"""
        if isinstance(self.H, ForeignOperator):
            return found
        elements: Array = found.elements * self.units[found.flips[:, 0]]
        return found._replace(diagonal=self._diagonal.connections(bits).diagonal, elements=elements)
