"""A state whose modulus, phase and white noise climb the likelihood of some shots."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nade._networks.protocol import Shrinkage
from nade._solvers.adam import Adam
from nade._solvers.batch import Batch
from nade._solvers.choice import solver_settings
from nade._solvers.natural import NaturalGradient
from nade._training.run import Run
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import SpinNetwork
from nade.physics._ansatz.projection import PHASE_SCALE
from nade.physics._tomography.density import DensityOperator, joint_rows
from nade.physics._tomography.measurements import Likelihood, Measurements, Outcomes, likelihood
from nade.physics._training.variational import AVERAGING_POWER

MODULUS_SOLVER = NaturalGradient(radius=0.05, learning_rate=0.1, momentum=0.85)
MODULUS_DAMPING = 3e-3
MODULUS_SHRINKAGE, MODULUS_L1 = Shrinkage(0.1, 0.1, 0.1, direct_damping=1, standardised=False), 1.5
# A step at this radius turns the phases by about PHASE_SCALE sqrt(radius), or half a radian.
PHASE_SOLVER = NaturalGradient(radius=0.02, learning_rate=0.1, momentum=0.85, damping=3e-4)
PHASE_SHRINKAGE, PHASE_L1 = Shrinkage(0.01, 0.01, 0.01, direct_damping=1, standardised=False), 0.15
ADAM = Adam(0.02)
# No basis gives the phases more Fisher information than 4 var(d phi): this times their network's.
PHASE_INFORMATION = 4 * PHASE_SCALE**2

LEAST_DEPHASING = 1e-4  # see `likelihood`
JUDGED_BATCHES = 32  # so many batches of shots compare two fits
# A purification's own metric overrates what shots know of it, the more so the higher its rank. So
# its learning rate is twice its rank times a pure state's, and at most so many times.
MOST_BOOST = 12
FINAL_SCALE = 0.2  # of the learning rate, in a short run


class ShotFit:
    """The runs of one start. White noise is learnt if the start has some, by EM."""

    def __init__(
        self, start: DensityOperator, solver: Any, rng: np.random.Generator, penalty: float = 1.0
    ) -> None:
        """``penalty`` scales the L1 penalties, and the modulus's damping, which would hide that."""
        boost = min(2 << start.n_ancillas, MOST_BOOST) if start.n_ancillas else 1

        def run(network: SpinNetwork, natural: NaturalGradient) -> Run[SpinNetwork]:
            natural = replace(natural, learning_rate=boost * natural.learning_rate)
            settings = solver_settings(solver, natural, ADAM)
            return Run(network, settings, rng, power=AVERAGING_POWER)

        modulus_solver = replace(MODULUS_SOLVER, damping=penalty * MODULUS_DAMPING)
        self.start, self.modulus, phase = start, run(start.modulus, modulus_solver), start.phase
        self.phase = None if phase.network is None else run(phase.network, PHASE_SOLVER)
        self.noise = self.mean_noise = start.noise
        self.penalty = penalty
        self.latest = -math.inf  # the log-likelihood of the last batch

    def average(self) -> DensityOperator:
        phase = None if self.phase is None else self.phase.average()
        return self._of(self.modulus.average(), phase, self.mean_noise)

    def step(
        self,
        outcomes: Outcomes,
        data: Measurements,
        dephasing: float,
        rate_scale: float,
        workers: Workers,
    ) -> None:
        phase = None if self.phase is None else self.phase.network
        rho = self._of(self.modulus.network, phase, self.noise)
        found, n_shots = likelihood_of(rho, outcomes, workers, dephasing), data.n_shots
        rows, mass = joint_rows(outcomes.rows, rho.n_ancillas), found.mass.ravel()

        def climb(run: Run[SpinNetwork], weights: Any, l1: float, shrinkage: Shrinkage) -> None:
            l1 *= self.penalty / n_shots
            run.step(
                Batch(rows, weights.ravel(), mass, n_shots, l1, workers, shrinkage), rate_scale
            )

        climb(self.modulus, found.by_log_p, MODULUS_L1, MODULUS_SHRINKAGE)
        if self.phase is not None and data.rotated:
            weights = found.by_phase * (PHASE_SCALE / PHASE_INFORMATION)
            climb(self.phase, weights, PHASE_L1 / PHASE_INFORMATION, PHASE_SHRINKAGE)
        if self.noise:  # Laplace's rule of succession keeps it off 0 and 1
            self.noise = (found.noisy * n_shots + 1) / (n_shots + 2)
            share = (AVERAGING_POWER + 1) / (self.modulus.n_steps + AVERAGING_POWER)
            self.mean_noise += share * (self.noise - self.mean_noise)
        self.latest = found.value

    def _of(self, modulus: SpinNetwork, phase: SpinNetwork | None, noise: float) -> DensityOperator:
        turned = replace(self.start.phase, network=phase)
        return replace(self.start, modulus=modulus, phase=turned, noise=noise)

    def finish(
        self, data: Measurements, batch_size: int, n_steps: int, workers: Workers
    ) -> DensityOperator:
        """The state after a short run of its own, with a falling learning rate"""
        for scale in np.linspace(1, FINAL_SCALE, n_steps).tolist():
            self.step(
                data.draw(batch_size, self.modulus.rng), data, LEAST_DEPHASING, scale, workers
            )
        return self.average()


def likelihood_of(
    rho: DensityOperator, outcomes: Outcomes, workers: Workers, dephasing: float = LEAST_DEPHASING
) -> Likelihood:
    return likelihood(outcomes, *rho.table(outcomes.rows, workers), dephasing, rho.noise)
