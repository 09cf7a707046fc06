"""Epoch after epoch, in the stretches of steps that lie between two validations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from nade._networks.protocol import Trainable
from nade._solvers.batch import Batch
from nade._training.budget import Budget
from nade._training.data import Source
from nade._training.run import Run
from nade._utils.threads import Workers


@dataclass
class Rounds:
    """Each call to ``train`` takes the next batches, whichever run it is for."""

    data: Source
    batch_size: int
    per_epoch: int
    rng: np.random.Generator
    workers: Workers
    budget: Budget
    on_epoch: Callable[[], object] | None = None
    count: int = 0
    _batches: Iterator[Batch] = field(init=False)

    def train(self, run: Run[Trainable], l1: float, lr_scale: float) -> None:
        size, place = self.data.size, self.count % self.per_epoch
        if place == 0:
            self._batches = self.data.minibatches(self.batch_size, size, self.rng, self.workers)
        self.count += 1
        n_steps = self.data.epoch_length // (self.batch_size * self.per_epoch)
        batches = islice(self._batches, None if self.ends_epoch else n_steps)
        run.follow(batches, l1 / size, lr_scale, self.budget)
        if self.on_epoch and place == 0:  # as ``n_epochs`` counts them
            self.on_epoch()

    def repeat(self, run: Run[Trainable], path: Sequence[tuple[float, float]]) -> bool:
        """A round for each L1 strength and lr_scale. Returns whether the time was enough."""
        for l1, lr_scale in path:
            self.train(run, l1, lr_scale)
            if self.budget.is_spent:
                return False
        return True

    @property
    def ends_epoch(self) -> bool:
        return self.count % self.per_epoch == 0

    @property
    def n_epochs(self) -> int:
        """One that has been begun counts."""
        return -(-self.count // self.per_epoch)

    def by_epoch(self, scores: Sequence[float]) -> tuple[float, ...]:
        """From a score for each round, the last of each epoch"""
        starts = range(0, len(scores), self.per_epoch)
        return tuple(scores[start : start + self.per_epoch][-1] for start in starts)
