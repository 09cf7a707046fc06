"""Weighted rows of a wavefunction, which hold rare rows that its energy depends on."""

from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.threads import Workers
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._ground.listing import Listing
from nade.physics._models.spins import N_PROBES, Bits, distinct
from nade.physics._models.terms import Connections
from nade.physics._symmetry.sectors import Sector
from nade.physics._symmetry.symmetries import Symmetries

MOVED_SHARE = 0.25  # of the draws
# A projection that keeps less of its envelope than this has no state at all.
EMPTY = 1e-12


class Sample(NamedTuple):
    """Rows of distinct orbits, and what the state says of them"""

    bits: Bits
    weights: Doubles  # their sum estimates the squared norm
    logs: Array
    shares: Array
    found: Connections
    ratios: Array

    @property
    def mass(self) -> Doubles:
        mass: Doubles = self.weights / self.weights.sum()
        return mass

    @property
    def flows(self) -> Doubles:
        """|element psi' / psi| for each move"""
        flows: Doubles = np.abs(self.found.elements * self.ratios)
        return flows


class Sampler:
    """A row that the state has given up is never drawn, so nothing would show that H wants it back.
    Some draws therefore take one of H's moves. That is as likely as its reverse, so importance
    weights make up for it exactly."""

    def __init__(self, H: Balanced, sector: Sector, rng: np.random.Generator) -> None:
        self.H, self.rng = H, rng
        found = H._connections(sector.uniform(N_PROBES, np.random.default_rng(0)))
        self.most_moves = max(int(np.diff(found.starts).max()), 1)

    def drawn(
        self, psi: Wavefunction, n_draws: int, n_rows: int, workers: Workers
    ) -> Sample | None:
        """Under a group, all copies of a row are alike, so one stands for them."""
        q = psi.q
        group = q.symmetries if q.symmetries.is_group else Symmetries.only_flip(False, q.n_sites)
        bits = q.sample_orbits(n_draws, self.rng, workers)
        weights = np.full(n_draws, 1 / n_draws)
        if isinstance(q, ProjectedState):
            first, inverse = distinct(np.packbits(bits, axis=1))
            weights *= q.acceptances(bits[first], workers)[inverse]
        self._move(bits[: round(MOVED_SHARE * n_draws)])
        live = (weights > EMPTY / n_draws) & q.sector.holds(bits)
        bits, weights = by_orbit(group, bits[live], weights[live])
        kept, weights = thinned(weights, n_rows, self.rng)
        if not len(bits := bits[kept]):
            return None
        logs, shares = q.logs_and_shares(bits, workers)
        if not (live := _is_live(shares)).any():
            return None
        bits, weights, logs, shares = bits[live], weights[live], logs[live], shares[live]
        found = self.H._connections(bits)
        ratios = psi.ratios(bits, found, workers)
        inflow = found.by_row(np.abs(ratios) ** 2 - 1) / self.most_moves
        chances = 1 + MOVED_SHARE * np.maximum(inflow, -1)  # of each row, over the state's
        return Sample(bits, weights / chances, logs, shares, found, ratios)

    def listed(
        self, psi: Wavefunction, listing: Listing, n_rows: int, workers: Workers
    ) -> Sample | None:
        logs, shares = psi.q.logs_and_shares(listing.rows, workers)
        weights = listing.counts * np.exp(2 * logs.real)
        live = np.flatnonzero((weights > EMPTY**2) & _is_live(shares))
        kept, weights = thinned(weights[live], n_rows, self.rng)
        if not len(kept := live[kept]):
            return None
        bits = listing.rows[kept]
        found = self.H._connections(bits)
        changes = listing.logs_at(found.target_indices(bits), logs) - logs[kept][found.owners]
        ratios = np.exp(changes) * psi.phase.sign_ratios(bits, found)
        return Sample(bits, weights, logs[kept], shares[kept], found, ratios)

    def _move(self, bits: Bits) -> None:
        """Each row tries one of ``most_moves`` places in its list of moves."""
        found = self.H._connections(bits)
        starts = found.starts
        self.most_moves = max(self.most_moves, int(np.diff(starts).max(initial=0)))
        moves = starts[:-1] + self.rng.integers(self.most_moves, size=len(bits))
        exists = moves < starts[1:]
        bits[exists] = found.targets(bits, moves[exists])


def by_orbit(group: Symmetries, bits: Bits, weights: Doubles) -> tuple[Bits, Doubles]:
    """One row of each orbit, and the sum of its rows' weights"""
    orbits = group.orbits(bits)
    return bits[orbits.first], np.bincount(orbits.orbit, weights).astype(np.float64)


def thinned(weights: Doubles, size: int, rng: np.random.Generator) -> tuple[Indices, Doubles]:
    """At most so many of the items, with new weights that leave every sum unbiased: priority
    sampling (Duffield, Lund and Thorup, 2007). Heavy items keep their own. They are picked by the
    roots of their weights, since a rare row's local energy is the least certain."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    roots = np.sqrt(weights)
    priorities = roots / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities)
    kept = order[:size]
    return kept, roots[kept] * np.maximum(roots[kept], priorities[order[size]])


def _is_live(shares: Array) -> Mask:
    """A row whose copies cancel is a node, and has no local energy."""
    live: Mask = np.abs(shares).sum(axis=1) < EMPTY**-0.5
    return live
