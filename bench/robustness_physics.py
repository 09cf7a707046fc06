"""Generated spin systems that can be solved exactly, over many seeds, with both solvers.

    python bench/robustness_physics.py [--seeds 20] [--solvers natural adam] [--problems NAME ...]

A thermal state's error is KL(q | Boltzmann) in nats. It is wrong if that passes 0.05, or if 1% of
the Boltzmann weight lies where it is a thousand times too thin. A ground state's error is that of
its energy, relative, and it is wrong past 1e-3. A run is silent if it gave no warning. Each seed
also draws the problem's couplings.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact
from scipy.special import log_softmax

from nade import physics

MOST_DIVERGENCE, MOST_LOST, TOO_THIN, MOST_ENERGY_ERROR = 0.05, 0.01, 1000, 1e-3
Generator = np.random.Generator


class Thermal(NamedTuple):
    H: Any
    beta: float
    n_sites: int


class Outcome(NamedTuple):
    error: float
    wrong: bool
    silent: bool


def ordered_magnet(rng: Generator) -> Thermal:
    """A weak field gives the two ordered phases unequal weights."""
    beta = rng.uniform(0.6, 2)
    return Thermal(physics.Ising.lattice((3, 4), h=rng.uniform(-0.15, 0.15) / beta), beta, 12)


def cold_glass(rng: Generator) -> Thermal:
    J = exact.sherrington_kirkpatrick(12, rng.integers(2**32)).J
    return Thermal(physics.Ising(J, 0.1 * rng.normal(size=12)), rng.uniform(3, 8), 12)


def three_spin_glass(rng: Generator) -> Thermal:
    triples = np.array([rng.choice(10, 3, replace=False) for _ in range(40)])
    J = rng.normal(size=40) / 2
    return Thermal(lambda spins: -spins[:, triples].prod(axis=2) @ J, 3.0, 10)


def ordered_ring(rng: Generator) -> physics.TransverseIsing:
    ring = physics.Ising.lattice(int(rng.integers(5, 9)), h=rng.choice([0, 0.05, 1]))
    return physics.TransverseIsing(ring, rng.uniform(0.1, 0.6))


def quantum_glass(rng: Generator) -> physics.TransverseIsing:
    J = exact.sherrington_kirkpatrick(8, rng.integers(2**32)).J
    return physics.TransverseIsing(
        physics.Ising(J, 0.1 * rng.normal(size=8)), rng.uniform(0.1, 0.6)
    )


def xxz_chain(rng: Generator) -> physics.Heisenberg:
    """From the ferromagnet, through the critical line, to the Neel phase"""
    n_sites, periodic = int(rng.integers(5, 9)), bool(rng.integers(2))
    return physics.Heisenberg.lattice(n_sites, periodic, delta=rng.uniform(-2, 4))


def random_exchange(rng: Generator) -> physics.Heisenberg:
    return physics.Heisenberg(exact.sherrington_kirkpatrick(8, rng.integers(2**32)).J)


PROBLEMS: dict[str, Callable[[Generator], Any]] = {
    problem.__name__.replace("_", " "): problem
    for problem in (
        ordered_magnet,
        cold_glass,
        three_spin_glass,
        ordered_ring,
        quantum_glass,
        xxz_chain,
        random_exchange,
    )
}


def _thermal_error(problem: Thermal, **options: Any) -> tuple[float, bool]:
    H, beta, n_sites = problem
    state, spins = (
        physics.thermal_state(H, beta, n_sites=n_sites, **options),
        exact.all_spins(n_sites),
    )
    log_p, log_q = log_softmax(-beta * getattr(H, "energy", H)(spins)), state.score_samples(spins)
    error, lost = (
        np.exp(log_q) @ (log_q - log_p),
        np.exp(log_p) @ (log_p - log_q > np.log(TOO_THIN)),
    )
    return error, not (error <= MOST_DIVERGENCE and lost <= MOST_LOST)


def _ground_error(H: Any, **options: Any) -> tuple[float, bool]:
    error, _ = exact.diagonalised_errors(H, physics.ground_state(H, **options).amplitudes())
    return error, not error <= MOST_ENERGY_ERROR


def run(name: str, solver: str, seed: int) -> Outcome:
    problem = PROBLEMS[name](np.random.default_rng(seed))
    judge = _thermal_error if isinstance(problem, Thermal) else _ground_error
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        return Outcome(*judge(problem, solver=solver, random_state=seed, verbose=False), not said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--solvers", nargs="+", default=["natural", "adam"])
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS))
    args = parser.parse_args()
    headings = [f"{solver}: median | worst | wrong (silently)" for solver in args.solvers]
    print("| problem |", " | ".join(headings), "|\n" + "|---" * (1 + 3 * len(headings)) + "|")
    for name in args.problems:
        cells = []
        for solver in args.solvers:
            errors, wrong, silent = np.transpose([run(name, solver, k) for k in range(args.seeds)])
            counts = f"{wrong.sum():.0f} ({(wrong * silent).sum():.0f})"
            cells += [f"{np.median(errors):.0e}", f"{errors.max():.0e}", counts]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
