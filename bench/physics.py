"""nade.physics against exact answers, with natural gradient and Adam side by side.

    python bench/physics.py ising --side 16
    python bench/physics.py sk --beta 1 2 --instance 0 1 2
    python bench/physics.py chain --sites 32 --solver natural 0.003 0.01
    python bench/physics.py ground --model square4 j1j2 --solver natural
    python bench/physics.py shots --data DIR

A solver is "natural", "adam", or a learning rate for Adam. Times are CPU seconds of training.
DIR holds the data of QuCumber's tutorials (Apache-2.0): tfim1d_data.txt, tfim1d_psi.txt,
qubits_train.txt, qubits_train_bases.txt and qubits_psi.txt.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact

import nade
from nade import physics
from nade.physics._ground import exact as lanczos


class Problem(NamedTuple):
    name: str
    train: Callable[..., Any]
    judge: Callable[[Any], str]


def relative(estimate: nade.Estimate, truth: float) -> str:
    return f"{(estimate.value - truth) / abs(truth):.2e} +- {estimate.error / abs(truth):.0e}"


def thermal(name: str, H: physics.Ising, beta: float, log_z: float, n_samples: int) -> Problem:
    def judge(state: physics.ThermalState) -> str:
        error = relative(state.free_energy(n_samples, 0), -log_z / beta)
        share = state.effective_sample_size(n_samples // 4, 0).value
        return f"free energy {error}, effective sample size {share:.4f}"

    return Problem(f"{name}, beta {beta:.4g}", partial(physics.thermal_state, H, beta), judge)


def ising(args: argparse.Namespace) -> Iterator[Problem]:
    H = physics.Ising.lattice((args.side, args.side))
    for beta in args.beta or [exact.CRITICAL_BETA]:
        log_z = exact.kaufman_log_z(args.side, beta)
        yield thermal(f"{args.side} x {args.side} Ising", H, beta, log_z, args.samples)


def sk(args: argparse.Namespace) -> Iterator[Problem]:
    for instance, beta in itertools.product(args.instance, args.beta or [1.0, 2.0]):
        H = exact.sherrington_kirkpatrick(args.sites or 20, instance)
        yield thermal(f"SK {instance}", H, beta, exact.enumerated_log_z(H, beta), 1_000_000)


def chain(args: argparse.Namespace) -> Iterator[Problem]:
    n_sites = args.sites or 32

    def judge(state: physics.QuantumState) -> str:
        energy = state.energy(args.samples, 0)
        variance = state.energy_variance(args.samples, 0).value
        error = relative(energy, exact.chain_energy(n_sites, args.field))
        return f"energy {error}, variance {variance:.1e}"

    model = physics.TransverseIsing(physics.Ising.lattice(n_sites), args.field)
    yield Problem(f"chain of {n_sites}", partial(physics.ground_state, model), judge)


def ground_models() -> dict[str, tuple[Any, float | None]]:
    """Energies that are too costly to work out here are VarBench's (Wu et al., Science, 2024)."""
    Heisenberg, nearest = physics.Heisenberg, {(0, 1): 1.0, (1, 0): 1.0}
    triangular = exact.square_couplings(4, {**nearest, (1, 1): 1})
    diagonals = {(1, 1): 0.5, (1, -1): 0.5}
    return {
        "chain16": (Heisenberg.lattice(16), None),
        "square4": (Heisenberg.lattice((4, 4)), None),
        "open4": (Heisenberg.lattice((4, 4), False), None),
        "square6": (Heisenberg.lattice((6, 6)), -97.757590),
        "open10": (Heisenberg.lattice((10, 10), False), -251.46248),
        "j1j2": (Heisenberg(exact.square_couplings(4, nearest | diagonals)), None),
        "triangular": (Heisenberg(triangular), None),
        "triangular-ising": (physics.TransverseIsing(physics.Ising(-triangular), 0.5), None),
        "ising6": (physics.TransverseIsing(physics.Ising.lattice((6, 6)), 3), -115.232707),
    }


def ground(args: argparse.Namespace) -> Iterator[Problem]:
    def judge(H: Any, least: float | None, state: physics.QuantumState) -> str:
        if least is not None:
            spread = (state.energy_variance(args.samples // 4, 0).value / args.samples) ** 0.5
            found = relative(state.energy(args.samples, 0), least)
            return f"energy {found}, of which sampling {spread / abs(least):.0e}"
        error, fidelity = exact.diagonalised_errors(H, state.amplitudes())
        return f"energy {error:.2e}, fidelity {fidelity:.5f}"

    for name in args.model:
        H, least = ground_models()[name]
        yield Problem(name, partial(physics.ground_state, H), partial(judge, H, least))


def shots(args: argparse.Namespace) -> Iterator[Problem]:
    def problem(name: str, file: str, bases: np.ndarray | None) -> Problem:
        psi = np.loadtxt(args.data / f"{name}_psi.txt") @ [1, 1j]
        train = partial(physics.reconstruct, np.loadtxt(args.data / file), bases)
        return Problem(name, train, lambda state: f"fidelity {state.fidelity(psi):.4f}")

    yield problem("tfim1d", "tfim1d_data.txt", None)
    bases = np.loadtxt(args.data / "qubits_train_bases.txt", str)
    yield problem("qubits", "qubits_train.txt", bases)


def main() -> None:
    families = {family.__name__: family for family in (ising, sk, chain, ground, shots)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("family", choices=families)
    parser.add_argument("--solver", nargs="+", default=["natural", "adam"])
    parser.add_argument("--seed", type=int, nargs="+", default=[0])
    parser.add_argument("--instance", type=int, nargs="+", default=[0])
    parser.add_argument("--model", nargs="+", default=["square4"], choices=ground_models())
    parser.add_argument("--beta", type=float, nargs="+")
    parser.add_argument("--side", type=int, default=16)
    parser.add_argument("--sites", type=int)
    parser.add_argument("--field", type=float, default=1.0)
    parser.add_argument("--samples", type=int, default=10_000, help="for an estimate")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--as-large", action="store_true", help="without Lanczos iteration")
    args = parser.parse_args()
    if args.as_large:
        lanczos.MOST_SITES = 0
    if args.family == "shots" and args.data is None:
        parser.error("shots needs --data")
    options = {"n_steps": args.steps or "auto", "n_jobs": args.jobs, "verbose": False}
    for problem, name, seed in itertools.product(
        families[args.family](args), args.solver, args.seed
    ):
        solver = name if name in ("natural", "adam") else nade.Adam(float(name))
        start = time.process_time()
        state = problem.train(solver=solver, random_state=seed, **options)
        seconds = time.process_time() - start
        print(f"{problem.name} | {name} | {seconds:.1f} s | {problem.judge(state)}", flush=True)


if __name__ == "__main__":
    main()
