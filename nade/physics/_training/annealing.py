"""Markov chains that are cooled from infinite temperature, to find what a state has missed.

A state's own draws cannot show a mode that it never draws.
"""

import math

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


def anneal(energy: Energy, beta: float, rng: np.random.Generator) -> tuple[Bits, Estimate]:
    """Where the chains end, and log Z by annealed importance sampling (Neal, 2001). That estimate
    of Z is unbiased, so it is rarely much too large."""
    n_sweeps = max(FEWEST_SWEEPS, N_SWEEPS // calls_per_sweep(energy))
    bits, previous, scale = uniform(N_CHAINS, energy.n_sites, rng), 0.0, energy_scale(energy)
    log_weights: Doubles = np.full(N_CHAINS, energy.n_sites * math.log(2))
    for sweep in range(1, n_sweeps + 1):
        now = between(0.0, beta, sweep / n_sweeps, scale)
        log_weights -= (now - previous) * energy._energies(bits)
        energy._sweep(bits, now, 1, rng, SERIAL)
        previous = now
    return bits, Importance(log_weights).log_normaliser()
