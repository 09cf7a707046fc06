"""Epochs over weighted rows, with averaged weights."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nade._arrays import Array, Doubles, Indices, Rows
from nade._core import updates
from nade._network import Network
from nade._solvers.interface import Batch, Penalty, SolverSettings
from nade._threads import Workers

# Step t enters the average with a share of (power + 1) / (t + power), so the average always
# covers about the last seventh of the run.
AVERAGING_POWER = 6
# Direct connections are penalised this many times as hard as W and U.
DIRECT_PENALTY = 2.5
# Repetitions stretch an epoch to at most this many rows, or the table's length if that is more.
LONGEST_STRETCH = 16384


@dataclass(frozen=True)
class Data:
    """The rows at ``index``, each repeated ``counts`` times on average"""

    rows: Rows
    index: Indices
    counts: Doubles

    @classmethod
    def weighted(cls, rows: Rows, weights: Doubles | None) -> Self:
        """Whole weights count repetitions. Others are only relative. Neither has a scale."""
        if weights is None:
            return cls(rows, np.arange(len(rows)), np.ones(len(rows)))
        index = np.flatnonzero(weights)
        counts = weights[index]
        if counts.max() < 2**53 and np.array_equal(counts, np.round(counts)):
            return cls(rows, index, counts / np.gcd.reduce(counts.astype(np.int64)))
        counts = counts / counts.max()
        return cls(rows, index, counts / counts.mean())

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | Indices) -> Array:
        return self.rows[self.index[which]]

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    @property
    def epoch_length(self) -> int:
        return max(1, min(round(self.size), max(len(self.index), LONGEST_STRETCH)))

    def split(self, share: float, rng: np.random.Generator) -> tuple["Data", "Data"]:
        """(the rest, a share of the rows). Repetitions of a row are dealt out one by one."""
        if np.array_equal(self.counts, np.round(self.counts)) and self.counts.max() > 1:
            held = rng.binomial(self.counts.astype(np.int64), share).astype(np.float64)
        else:
            held = self.counts * (rng.permutation(len(self.index)) < share * len(self.index))
        rest, held_out = (
            Data(self.rows, self.index[counts > 0], counts[counts > 0])
            for counts in (self.counts - held, held)
        )
        return rest, held_out

    def draw(self, n_rows: int, rng: np.random.Generator) -> Indices:
        """Shuffled rows, each as often as its share of n_rows to within one. With equal counts
        and n_rows = their number, a permutation."""
        cumulative = np.cumsum(self.counts)
        points = (np.arange(n_rows) + rng.uniform(0.01, 0.99)) * (cumulative[-1] / n_rows)
        return rng.permutation(self.index[np.searchsorted(cumulative[:-1], points)])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Indices]:
        order = self.draw(self.epoch_length, rng)
        yield from np.array_split(order, -(-len(order) // size))


class Run:
    """A solver's path through weight space, and its running average"""

    def __init__(
        self, network: Network, settings: SolverSettings, rng: np.random.Generator, n_steps: int = 0
    ) -> None:
        """``n_steps`` is the number of steps that ``network`` is already the average of."""
        self.network, self.rng, self.n_steps = network, rng, n_steps
        self.settings = settings
        self.solver = settings.start(network, rng)
        self._average = network.theta.copy()

    def fork(self) -> Self:
        return copy.deepcopy(self)

    def average(self) -> Network:
        return Network(self.network.layout, self._average.copy())

    def step(self, batch: Batch, pace: float = 1.0) -> None:
        self.network = self.solver.step(self.network, batch, pace)
        self.n_steps += 1
        share = (AVERAGING_POWER + 1) / (self.n_steps + AVERAGING_POWER)
        updates.blend(self._average, self.network.theta, share)

    def epoch(
        self, data: Data, batch_size: int, l1: float, n_data: float, pace: float, workers: Workers
    ) -> None:
        """Climb the log-likelihood of n_data rows like these, less l1 times the weights' size."""
        penalty = Penalty(l1 / n_data, DIRECT_PENALTY * l1 / n_data)
        for index in data.batches(batch_size, self.rng):
            equal = np.full(len(index), 1 / len(index))
            self.step(Batch(data.rows[index], equal, equal, n_data, penalty, workers), pace)
