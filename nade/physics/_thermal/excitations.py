"""Excitations of a state's rows, from single spins to whole domains and another phase.

A frozen state may draw none of them, and then the spread of its draws shows no error at all.
"""

from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.classical import Energy, Ising
from nade.physics._models.spins import Bits, distinct
from nade.physics._training.annealing import anneal, calls_per_sweep

# One domain grows from each site, within these bounds. Its cheapest few sizes are kept.
FEWEST_SEEDS, MOST_SEEDS, KEPT_SIZES = 64, 256, 8
# Domains stop growing once the energy has been handed this many spins, but reach at least so many.
MOST_SPINS, LEAST_SIZE = 2**26, 4
# The draws stand for a row unless q is this many nats short of its Boltzmann weight.
TOO_THIN = 2.0
# Chains look for neglected rows over so many sweeps at most, or so many visited spins.
MOST_SWEEPS, VISITED_SPINS = 64, 2**20
SURELY_SEEN = 5  # expected draws of a row, of which none come once in 150 times


class Excitations(NamedTuple):
    """Rows that are draws from q with one domain flipped, or that annealed chains visit"""

    bits: Bits
    energies: Doubles
    log_q: Doubles
    # The log of the number of rows that each stands for: among all rows, and if q neglects it
    log_alike: Doubles
    log_counts: Doubles

    def unseen_mass(self, beta: float, log_z: float, n_draws: int) -> Doubles:
        """For each row, the probability of rows like it that ``n_draws`` draws could have missed.

        That is the estimated mass of all excitations that are no heavier, up to one draw's worth.
        Rows that q neglects have no such bound, and count with their Boltzmann weight.
        """
        log_p = -beta * self.energies - log_z
        alike = np.exp(np.minimum(log_p + self.log_alike, 0))
        rare = self.log_q + np.maximum(self.log_counts, 0) < np.log(SURELY_SEEN / n_draws)
        thin = rare & (self.log_q < log_p - TOO_THIN)
        neglected = thin * np.exp(np.minimum(log_p + self.log_counts, 0))
        masses = np.maximum(np.minimum(_tail_sums(alike), 1 / n_draws), _tail_sums(neglected))
        return np.where(rare, masses, 0.0)


def excitations(q: Distribution, energy: Energy, beta: float, workers: Workers) -> Excitations:
    n_sites, rng = energy.n_sites, np.random.default_rng(0)
    n_seeds = int(np.clip(n_sites, FEWEST_SEEDS, MOST_SEEDS))
    origins = q.sample(n_seeds, rng, workers)
    flipped, log_q = _with_domains(energy, origins, rng), q.score(origins, workers)
    alike = np.repeat(np.log(n_sites / n_seeds) - log_q, flipped.shape[1])
    log_z = float(np.median(-beta * energy._energies(origins) - log_q))
    visited, stood_for = _visited(q, energy, beta, log_z, rng, workers)
    rows = np.concatenate([flipped.reshape(-1, n_sites), visited])
    # The first of equal rows counts for them all, and for itself at least.
    (first, same), log_counts = distinct(rows), np.full(len(rows), -np.inf)
    np.logaddexp.at(log_counts, first[same[len(alike) :]], stood_for)
    log_counts[first] = np.maximum(log_counts[first], 0)
    energies, log_alike = energy._energies(rows), np.append(alike, stood_for)
    return Excitations(rows, energies, q.score(rows, workers), log_alike, log_counts)


def _visited(
    q: Distribution,
    energy: Energy,
    beta: float,
    log_z: float,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Bits, Doubles]:
    """Rows of annealed chains, with the log of how many each stands for. They can lie far from any
    draw, as a light phase does. Those that q makes too thin are kept from every sweep, and the
    others from the last."""
    bits, log_weights = anneal(energy, beta, rng)
    n_sweeps, visits = int(np.clip(VISITED_SPINS // bits.size, 1, MOST_SWEEPS)), []
    for _ in range(n_sweeps):
        energy._sweep(bits, beta, 1, rng, workers)
        visits.append(bits.copy())
    rows = np.concatenate(visits)
    log_p = -beta * energy._energies(rows)
    thin = q.score(rows, workers) < log_p - log_z - TOO_THIN
    kept = thin | (np.arange(len(rows)) >= len(rows) - len(bits))
    # A weight over Z is the luck of one chain, and says nothing of the rows that it visits later.
    log_masses = np.tile(np.minimum(log_weights, log_z), n_sweeps)
    log_masses -= np.log(np.where(thin, len(rows), len(bits)))
    return rows[kept], (log_masses - log_p)[kept]


def _with_domains(energy: Energy, origins: Bits, rng: np.random.Generator) -> Bits:
    """(origins, sizes, sites). Each domain grows by the spin that is most strongly bound to it.
    That is the maximum adjacency order of Stoer and Wagner's minimum cut, so it meets the cheap
    domain walls."""
    n_seeds, n_sites = origins.shape
    affordable = MOST_SPINS // (n_seeds * n_sites * calls_per_sweep(energy))
    largest = min(n_sites, max(LEAST_SIZE, affordable))
    seeds = np.arange(n_seeds)
    bits, sites = origins.copy(), np.resize(rng.permutation(n_sites), n_seeds)
    first_costs = costs = _flip_costs(energy, bits)
    joined = np.full(bits.shape, largest)  # the step at which each spin was flipped
    steps = np.empty((n_seeds, largest))
    for step in range(largest):
        steps[:, step], joined[seeds, sites] = costs[seeds, sites], step
        bits[seeds, sites] ^= 1
        costs = _flip_costs(energy, bits)
        sites = np.where(joined < largest, np.inf, costs - first_costs).argmin(axis=1)
    gaps = steps.cumsum(axis=1)
    gaps[:, 0] = -np.inf  # the single flip is always kept
    kept = np.argsort(gaps, axis=1, kind="stable")[:, :KEPT_SIZES]
    rows: Bits = origins[:, None] ^ (joined[:, None] <= kept[:, :, None])
    return rows


def _flip_costs(energy: Energy, bits: Bits) -> Doubles:
    """(rows, sites): the change of the energy if that one spin flips"""
    if isinstance(energy, Ising):
        spins = 1 - 2.0 * bits
        costs: Doubles = 2 * spins * (spins @ energy.J + energy.h)
        return costs
    flipped = [energy._energies(bits ^ flip) for flip in np.eye(energy.n_sites, dtype=np.uint8)]
    return np.stack(flipped, axis=1) - energy._energies(bits)[:, None]


def _tail_sums(values: Doubles) -> Doubles:
    """For each value, the sum of all that are no larger"""
    ordered = np.sort(values)
    sums: Doubles = ordered.cumsum()[np.searchsorted(ordered, values, "right") - 1]
    return sums
