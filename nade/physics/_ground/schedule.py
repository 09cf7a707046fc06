"""The course of one search for a ground state, which follows what its steps measure."""

import math
from dataclasses import replace

import numpy as np

from nade._solvers.choice import solver_settings
from nade._utils.arrays import Doubles
from nade._utils.options import is_auto
from nade._utils.threads import Workers
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.defaults import BATCH_SIZE, CONVERGED, GROUND_ADAM, ROUGH, WIDE_HIDDEN
from nade.physics._ground.problem import Problem
from nade.physics._ground.search import SectorSearch
from nade.physics._ground.vmc import VMCDriver
from nade.physics._states.state import Schedule
from nade.physics._training.loop import Options
from nade.physics._training.variational import rate_scale_at

# A state with known signs starts at a temperature of one field, and cools over this share of the
# steps.
COOLING = 0.15
# It cools in a field towards the lowest classical valley, of so many temperatures over the root of
# the number of sites. That decides between valleys which are too close for the energy to decide.
# It favours the valley over its reversal by so many nats at least, so that a network holds one.
BIAS, LEAST_FAVOUR = 0.75, 10.0
# The search measures its trials in shares of the run's steps, which count for less past so many.
SEARCH_STEPS, SEARCH_BATCH = 300, 128
# By progress: the infidelity past which an exact state, where there is one, starts to guide the
# steps. At the first of these reviews a rough state is widened, too.
REVIEWS = (0.25, 1e-2), (0.5, 1e-3), (0.7, 1e-4)
# By progress: the weight of the energy beside that guide
TRUST = (0.45, 0.6), (0.0, 1.0)
LEAST_READINGS = 10
# A large system's tunnelling is weighed after each of so many parts of the run.
WEIGHINGS = 5


class GroundRun:
    """Chooses a sector, anneals, and descends. A few reviews on the way may change the network
    or the objective, and the run ends early once the local energy is constant."""

    def __init__(
        self,
        problem: Problem,
        adopted: Wavefunction | None,
        history: Schedule,
        options: Options,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.problem, self.adopted, self.options = problem, adopted, options
        self.rng, self.workers, self.warm = rng, workers, history.warm
        self.n_steps = options.count("n_steps", problem.budget(problem.largest).n_steps)
        self.temperature, self.weighed = 0.0, 0
        self.batch_size = options.count("batch_size", BATCH_SIZE)
        self.searching, self.reviews, self.rough = history.progress == 0, list(REVIEWS), False
        self.search = SectorSearch(
            problem,
            lambda start: self._driver(start, min(self.batch_size, SEARCH_BATCH)),
            min(self.n_steps, max(SEARCH_STEPS, self.n_steps // 4)),
            rng,
            workers,
        )
        self._begin(adopted or problem.plain_start(problem.sectors[-1], 1, rng))

    def step(self, progress: float) -> float:
        if self.searching:
            self._begin(self.search.winner(self.adopted))
            self.searching = False
        if self.reviews and progress > self.reviews[0][0] and self._has_readings:
            self._review(self.reviews.pop(0)[1], first=len(self.reviews) == len(REVIEWS) - 1)
        cools = not (self.warm or isinstance(self.driver.start.q, ProjectedState))
        heat = max(0.0, 1 - progress / COOLING) ** 2 * cools
        self.temperature = heat * self.driver.field
        trust = float(np.interp(progress, *TRUST))
        if heat and self.driver.bias is None:
            bias = self.problem.bias(self.driver.start.q.symmetries)
            self.driver.bias = max(BIAS / math.sqrt(len(bias)), LEAST_FAVOUR / 2 / len(bias)) * bias
        loss = self.driver.step(rate_scale_at(progress, COOLING), heat, self.workers, trust)
        if (part := math.floor(WEIGHINGS * progress)) > self.weighed and not self.problem.exact:
            self.weighed = part
            self.driver.weigh_reversal(self.workers)
        return loss

    def converged(self) -> bool:
        """Only a run whose length is left open ends early, and not while it is being cooled."""
        due = len(self.driver.readings) % LEAST_READINGS == 0 and not self.temperature
        if not (due and is_auto(self.options.n_steps)):
            return False
        # Half of the steps, so that the average of the weights has forgotten the others
        return self._roughness(0.5).mean() < CONVERGED and self._infidelity() < CONVERGED

    def late_fall(self) -> float:
        """Of the energy, from the third quarter of the steps to the last"""
        if not self._has_readings:
            return 0.0
        return 2 * (self.driver.recent(0.5).loss - self.driver.recent(0.25).loss)

    def result(self) -> Wavefunction:
        q, phase = self.driver.average()
        return Wavefunction(replace(q, symmetries=self.final_symmetries), phase)

    @property
    def _has_readings(self) -> bool:
        return len(self.driver.readings) >= LEAST_READINGS

    def _begin(self, start: Wavefunction) -> None:
        self.driver = self._driver(start, self.batch_size)
        self.final_symmetries = self.problem.finished(start.q)

    def _driver(self, start: Wavefunction, batch_size: int) -> VMCDriver:
        tuned = self.problem.budget(self.problem.largest, self.rough).solver
        settings = solver_settings(self.options.solver, tuned, GROUND_ADAM)
        return VMCDriver(self.problem, start, settings, batch_size, self.rng)

    def _review(self, most_infidelity: float, first: bool) -> None:
        # The median, since one rare row can rule a batch
        if first and np.median(self._roughness(0.2)) > ROUGH:
            self.rough, psi = True, self.driver.average()
            if is_auto(self.options.n_hidden) and self.problem.can_widen(psi.q.network):
                psi = self.problem.widened(psi, WIDE_HIDDEN, self.rng)
            self._begin(psi)
        if self.driver.exact is None and self._infidelity() > most_infidelity:
            psi = self.driver.average()
            self.driver.exact = self.problem.exact[psi.q.sector].nearest(psi, self.workers)

    def _roughness(self, share: float) -> Doubles:
        """Over that share of the steps so far"""
        recent = self.driver.readings[
            -max(LEAST_READINGS, round(share * len(self.driver.readings))) :
        ]
        return np.array([reading.roughness for reading in recent])

    def _infidelity(self) -> float:
        """It counts as 0 where the ground state is not known."""
        psi = self.driver.average()
        known = self.problem.exact.get(psi.q.sector)
        return 0.0 if known is None else known.infidelity(psi, self.workers)
