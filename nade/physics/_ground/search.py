"""The choice of a sector and a symmetry sector, which no gradient can change."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nade._utils.threads import Workers
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.problem import Problem
from nade.physics._ground.vmc import VMCDriver
from nade.physics._symmetry.sectors import Sector

FIRST_SECTORS, SECTOR_COPIES = 5, 8
TURN = 5  # the steps that a trial takes at a time
# Of the steps of the run proper: those of one trial, and the most for the trials of all starts and
# for those with all the copies
TRIAL_SHARE, STARTS_SHARE, REFINED_SHARE = 0.15, 3.0, 0.3
# Unknown signs are first learnt without symmetry from so many starts, and so many of those go on.
N_PHASES, N_KEPT = 4, 2
# An untrained state's energy falls by several times the excess that its variance suggests.
HOPE = 4
# Of 1 / t, the mean over the last quarter is five times its drop from that over the last half.
TREND = 5
# Of two trials that took turns, the loser may still gain this many times what the winner did.
CATCHING_UP = 1.5


class Trial(NamedTuple):
    energy: float
    hope: float  # about the least that further training could make of that

    @classmethod
    def of(cls, driver: VMCDriver) -> "Trial":
        """It may go on falling as 1 / steps, or as far as its variance says."""
        now = driver.recent(0.25)
        if not math.isfinite(half := driver.recent(0.5).energy):
            return cls(math.inf, math.inf)
        fall = max(TREND * (half - now.energy), HOPE * now.excess)
        return cls(now.energy, now.energy - fall)


class Rival(NamedTuple):
    """The best trial in a sector or symmetry sector that lost"""

    name: str
    sector: Sector
    trial: Trial
    beaten_by: float  # the winner's energy at that time

    def hope(self, final: float) -> float:
        """Now that the winner has reached this energy"""
        gain = max(self.beaten_by - final, 0.0)
        return max(self.trial.hope, self.trial.energy - CATCHING_UP * gain)


class SectorSearch:
    """Lanczos iteration chooses where it can. Otherwise short runs do, and the most hopeful one
    always goes next, so that a start is left behind only when it cannot reach the best energy."""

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
        self.trial_steps = max(TURN, round(TRIAL_SHARE * n_steps))
        self.rivals: list[Rival] = []

    def winner(self, adopted: Wavefunction | None) -> Wavefunction:
        """An adopted start competes too, because levels may have crossed since it was trained."""
        starts = self._possible([] if adopted is None else [adopted])
        if not (starts and self.problem.exact):
            for sector in self._finalists():
                if not (starts and self.problem.rule.exact and starts[0].q.sector == sector):
                    starts += self._starts(sector)
        winner = self._best(self._possible(starts), STARTS_SHARE)
        return self._best(self._possible(self.problem.refinements(winner)), REFINED_SHARE)

    def _starts(self, sector: Sector) -> list[Wavefunction]:
        """Most of what a start has to learn is common to all characters, so it learns that once.
        Its projections then differ by their levels, and not by their luck."""
        problem = self.problem
        if problem.rule.exact:
            return [problem.plain_start(sector, problem.budget(sector).copies, self.rng)]
        # An exact state leads out of a local minimum, so then one start is enough.
        phases = range(1 if problem.exact else N_PHASES)
        drivers = [self.driver(problem.plain_start(sector, 1, self.rng, k)) for k in phases]
        drivers.sort(key=lambda driver: self._advance(driver, self.trial_steps))
        return [part for own in drivers[:N_KEPT] for part in problem.projections(own.average())]

    def _possible(self, starts: list[Wavefunction]) -> list[Wavefunction]:
        """Where the ground state is known, the starts of the form that holds most of it"""
        if not (exact := self.problem.exact):
            return starts
        shares = [exact[s.q.sector].share(s) if s.q.sector in exact else 0.0 for s in starts]
        least = max(0.99 * max(shares, default=0), 1e-6)
        return [start for start, share in zip(starts, shares, strict=True) if share > least]

    def _finalists(self) -> list[Sector]:
        """Tries a few sectors, and then halves the gaps beside the best until there are none.
        Pairing makes the energy zigzag, so the best one's second neighbours are tried too."""
        if self.problem.exact:
            return [max(self.problem.exact, key=lambda sector: sector.size)]
        sectors, tried = self.problem.sectors, dict[int, Trial]()
        if len(sectors) <= 2:
            return sectors
        wanted = set(np.linspace(0, len(sectors) - 1, FIRST_SECTORS).round().astype(int).tolist())
        while wanted:
            for k in sorted(wanted):
                driver = self.driver(self.problem.plain_start(sectors[k], SECTOR_COPIES, self.rng))
                tried[k] = self._advance(driver, self.trial_steps)
            best = min(tried, key=tried.__getitem__)
            below = max((k for k in tried if k < best), default=best)
            above = min((k for k in tried if k > best), default=best)
            wanted = {(best + k) // 2 for k in (below, above)} - tried.keys()
            wanted = wanted or {best - 2, best + 2} & set(range(len(sectors))) - tried.keys()
        return [sectors[k] for k in tried if tried[k].hope <= tried[best].energy]

    def _best(self, starts: list[Wavefunction], share: float) -> Wavefunction:
        if len(starts) == 1:
            return starts[0]
        drivers = [self.driver(start) for start in starts]
        trials = [self._advance(driver, TURN) for driver in drivers]
        for _ in range(round(share * self.n_steps / TURN)):
            best = min(range(len(trials)), key=trials.__getitem__)
            turns = [len(driver.readings) // self.trial_steps for driver in drivers]
            open_ = [
                k
                for k, (start, trial) in enumerate(zip(starts, trials, strict=True))
                if k == best or _goes_on(start, trial, turns[k], starts[best], trials[best].energy)
            ]
            if len(open_) < 2:
                break
            # Past its share of the steps, a trial waits for those that have had fewer.
            k = min(open_, key=lambda k: (turns[k], trials[k].hope))
            trials[k] = self._advance(drivers[k], TURN)
        best = min(range(len(trials)), key=trials.__getitem__)
        seen = [starts[best]]
        for k in sorted(range(len(trials)), key=trials.__getitem__):
            if all(names := [_difference(starts[k], other) for other in seen]):
                sector, beaten_by = starts[k].q.sector, trials[best].energy
                self.rivals.append(Rival(str(names[0]), sector, trials[k], beaten_by))
                seen.append(starts[k])
        return drivers[best].average()

    def _advance(self, driver: VMCDriver, n_steps: int) -> Trial:
        for _ in range(n_steps):
            driver.step(1.0, 0.0, self.workers)
        return Trial.of(driver)


def _goes_on(
    start: Wavefunction, trial: Trial, n_shares: int, leader: Wavefunction, least: float
) -> bool:
    """A fresh network's first steps say too little of its end, so another sector always has one
    share of the steps. After two shares, a trial goes on only to decide between sectors."""
    fresh = not isinstance(start.q, ProjectedState)
    if fresh and n_shares == 0 and start.q.sector != leader.q.sector:
        return True
    return trial.hope <= least and (n_shares < 2 or _difference(start, leader) is not None)


def _difference(psi: Wavefunction, other: Wavefunction) -> str | None:
    """The name of a state's sector, if that is not the other's"""
    if psi.q.sector != other.q.sector:
        return str(psi.q.sector)
    same = np.array_equal(getattr(psi.q, "characters", 1), getattr(other.q, "characters", 1))
    return None if same else "another symmetry sector"
