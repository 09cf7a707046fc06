"""A modulus and a phase that climb the likelihood of some shots."""

import math
from typing import Any

import numpy as np

from nade._networks.protocol import Shrinkage
from nade._solvers.adam import Adam
from nade._solvers.batch import Batch, SolverSettings
from nade._solvers.choice import solver_settings
from nade._solvers.natural import NaturalGradient
from nade._training.run import Run
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution, SpinNetwork
from nade.physics._ansatz.projection import PHASE_SCALE
from nade.physics._ansatz.wavefunction import Phase, Wavefunction
from nade.physics._symmetry.symmetries import Symmetries
from nade.physics._tomography.measurements import Likelihood, Measurements, Outcomes, likelihood
from nade.physics._training.variational import AVERAGING_POWER

MODULUS_SOLVER = NaturalGradient(radius=0.05, learning_rate=0.1, momentum=0.85, damping=3e-3)
MODULUS_SHRINKAGE, MODULUS_L1 = Shrinkage(0.1, 0.1, 0.1, direct_damping=1, standardised=False), 1.5
# A step at this radius turns the phases by about PHASE_SCALE sqrt(radius), or half a radian.
PHASE_SOLVER = NaturalGradient(radius=0.02, learning_rate=0.1, momentum=0.85, damping=3e-4)
PHASE_SHRINKAGE, PHASE_L1 = Shrinkage(0.01, 0.01, 0.01, direct_damping=1, standardised=False), 0.15
ADAM = Adam(0.02)
# No basis gives the phases more Fisher information than 4 var(d phi): this times their network's.
PHASE_INFORMATION = 4 * PHASE_SCALE**2

LEAST_DEPHASING = 1e-4  # see `likelihood`


class ShotFit:
    """The runs of one start"""

    def __init__(
        self, modulus: SpinNetwork, phase: Phase, solver: Any, rng: np.random.Generator
    ) -> None:
        def run(network: SpinNetwork, natural: SolverSettings) -> Run[SpinNetwork]:
            settings = solver_settings(solver, natural, ADAM)
            return Run(network, settings, rng, power=AVERAGING_POWER)

        self.modulus, self.negated = run(modulus, MODULUS_SOLVER), phase.negated
        self.phase = None if phase.network is None else run(phase.network, PHASE_SOLVER)
        self.latest = -math.inf  # the log-likelihood of the last batch

    def average(self) -> Wavefunction:
        return self._of(self.modulus.average(), self.phase and self.phase.average())

    def score(self, outcomes: Outcomes, dephasing: float, workers: Workers) -> float:
        return _likelihood(self.average(), outcomes, dephasing, workers).value

    def step(
        self,
        outcomes: Outcomes,
        data: Measurements,
        dephasing: float,
        rate_scale: float,
        workers: Workers,
    ) -> None:
        psi = self._of(self.modulus.network, self.phase and self.phase.network)
        found, n_shots = _likelihood(psi, outcomes, dephasing, workers), data.n_shots

        def climb(run: Run[SpinNetwork], weights: Any, l1: float, shrinkage: Shrinkage) -> None:
            rows, mass = outcomes.rows, found.mass
            run.step(
                Batch(rows, weights, mass, n_shots, l1 / n_shots, workers, shrinkage), rate_scale
            )

        climb(self.modulus, found.by_log_q, MODULUS_L1, MODULUS_SHRINKAGE)
        if self.phase is not None and data.rotated:
            weights = found.by_phase * (PHASE_SCALE / PHASE_INFORMATION)
            climb(self.phase, weights, PHASE_L1 / PHASE_INFORMATION, PHASE_SHRINKAGE)
        self.latest = found.value

    def _of(self, modulus: Any, phase: Any) -> Wavefunction:
        no_symmetry = Symmetries.only_flip(False, len(self.negated))
        return Wavefunction(Distribution(modulus, no_symmetry), Phase(self.negated, phase))


def _likelihood(
    psi: Wavefunction, outcomes: Outcomes, dephasing: float, workers: Workers
) -> Likelihood:
    log_q = psi.q.network.score(outcomes.rows, workers)
    return likelihood(outcomes, log_q, psi.phase.factors(outcomes.rows, workers), dephasing)
