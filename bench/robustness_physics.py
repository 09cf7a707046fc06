"""Generated spin systems that can be solved exactly, over many seeds, with both solvers.

    python bench/robustness_physics.py [--seeds 20] [--solvers natural adam] [--problems NAME ...]

A thermal state's error is KL(q | Boltzmann) in nats. It is wrong if that passes 0.05, or if 1% of
the Boltzmann weight lies where it is a thousand times too thin. A ground state's error is that of
its energy, relative to the distance from the mean level. It is wrong past 1e-3, or if 1% of its
weight is on excited states. Five of its estimates are compared with the truth, and are covered if
they lie within three errors. A run is silent if it gave no warning. Each seed also draws the
problem's couplings.

--as-large withholds Lanczos iteration from ground_state, so that it works as on a large system.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact
from physics_families import FAMILIES, strings
from scipy.special import log_softmax

from nade import physics
from nade.physics._ground import exact as lanczos

MOST_DIVERGENCE, MOST_LOST, TOO_THIN, MOST_ENERGY_ERROR = 0.05, 0.01, 1000, 1e-3
N_SAMPLES = 10_000
Generator = np.random.Generator


class Thermal(NamedTuple):
    H: Any
    beta: float
    n_sites: int


class Outcome(NamedTuple):
    error: float
    wrong: bool
    covered: float  # the share of the estimates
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


PROBLEMS: dict[str, Callable[[Generator], Any]] = {
    problem.__name__.replace("_", " "): problem
    for problem in (
        ordered_magnet,
        cold_glass,
        three_spin_glass,
        *FAMILIES,
    )
}


def _thermal_error(problem: Thermal, **options: Any) -> tuple[float, bool, float]:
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
    return error, not (error <= MOST_DIVERGENCE and lost <= MOST_LOST), np.nan


def _ground_error(H: Any, **options: Any) -> tuple[float, bool, float]:
    state, matrix, n = physics.ground_state(H, **options), H.to_sparse(), H.n_sites
    psi = state.amplitudes()
    least, truth = exact.nearest_ground_state(matrix, psi)
    error = (np.vdot(psi, matrix @ psi).real - least) / (matrix.diagonal().real.mean() - least)
    pairs = [(state.energy(N_SAMPLES, 0), least)]
    for letters in ({0: "Z"}, {0: "Z", n // 2: "Z"}, {1: "X"}, {0: "X", 1: "X"}):
        value = np.vdot(truth, strings(n, [(1.0, letters)]).to_sparse() @ truth).real
        pairs.append((state.pauli(letters, N_SAMPLES, options["random_state"]), value))
    covered = np.mean([abs(found.value - value) <= 3 * found.error for found, value in pairs])
    right = error <= MOST_ENERGY_ERROR and abs(np.vdot(truth, psi)) ** 2 >= 1 - MOST_LOST
    return error, not right, covered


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
    parser.add_argument("--as-large", action="store_true")
    args = parser.parse_args()
    if args.as_large:
        lanczos.MOST_SITES = 0
    headings = [f"{solver}: median | worst | wrong (silently) | covered" for solver in args.solvers]
    print("| problem |", " | ".join(headings), "|\n" + "|---" * (1 + 4 * len(headings)) + "|")
    for name in args.problems:
        cells = []
        for solver in args.solvers:
            outcomes = [run(name, solver, seed) for seed in range(args.seeds)]
            errors, wrong, covered, silent = np.transpose(outcomes)
            counts = f"{wrong.sum():.0f} ({(wrong * silent).sum():.0f})"
            cells += [f"{np.median(errors):.0e}", f"{errors.max():.0e}", counts]
            cells.append("" if np.isnan(covered).any() else f"{covered.mean():.0%}")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
