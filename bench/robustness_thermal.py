"""Thermal states with hidden order or frozen domains, against exact sums, over many seeds.

    python bench/robustness_thermal.py [--seeds 10] [--problems NAME ...]

Each seed draws the couplings too. A run asks for log Z, the energy, the specific heat and the
squared magnetisation. It is wrong if log Z is off by 0.01, or an estimate by five of its errors,
and silent if it gave no warning.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact
from scipy.special import gammaln, logsumexp

from nade import physics

MOST_LOG_Z_ERROR, MOST_ERRORS, N_SAMPLES = 0.01, 5, 20_000
Generator = np.random.Generator


class Problem(NamedTuple):
    """With its exact spectrum: each level's energy, mean M^2 and log degeneracy"""

    H: Any
    beta: float
    n_sites: int
    energies: np.ndarray
    squares: np.ndarray
    log_counts: np.ndarray | float = 0.0


class Outcome(NamedTuple):
    error: float  # of the quantity that the sweep's table names
    deviations: np.ndarray  # of the estimates from the truth, in their own errors
    wrong: bool
    silent: bool


def enumerated(H: Any, beta: float, n_sites: int) -> Problem:
    spins = exact.all_spins(n_sites).astype(int)
    return Problem(H, beta, n_sites, getattr(H, "energy", H)(spins), spins.sum(axis=1) ** 2.0)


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


PROBLEMS: dict[str, Callable[[Generator], Problem]] = {
    problem.__name__.replace("_", " "): problem
    for problem in (planted_p_spin, golf_course, three_spin_ferromagnet, frozen_domains)
}


def run(name: str, seed: int, **options: Any) -> Outcome:
    H, beta, n_sites, energies, squares, log_counts = PROBLEMS[name](np.random.default_rng(seed))
    log_z = logsumexp(log_counts - beta * energies)
    p = np.exp(log_counts - beta * energies - log_z)
    truths = log_z, p @ energies, beta**2 * p @ (energies - p @ energies) ** 2, p @ squares
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        state = physics.thermal_state(
            H, beta, n_sites=n_sites, random_state=seed, verbose=False, **options
        )
        found = [
            state.log_partition(N_SAMPLES, 0),
            state.energy(N_SAMPLES, 1),
            state.specific_heat(N_SAMPLES, 2),
            state.expect(lambda spins: spins.sum(axis=1) ** 2, N_SAMPLES, 3),
        ]
    deviations = np.array([abs(e.value - t) / e.error for e, t in zip(found, truths, strict=True)])
    error = abs(found[0].value - log_z)
    right = error <= MOST_LOG_Z_ERROR and deviations.max() <= MOST_ERRORS
    return Outcome(error, deviations, not right, not said)


def sweep(description: str, measure: str, problems: list[str], run: Callable[..., Outcome]) -> None:
    """Prints a table with a row for each problem."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--problems", nargs="+", default=problems, choices=problems)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    columns = "worst | within 3 errors | most errors | warned | wrong (silently)"
    print(f"| problem | {measure}: median | {columns} |")
    print("|---" * 7 + "|")
    for name in args.problems:
        found = [run(name, seed, n_steps=args.steps or "auto") for seed in range(args.seeds)]
        errors, deviations, wrong, silent = zip(*found, strict=True)
        z, in_silence = np.concatenate(deviations), np.logical_and(wrong, silent)
        print(
            f"| {name} | {np.median(errors):.1e} | {max(errors):.1e} | {sum(z <= 3)} of {len(z)} "
            f"| {z.max():.1f} | {silent.count(False)} | {sum(wrong)} ({sum(in_silence)}) |",
            flush=True,
        )


if __name__ == "__main__":
    sweep(__doc__, "error of log Z", list(PROBLEMS), run)
