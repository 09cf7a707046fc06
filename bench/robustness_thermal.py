"""Thermal states with hidden order or frozen domains, against exact sums, over many seeds.

    python bench/robustness_thermal.py [--seeds 10] [--problems NAME ...]

Each seed draws the couplings too. A run asks for log Z, the energy, the specific heat and the
squared magnetisation. Where the rows can be listed, its error is KL(q | Boltzmann) in nats, and
elsewhere that of log Z. It is wrong if that passes 0.01, if 1% of the Boltzmann weight lies where
it is a thousand times too thin, or if an estimate is off by five of its errors.
"""

from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact
from numpy.random import Generator
from physics_sweep import N_SAMPLES, Result, named, sweep
from scipy.special import gammaln, logsumexp

from nade import physics

MOST_ERROR, MOST_LOST, TOO_THIN = 0.01, 0.01, 1000


class Problem(NamedTuple):
    """With its exact spectrum: each level's energy, mean M^2 and log degeneracy"""

    H: Any
    beta: float
    n_sites: int
    energies: np.ndarray
    squares: np.ndarray
    log_counts: np.ndarray | float = 0.0


def enumerated(H: Any, beta: float, n_sites: int) -> Problem:
    spins = exact.all_spins(n_sites).astype(int)
    return Problem(H, beta, n_sites, getattr(H, "energy", H)(spins), spins.sum(axis=1) ** 2.0)


def ordered_magnet(rng: Generator) -> Problem:
    """A weak field gives the two ordered phases unequal weights."""
    beta = rng.uniform(0.6, 2)
    return enumerated(physics.Ising.lattice((3, 4), h=rng.uniform(-0.15, 0.15) / beta), beta, 12)


def cold_glass(rng: Generator) -> Problem:
    J = exact.sherrington_kirkpatrick(12, rng.integers(2**32)).J
    return enumerated(physics.Ising(J, 0.1 * rng.normal(size=12)), rng.uniform(3, 8), 12)


def three_spin_glass(rng: Generator) -> Problem:
    triples = np.array([rng.choice(10, 3, replace=False) for _ in range(40)])
    J = rng.normal(size=40) / 2
    return enumerated(lambda spins: -spins[:, triples].prod(axis=2) @ J, 3.0, 10)


def planted_p_spin(rng: Generator) -> Problem:
    """E = -n m^p for the overlap m with a random pattern, on either side of its first-order
    transition near beta = log 2"""
    n, p = int(rng.integers(24, 33)), int(rng.integers(5, 22))
    pattern, k = rng.choice([-1, 1], n), np.arange(n + 1)
    m, log_counts = 1 - 2 * k / n, gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    squares = n + (pattern.sum() ** 2 - n) * (n * m**2 - 1) / (n - 1)
    beta = rng.uniform(0.6, 1.2)
    return Problem(lambda s: -n * (s @ pattern / n) ** p, beta, n, -n * m**p, squares, log_counts)


def golf_course(rng: Generator) -> Problem:
    """One deep row beside a paramagnet, with nothing that leads to it"""
    hole, h = rng.choice([-1, 1], 12), 0.2 * rng.normal(size=12)
    return enumerated(lambda s: -s @ h - 12.0 * (s == hole).all(axis=1), rng.uniform(0.5, 1.5), 12)


def three_spin_ferromagnet(rng: Generator) -> Problem:
    triples = np.array([rng.choice(12, 3, replace=False) for _ in range(30)])
    return enumerated(
        lambda s: -1.0 * s[:, triples].prod(axis=2).sum(axis=1), rng.uniform(0.3, 1), 12
    )


def frozen_domains(rng: Generator) -> Problem:
    """Rigid blocks of 2 to 4 spins in a weakly tied ring, so cold that few draws flip one"""
    size = int(rng.integers(2, 5))
    J, ends = np.kron(np.eye(12 // size), np.full((size, size), 10.0)), np.arange(0, 12, size)
    J[ends, ends - 1] = J[ends - 1, ends] = rng.uniform(0.8, 1.2, len(ends))
    return enumerated(physics.Ising(J), rng.uniform(2.3, 4), 12)


def judge(problem: Problem, **options: Any) -> Result:
    H, beta, n_sites, energies, squares, log_counts = problem
    log_z = logsumexp(log_counts - beta * energies)
    p = np.exp(log_p := log_counts - beta * energies - log_z)
    state = physics.thermal_state(H, beta, n_sites=n_sites, **options)
    estimates = [
        (state.log_partition(N_SAMPLES, 0), log_z),
        (state.energy(N_SAMPLES, 1), p @ energies),
        (state.specific_heat(N_SAMPLES, 2), beta**2 * p @ (energies - p @ energies) ** 2),
        (state.expect(lambda spins: spins.sum(axis=1) ** 2, N_SAMPLES, 3), p @ squares),
    ]
    error, lost = abs(estimates[0][0].value - log_z), 0.0
    if len(p) == 2**n_sites:
        log_q = state.score_samples(exact.all_spins(n_sites))
        error, lost = np.exp(log_q) @ (log_q - log_p), p @ (log_p - log_q > np.log(TOO_THIN))
    return Result(error, error <= MOST_ERROR and lost <= MOST_LOST, estimates)


PROBLEMS = named(
    judge,
    ordered_magnet,
    cold_glass,
    three_spin_glass,
    planted_p_spin,
    golf_course,
    three_spin_ferromagnet,
    frozen_domains,
)

if __name__ == "__main__":
    sweep(__doc__, PROBLEMS)
