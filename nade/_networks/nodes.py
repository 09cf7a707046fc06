"""The distribution of a network's last variable from one pass, as values and their masses.

A label or a point mass is one node. A continuous component with the quantile function Q has the
nodes Q(u) at the levels u of a quadrature rule, so that sums over nodes are integrals over it.
"""

from typing import NamedTuple, Protocol, Self, TypeGuard

import numpy as np
from scipy.special import ndtr

from nade._core.nodes import means
from nade._networks.protocol import Network, members_of
from nade._utils.arrays import Array, Doubles


class Rule(NamedTuple):
    levels: Doubles
    log_weights: Doubles
    minor: float  # a component with less of the mass has one node, at its median
    # For a mean on a grid: so many values around a component's median are summed exactly into one
    # node. The levels then serve each tail, where rounding averages out and so is left out.
    n_steps: int = 0

    @classmethod
    def gauss_hermite(cls, n_nodes: int, minor: float) -> Self:
        """For the mean of a smooth function"""
        scores, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
        return cls(ndtr(scores), np.log(weights / weights.sum()), minor)

    @classmethod
    def midpoints(cls, n_nodes: int, minor: float) -> Self:
        """For steps and quantiles: the midpoints of intervals that narrow towards both tails"""
        edges = np.sin(np.linspace(0, np.pi / 2, n_nodes + 1)) ** 2
        return cls((edges[1:] + edges[:-1]) / 2, np.log(np.diff(edges)), minor)


class Nodes(NamedTuple):
    values: Doubles  # (rows, nodes)
    log_masses: Doubles

    def pooled(self, n_rows: int) -> "Nodes":
        """The equal mixtures of runs of rows, so that this many are left"""
        log_masses = self.log_masses - np.log(len(self.values) // n_rows)
        return Nodes(self.values.reshape(n_rows, -1), log_masses.reshape(n_rows, -1))

    def means(self) -> Doubles:
        return means(self.values, self.log_masses)

    def quantiles(self, levels: Doubles) -> Doubles:
        """(rows, levels): the least value up to which each level's mass lies"""
        order = np.argsort(self.values, axis=1)
        below = np.exp(np.take_along_axis(self.log_masses, order, 1)).cumsum(axis=1)
        at = np.column_stack([(below < level * below[:, -1:]).sum(axis=1) for level in levels])
        return np.take_along_axis(self.values, np.take_along_axis(order, at, 1), 1)


class Tabulating(Network, Protocol):
    def nodes(self, rows: Array, rule: Rule) -> Nodes:
        """Of the last variable of its order, given all the others. A label's node stands at its
        index, and a number's leave out a missing value."""


def tabulates(network: Network) -> TypeGuard[Tabulating]:
    """isinstance with a Protocol would take longer than a row does."""
    return hasattr(network, "nodes")


def nodes_given_context(network: Network, rows: Array, rule: Rule) -> Nodes:
    """Where all but one variable is context, so that a mixture's members weigh alike"""
    if tabulates(network):
        return network.nodes(rows, rule)
    members = members_of(network)
    each = [nodes_given_context(member, rows, rule) for member in members]
    values, log_masses = map(np.hstack, zip(*each, strict=True))
    return Nodes(values, log_masses - np.log(len(members)))
