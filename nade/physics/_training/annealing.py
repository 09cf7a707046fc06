"""Markov chains that are slowly cooled or heated, to find what a state has missed.

A state's own draws cannot show a mode that it never draws.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate
from nade._utils.threads import SERIAL
from nade.physics._models.classical import Energy, Ising
from nade.physics._models.spins import Bits
from nade.physics._states.statistics import Importance

N_CHAINS = 256
# A function's sweep calls it once for each site, so it gets about this many calls in all.
N_SWEEPS, FEWEST_SWEEPS = 500, 10


class Annealed(NamedTuple):
    """Where some chains end. The mean of their weights estimates Z without an upward bias, so it is
    rarely much too large."""

    bits: Bits
    log_weights: Doubles

    @property
    def log_partition(self) -> Estimate:
        return Importance(self.log_weights).log_normaliser()


def uniform(n_rows: int, n_sites: int, rng: np.random.Generator) -> Bits:
    return rng.integers(2, size=(n_rows, n_sites), dtype=np.uint8)


def calls_per_sweep(energy: Energy) -> int:
    return 1 if isinstance(energy, Ising) else energy.n_sites


def energy_scale(energy: Energy) -> float:
    """The energy's spread per site at beta = 0: of the order of the critical temperature"""
    energies = energy._energies(uniform(N_CHAINS, energy.n_sites, np.random.default_rng(0)))
    return float(energies.std()) / math.sqrt(energy.n_sites) or 1.0


def between(first: float, last: float, share: float, scale: float) -> float:
    """Linear in beta while that is small and geometric beyond, so that a very cold target does
    not rush the transition."""
    if share == 1:
        return last
    start, end = math.asinh(first * scale), math.asinh(last * scale)
    return math.sinh(start + share * (end - start)) / scale


def anneal(energy: Energy, beta: float, rng: np.random.Generator) -> Annealed:
    """Chains cooled from random rows"""
    bits, scale = uniform(N_CHAINS, energy.n_sites, rng), energy_scale(energy)
    betas = [between(0.0, beta, share, scale) for share in (0.0, *_shares(energy))]
    return _annealed_importance(energy, bits, energy.n_sites * math.log(2), betas, rng)


def heat(energy: Energy, starts: Bits, beta: float, rng: np.random.Generator) -> Annealed:
    """Chains heated from these rows, linearly in temperature. A start stands only for its own
    Boltzmann weight, so Z is if anything too small."""
    bits, betas = starts.copy(), [beta / share for share in _shares(energy)]
    return _annealed_importance(energy, bits, -betas[0] * energy._energies(bits), betas, rng)


def _shares(energy: Energy) -> list[float]:
    """How much of a schedule is done after each of its sweeps"""
    n_sweeps = max(FEWEST_SWEEPS, N_SWEEPS // calls_per_sweep(energy))
    return [sweep / n_sweeps for sweep in range(1, n_sweeps + 1)]


def _annealed_importance(
    energy: Energy,
    bits: Bits,
    log_weights: Doubles | float,
    betas: list[float],
    rng: np.random.Generator,
) -> Annealed:
    """Annealed importance sampling (Neal, 2001), given the rows' log-weights at the first beta.
    Moves the rows in place."""
    total = np.zeros(len(bits)) + log_weights
    for previous, now in pairwise(betas):
        total -= (now - previous) * energy._energies(bits)
        energy._sweep(bits, now, 1, rng, SERIAL)
    return Annealed(bits, total)
