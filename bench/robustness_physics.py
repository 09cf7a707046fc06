"""Generated spin systems whose answers are known, over many seeds.

    python bench/robustness_physics.py [--seeds 10] [--problems NAME ...] [--as-large]

Each seed draws the problem too. A ground state's error is that of its energy, relative to the
distance from the mean level. It is wrong past 1e-3, if an estimate is off by five of its errors, or
if 1% of a small system's weight is on excited states. A run is silent if it gave no warning.

The problems of robustness_thermal.py and robustness_tomography.py follow, by their own measures.
"""

from typing import Any

import numpy as np
import physics_exact as exact
import physics_families as families
import physics_solvable as solvable
import robustness_thermal
import robustness_tomography
from physics_sweep import N_SAMPLES, Result, named, sweep

from nade import physics

MOST_ENERGY_ERROR, MOST_EXCITED = 1e-3, 0.01


def judge_small(H: Any, **options: Any) -> Result:
    state, matrix = physics.ground_state(H, **options), H.to_sparse()
    psi, seed = state.amplitudes(), options["random_state"]
    least, truth = exact.nearest_ground_state(matrix, psi)
    error = (np.vdot(psi, matrix @ psi).real - least) / (matrix.diagonal().real.mean() - least)
    estimates = [(state.energy(N_SAMPLES, seed), least)]
    for letters in ({0: "Z"}, {0: "Z", H.n_sites // 2: "Z"}, {1: "X"}, {0: "X", 1: "X"}):
        estimates.append((state.pauli(letters, N_SAMPLES, seed), families.mean_of(letters, truth)))
    excited = 1 - abs(np.vdot(truth, psi)) ** 2
    return Result(error, error <= MOST_ENERGY_ERROR and excited <= MOST_EXCITED, estimates)


def judge_large(problem: solvable.Solved, **options: Any) -> Result:
    """These Hamiltonians have no trace. The error is itself an estimate."""
    state, seed = physics.ground_state(problem.H, **options), options["random_state"]
    estimates = [(state.energy(N_SAMPLES, seed), problem.energy)]
    estimates += [(state.pauli(letters, N_SAMPLES, seed), mean) for letters, mean in problem.paulis]
    error = abs(1 - estimates[0][0].value / problem.energy)
    return Result(error, error <= MOST_ENERGY_ERROR, estimates)


PROBLEMS = (
    named(judge_small, *families.FAMILIES)
    | named(judge_large, *solvable.FAMILIES)
    | robustness_thermal.PROBLEMS
    | robustness_tomography.PROBLEMS
)

if __name__ == "__main__":
    sweep(__doc__, PROBLEMS)
