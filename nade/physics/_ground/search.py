"""Short runs that choose a sector and a character, which no gradient can change."""

import math
from collections.abc import Callable

import numpy as np

from nade._utils.threads import Workers
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.problem import Problem
from nade.physics._ground.vmc import BatchEnergy, VMCDriver
from nade.physics._symmetry.sectors import Sector

# Each round of a race keeps one start in so many, and is judged on that share of its last steps.
CULL = 3
FIRST_SECTORS, SECTOR_COPIES = 5, 8
# Of the steps of the run proper: for each sector's trial, for one start in a round, for a whole
# round, and for a whole round with all the copies
SECTOR_SHARE, START_SHARE, ROUND_SHARE, REFINED_SHARE = 0.15, 0.2, 1.0, 0.15


class SectorSearch:
    def __init__(
        self,
        problem: Problem,
        driver: Callable[[Wavefunction], VMCDriver],
        n_steps: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.problem, self.driver, self.n_steps = problem, driver, n_steps
        self.rng, self.workers = rng, workers
        self.best: dict[Sector, BatchEnergy] = {}

    def winner(self, adopted: Wavefunction | None) -> Wavefunction:
        """An adopted start races too, because levels may have crossed since it was trained."""
        starts = [] if adopted is None else [adopted]
        for sector in self._finalists():
            if not (starts and self.problem.rule.exact and starts[0].q.sector == sector):
                starts += self.problem.starts(sector, self.rng)
        winner = self._successive_halving(starts, ROUND_SHARE)
        return self._successive_halving(self.problem.refinements(winner), REFINED_SHARE)

    def _finalists(self) -> list[Sector]:
        """Tries a few sectors, and then halves the gaps beside the best until there are none."""
        sectors, tried = self.problem.sectors, dict[int, BatchEnergy]()
        if len(sectors) <= 2:
            return sectors
        wanted = set(np.linspace(0, len(sectors) - 1, FIRST_SECTORS).round().astype(int).tolist())
        while wanted:
            for k in sorted(wanted):
                start = self.problem.plain_start(sectors[k], SECTOR_COPIES, self.rng)
                tried[k] = self._trial(self.driver(start), SECTOR_SHARE * self.n_steps)
            ranking = sorted(tried, key=tried.__getitem__)
            below = max((k for k in tried if k < ranking[0]), default=ranking[0])
            above = min((k for k in tried if k > ranking[0]), default=ranking[0])
            wanted = {(ranking[0] + k) // 2 for k in (below, above)} - tried.keys()
        runner_up = min(ranking[1:], key=lambda k: tried[k].hope)
        hopeful = tried[runner_up].hope < tried[ranking[0]].energy
        return [sectors[k] for k in [ranking[0]] + [runner_up] * hopeful]

    def _successive_halving(self, starts: list[Wavefunction], share: float) -> Wavefunction:
        if len(starts) == 1:
            return starts[0]
        alive = [self.driver(start) for start in starts]
        while len(alive) > 1:
            n_steps = min(share / len(alive), START_SHARE) * self.n_steps
            order = np.argsort([self._trial(driver, n_steps).energy for driver in alive])
            alive = [alive[k] for k in order[: math.ceil(len(alive) / CULL)]]
        return alive[0].average()

    def _trial(self, driver: VMCDriver, n_steps: float) -> BatchEnergy:
        readings = [driver.step(1.0, 0.0, self.workers) for _ in range(max(2, round(n_steps)))]
        reading = BatchEnergy(
            *np.mean(readings[-math.ceil(len(readings) / CULL) :], axis=0).tolist()
        )
        sector = driver.start.q.sector
        self.best[sector] = min(reading, self.best.get(sector, reading))
        return reading
