"""Training rows with their weights, and what the training loop asks of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from nade._arrays import Array, Doubles, Indices, Rows
from nade._network import Network
from nade._solvers.interface import Batch, Penalty
from nade._threads import Workers

# Repetitions stretch an epoch to at most this many rows, or the table's length if that is more.
LONGEST_STRETCH = 16384


class Validation(NamedTuple):
    score: float  # the mean of the rows' scores
    deviation: float  # their standard deviation

    @classmethod
    def of(cls, scores: Doubles, weights: Doubles | None = None) -> Self:
        mean = float(np.average(scores, weights=weights))
        return cls(mean, float(np.sqrt(np.average((scores - mean) ** 2, weights=weights))))


class Source(Protocol):
    """Rows to train on, wherever they are kept. Data has the meaning of each member."""

    @property
    def size(self) -> float: ...

    @property
    def epoch_length(self) -> int: ...

    def split(self, share: float, rng: np.random.Generator) -> tuple["Source", "Source"]: ...

    def preview(self, n_rows: int, rng: np.random.Generator) -> Array: ...

    def validate(self, network: Network, workers: Workers) -> Validation: ...

    def objectives(
        self, size: int, n_data: float, penalty: Penalty, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]: ...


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

    def preview(self, n_rows: int, rng: np.random.Generator) -> Array:
        return self.rows[self.draw(n_rows, rng)]

    def validate(self, network: Network, workers: Workers) -> Validation:
        return Validation.of(network.score(self, workers), self.counts)

    def objectives(
        self, size: int, n_data: float, penalty: Penalty, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]:
        """One epoch of batches of about this size"""
        for index in self.batches(size, rng):
            equal = np.full(len(index), 1 / len(index))
            yield Batch(self.rows[index], equal, equal, n_data, penalty, workers)
