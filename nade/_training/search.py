"""Early stopping, and the search for the L1 strength that rides on it.

Whenever the validation score stalls, training goes back to its best point and goes on from
there with a stronger or a weaker penalty, for as long as that helps. Each trial starts nearly
converged, so it costs a few epochs where a fresh fit would cost them all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from nade._networks.protocol import Trainable
from nade._training.budget import Budget
from nade._training.data import Validation
from nade._training.run import DIVERGED, Run

L1_FACTOR = 2.5
# The last trial keeps the penalty, and cuts the learning rate to this share.
FINAL_LR_SCALE = 0.3


class Checkpoint(NamedTuple):
    run: Run[Trainable]
    l1: float
    result: Validation | None
    path: tuple[tuple[float, float], ...]  # the L1 strength and lr_scale of each round up to it


@dataclass
class L1Search:
    # Trains for one round, given the L1 strength and the learning rate's scale
    train: Callable[[Run[Trainable], float, float], None]
    validate: Callable[[Trainable], Validation]
    max_rounds: int
    patience: int  # rounds
    tolerance: float  # the least gain that counts, in standard deviations of a row's score
    least_unit: float  # in nats, in place of a smaller deviation
    budget: Budget
    slack: float = 0.0  # a later checkpoint is preferred while within so many nats of the peak
    peak: float = -math.inf
    scores: list[float] = field(default_factory=list)
    best: Checkpoint | None = None
    converged: bool = True
    has_fallen: bool = False  # whether the latest score is clearly below the peak

    def __call__(self, run: Run[Trainable], l1: float, vary_l1: bool) -> Checkpoint:
        """Train until no trial helps, and return the checkpoint that validated best."""
        self._until_stalled(run, l1, 1.0, is_trial=False)
        if vary_l1:
            # One step up may still overfit, so a double one gets its chance too.
            overfits = self.has_fallen
            raised = self._try(L1_FACTOR) or (overfits and self._try(L1_FACTOR**2))
            while raised:
                raised = self._try(L1_FACTOR)
            while self._try(1 / L1_FACTOR):
                pass
        self._try(1.0, FINAL_LR_SCALE)
        assert self.best is not None
        return self.best

    def _try(self, l1_factor: float, lr_scale: float = 1.0) -> bool:
        assert self.best is not None
        run, l1, *_ = self.best
        return self._until_stalled(run.fork(), l1 * l1_factor, lr_scale, is_trial=True)

    def _until_stalled(
        self, run: Run[Trainable], l1: float, lr_scale: float, is_trial: bool
    ) -> bool:
        """Train until ``patience`` rounds bring no gain. Returns whether the best score rose by
        more than the tolerance."""
        mark = start = self.peak
        idle, path = 0, () if self.best is None else self.best.path
        while idle < self.patience:
            if len(self.scores) == self.max_rounds or self.budget.is_spent:
                self.converged = False
                return False
            self.train(run, l1, lr_scale)
            path = (*path, (l1, lr_scale))
            score, floored_score, deviation = result = self.validate(run.average())
            if not math.isfinite(score):
                raise FloatingPointError(DIVERGED)
            self.scores.append(score)
            # A stronger penalty undoes what slack is for, so it must earn its place.
            if self.best is None or floored_score > self.peak - self.slack * (l1 <= self.best.l1):
                self.best = Checkpoint(run.fork(), l1, result, path)
            self.peak = max(self.peak, floored_score)
            idle += 1
            least = self.tolerance * max(deviation, self.least_unit)
            self.has_fallen = floored_score < self.peak - least
            if floored_score > mark + least:
                mark, idle = floored_score, 0
            # A trial is given up if half its patience has not brought half the least gain.
            if is_trial and self.peak < start + least / 2 and 2 * idle >= self.patience:
                break
        return mark > start
