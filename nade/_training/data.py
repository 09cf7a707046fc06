"""Training rows with their weights, and what the training loop asks of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from nade._networks.protocol import Network
from nade._solvers.batch import Batch
from nade._utils.arrays import Array, Doubles, Indices, Rows
from nade._utils.options import draw_seed
from nade._utils.threads import Workers

# Repetitions stretch an epoch to at most this many rows, or the table's length if that is more.
LONGEST_STRETCH = 16384
OUTLIER_NATS = 20


class Validation(NamedTuple):
    score: float  # the mean of the rows' scores
    merit: float  # the same, but for any floor on outliers: what training is judged by
    deviation: float  # the standard deviation of those floored scores

    @classmethod
    def of(cls, network: Network, scores: Doubles, weights: Doubles | None = None) -> Self:
        """A number's score has no lower bound, so one outlier could outweigh all other rows."""
        floored = scores
        if any(head.is_numeric for head in network.heads.values()):
            lower, middle, upper = np.quantile(scores, [0.25, 0.5, 0.75])
            floored = np.maximum(scores, middle - 5 * (upper - lower) - OUTLIER_NATS)
        score, merit = (float(np.average(values, weights=weights)) for values in (scores, floored))
        variance = np.average((floored - merit) ** 2, weights=weights)
        return cls(score, merit, float(np.sqrt(variance)))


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
        self, size: int, n_data: float, l1: float, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Data:
    """The rows at ``index``, each repeated ``counts`` times on average.

    The rows may be on disk and larger than memory, so unweighted ones cost little here: their
    index is as narrow as it can be, and their counts are one number, broadcast.
    """

    rows: Rows
    index: Indices
    counts: Doubles
    n_states: float = math.inf  # how many different rows there can be

    @classmethod
    def weighted(cls, rows: Rows, weights: Doubles | None) -> Self:
        """Whole weights count repetitions. Others are only relative. Neither has a scale."""
        if weights is None:
            return cls(rows, _numbers(len(rows)), _ones(len(rows)))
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
        """(the rest, a share of the rows)"""
        if not self._is_tally():
            chosen = rng.permutation(_numbers(len(self))) < share * len(self)
            return self._part(~chosen, self.counts), self._part(chosen, self.counts)
        held = rng.binomial(self.counts.astype(np.int64), share).astype(np.float64)
        return self._part(self.counts > held, self.counts - held), self._part(held > 0, held)

    def _part(self, kept: Array, counts: Doubles) -> "Data":
        index = self.index[kept]
        return Data(self.rows, index, _ones(len(index)) if self._is_unweighted else counts[kept])

    @property
    def _is_unweighted(self) -> bool:
        return bool(self.counts.min() == 1 == self.counts.max())

    def _is_tally(self) -> bool:
        """Whether the counts look like the frequencies of distinct rows. Then holding a row out
        whole would hide a mode. With any other weights, dealing out its repetitions one by one
        would validate on training rows."""
        if self.counts.max() <= 1 or not np.array_equal(self.counts, np.round(self.counts)):
            return False
        mostly_single = np.mean(self.counts == 1) >= 0.6
        return bool(mostly_single or len(self) < 100 or self.n_states <= self.size)

    def draw(self, n_rows: int, rng: np.random.Generator) -> Indices:
        """Shuffled rows, each as often as its share of n_rows to within one. With equal counts
        and n_rows = their number, a permutation."""
        offset = rng.uniform(0.01, 0.99)
        if self._is_unweighted and n_rows == len(self):
            return rng.permutation(self.index)
        points = np.arange(n_rows) + offset
        if self._is_unweighted:
            chosen = (points * (len(self) / n_rows)).astype(np.intp)
        else:
            cumulative = np.cumsum(self.counts)
            chosen = np.searchsorted(cumulative[:-1], points * (cumulative[-1] / n_rows))
        return rng.permutation(self.index[chosen])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Indices]:
        order = self.draw(self.epoch_length, rng)
        yield from np.array_split(order, -(-len(order) // size))

    def preview(self, n_rows: int, rng: np.random.Generator) -> Array:
        return self.rows[self.draw(n_rows, rng)]

    def validate(self, network: Network, workers: Workers) -> Validation:
        return Validation.of(network, network.score(self, workers), self.counts)

    def objectives(
        self, size: int, n_data: float, l1: float, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]:
        """One epoch of batches of about this size"""
        for index in self.batches(size, rng):
            equal = np.full(len(index), 1 / len(index))
            yield Batch(self.rows[index], equal, equal, n_data, l1, workers, seed=draw_seed(rng))


def _numbers(n_rows: int) -> Indices:
    return np.arange(n_rows, dtype=np.int32 if n_rows < 2**31 else np.int64)


def _ones(n_rows: int) -> Doubles:
    return np.broadcast_to(1.0, n_rows)
