"""Excitations of a state's rows, from single spins to whole domains.

A frozen state may draw none of them, and then the spread of its draws shows no error at all.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from nade._utils.arrays import Doubles
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.classical import Energy, Ising
from nade.physics._models.spins import Bits, distinct, enumerated
from nade.physics._training.annealing import calls_per_sweep

# One domain grows from each site, within these bounds. Its cheapest few sizes are kept.
FEWEST_SEEDS, MOST_SEEDS, KEPT_SIZES = 64, 256, 8
# Domains stop growing once the energy has been handed this many spins, but reach at least so many.
MOST_SPINS, LEAST_SIZE = 2**26, 4
# The draws stand for a row unless q is this many nats short of its Boltzmann weight.
TOO_THIN = 2.0
MOST_LISTED_SITES = 16  # up to which every row that q neglects is found, by listing them all
LEAST_LOG_P = -30.0  # of such a row, below which all together are lost in rounding
SURELY_SEEN = 5  # expected draws of a row, of which none come once in 150 times


class Excitations(NamedTuple):
    """Rows that are draws from q with one domain flipped"""

    bits: Bits
    energies: Doubles
    log_q: Doubles
    origin_log_q: Doubles  # of the draw that each came from, or infinity for a row from none
    n_seeds: int

    def unseen_mass(self, beta: float, log_z: float, n_draws: int) -> Doubles:
        """For each row, the probability of rows like it that ``n_draws`` draws could have missed.

        That is the estimated mass of all excitations that cost at least as much, up to one draw's
        worth. Rows that q neglects have no such bound, and count with their Boltzmann weight.
        """
        log_p = -beta * self.energies - log_z
        share = self.bits.shape[1] / self.n_seeds
        ratios = share * np.exp(np.minimum(log_p - self.origin_log_q, 0))
        neglected, first = np.zeros(len(log_p)), distinct(self.bits)[0]
        rare = self.log_q < np.log(SURELY_SEEN / n_draws)
        thin = first[(rare & (self.log_q < log_p - TOO_THIN))[first]]
        neglected[thin] = np.exp(np.minimum(log_p[thin], 0))
        masses = np.maximum(np.minimum(_tail_sums(ratios), 1 / n_draws), _tail_sums(neglected))
        return np.where(rare, masses, 0.0)


def excitations(q: Distribution, energy: Energy, beta: float, workers: Workers) -> Excitations:
    """Each domain grows by the spin that is most strongly bound to it. That is the maximum
    adjacency order of Stoer and Wagner's minimum cut, so it meets the cheap domain walls."""
    n_sites, rng = energy.n_sites, np.random.default_rng(0)
    n_seeds = int(np.clip(n_sites, FEWEST_SEEDS, MOST_SEEDS))
    affordable = MOST_SPINS // (n_seeds * n_sites * calls_per_sweep(energy))
    largest = min(n_sites, max(LEAST_SIZE, affordable))
    origins, seeds = q.sample(n_seeds, rng, workers), np.arange(n_seeds)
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
    rows = (origins[:, None] ^ (joined[:, None] <= kept[:, :, None])).reshape(-1, n_sites)
    origin_log_q = np.repeat(q.score(origins, workers), kept.shape[1])
    if n_sites <= MOST_LISTED_SITES:
        neglected = _neglected(q, energy, beta, workers)
        rows = np.concatenate([rows, neglected])
        origin_log_q = np.append(origin_log_q, np.full(len(neglected), np.inf))
    return Excitations(rows, energy._energies(rows), q.score(rows, workers), origin_log_q, n_seeds)


def _neglected(q: Distribution, energy: Energy, beta: float, workers: Workers) -> Bits:
    """Of all rows. They can lie far from any draw, and together outweigh the draws' own error."""
    rows = enumerated(slice(0, 1 << energy.n_sites), energy.n_sites)
    log_p = log_softmax(-beta * energy._energies(rows))
    found: Bits = rows[(q.score(rows, workers) < log_p - TOO_THIN) & (log_p > LEAST_LOG_P)]
    return found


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
