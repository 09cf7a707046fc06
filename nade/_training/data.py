"""Training rows with their weights, and what the training loop asks of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from nade._networks.protocol import Network
from nade._solvers.batch import Batch
from nade._utils.arrays import Array, Doubles, Indices, Mask, Rows
from nade._utils.cached import cached_property
from nade._utils.options import draw_seed
from nade._utils.threads import Workers

# A tally's counts stretch an epoch to at most this many rows, unless the table is longer.
LONGEST_STRETCH = 16384
OUTLIER_NATS = 20
# A preview has no more cells than this.
PREVIEW_CELLS = 2**23
# A table with no row twice is a tally if chance would have made this many pairs of rows equal.
TALLY_PAIRS = 3


class Validation(NamedTuple):
    score: float  # the mean of the rows' scores
    floored_score: float  # the same, with a floor under outliers: what training is judged by
    deviation: float  # the standard deviation of those floored scores

    @classmethod
    def of(cls, network: Network, scores: Doubles, weights: Doubles | None = None) -> Self:
        """A number's score has no lower bound, so one outlier could outweigh all other rows."""
        floored = scores
        if any(head.is_numeric for head in network.heads.values()):
            lower, middle, upper = np.quantile(scores, [0.25, 0.5, 0.75])
            floored = np.maximum(scores, middle - 5 * (upper - lower) - OUTLIER_NATS)
        score, floored_score = (
            float(np.average(values, weights=weights)) for values in (scores, floored)
        )
        variance = np.average((floored - floored_score) ** 2, weights=weights)
        return cls(score, floored_score, float(np.sqrt(variance)))


class Source(Protocol):
    """Rows to train on, wherever they are kept. The class Data, for rows on this machine, documents
    each member."""

    batch_factor: ClassVar[int]  # how many times as large as usual its batches should be

    @property
    def size(self) -> float: ...

    @property
    def mean_weight(self) -> float: ...

    @property
    def epoch_length(self) -> int: ...

    def split(self, share: float, rng: np.random.Generator) -> tuple["Source", "Source"]: ...

    def preview(self, n_rows: int, rng: np.random.Generator) -> Array: ...

    def validate(self, network: Network, workers: Workers) -> Validation: ...

    def minibatches(
        self, size: int, n_data: float, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Data:
    """The rows at ``index``, drawn in proportion to ``counts``.

    The rows may be on disk and larger than memory, so unweighted ones cost little here: their
    index is as narrow as it can be, and their counts are one number, broadcast.
    """

    rows: Rows
    index: Indices
    counts: Doubles
    is_tally: bool = False  # whether each count is of separate observations, and not a weight
    unit: float = 1.0  # the sample_weight of a count of 1

    batch_factor: ClassVar[int] = 1

    @classmethod
    def weighted(cls, rows: Rows, weights: Doubles | None) -> Self:
        """Weights are only relative, unless they are the counts of a tally."""
        if weights is None:
            return cls(rows, _numbers(len(rows)), _ones(len(rows)))
        index = np.flatnonzero(weights)
        counts, most = weights[index], float(weights.max())
        if counts.min() < most < 2**53 and not np.any(counts % 1) and _is_tally(rows, index):
            unit = float(np.gcd.reduce(counts.astype(np.int64)))
            return cls(rows, index, counts / unit, True, unit)
        return cls(rows, index, counts / most, False, most)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | Indices) -> Array:
        return self.rows[self.index[which]]

    @property
    def size(self) -> float:
        """The number of observations that they are worth. For weights w, that is Kish's effective
        sample size, (sum w)^2 / sum w^2."""
        total = float(self.counts.sum())
        if self.is_tally or not total or self._is_unweighted:
            return total
        return 1 / float(np.square(self.counts / total).sum())

    @property
    def mean_weight(self) -> float:
        """The sample_weight that each row of an epoch stands for"""
        return self.unit * (float(self.counts.sum()) / self.epoch_length)

    @property
    def epoch_length(self) -> int:
        if not self.is_tally:
            return len(self)
        return min(round(self.size), max(len(self), LONGEST_STRETCH))

    def split(self, share: float, rng: np.random.Generator) -> tuple["Data", "Data"]:
        """(the rest, a share of the rows). A row goes to one side with all its weight, or else
        validation would reward a copy of it. Only a tally's observations are dealt one by one."""
        if self.is_tally:
            held = rng.binomial(self.counts.astype(np.int64), share).astype(np.float64)
            rest, out = replace(self, counts=self.counts - held), replace(self, counts=held)
            return rest.part(self.counts > held), out.part(held > 0)
        order = rng.permutation(_numbers(len(self)))
        if self._is_unweighted:
            chosen = order < share * len(self)
        else:
            # Evenly through the ranks of the weights, so that the heaviest stay in training
            heaviest_first = order[np.argsort(-self.counts[order], kind="stable")]
            chosen = np.empty(len(self), bool)
            chosen[heaviest_first] = np.diff(np.floor(np.arange(len(self) + 1) * share)) > 0
        return self.part(~chosen), self.part(chosen)

    def part(self, kept: Mask) -> "Data":
        index = self.index[kept]
        counts = _ones(len(index)) if self._is_unweighted else self.counts[kept]
        return replace(self, index=index, counts=counts)

    @cached_property
    def _is_unweighted(self) -> bool:
        return bool(self.counts.min() == 1 == self.counts.max())

    def without_copies(self, n_rows: int, rng: np.random.Generator) -> Array:
        """A shuffled, fair sample of at most n_rows, in which no weight has repeated a row"""
        if not (self.is_tally or self._is_unweighted):
            n_rows = min(n_rows, int(self.counts.sum() / self.counts.max()))
        return self.preview(min(n_rows, self.epoch_length), rng)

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

    def minibatches(
        self, size: int, n_data: float, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]:
        """One epoch of batches of about this size"""
        for index in self.batches(size, rng):
            equal = np.full(len(index), 1 / len(index))
            yield Batch(
                self.rows[index], equal, equal, n_data, workers=workers, seed=draw_seed(rng)
            )


def preview(data: Source, n_variables: int, most: int, rng: np.random.Generator) -> Array:
    return data.preview(min(data.epoch_length, most, max(PREVIEW_CELLS // n_variables, 256)), rng)


def _is_tally(rows: Rows, index: Indices) -> bool:
    """Whether equal rows have been merged into one, as by a group-by: none comes twice, though
    chance would have repeated some. Holding one out would then hide an outcome from training.

    Two rows agree in a variable as often as its values do here, or as if those were spread evenly
    over their grid, whichever is more. Rows that differ by design, as one for each day and shop
    does, are no tally: they would differ without what was measured in them.
    """
    width = rows[index[:1]].shape[1]
    some = rows[index[:: -(-len(index) * width // PREVIEW_CELLS)]]
    n_pairs = len(some) * (len(some) - 1) / 2
    expected, enough = n_pairs, min(TALLY_PAIRS, len(some) / 4)
    rng, terms = np.random.default_rng(0), []  # whose sum is a hash of each row
    for column in some.T:
        values, codes, repeats = np.unique(column, return_inverse=True, return_counts=True)
        present = values[~np.isnan(values)].astype(np.float64)
        gap = np.diff(present).min() if len(present) > 1 else 0
        evenly = gap / (np.ptp(present) + gap) if gap else 1 / len(values)
        expected *= max(evenly, float(np.sum(repeats * (repeats - 1))) / 2 / n_pairs)
        if expected < enough:
            return False
        terms.append((len(values), rng.integers(2**40, size=len(values))[codes]))
    hashes = sum(term for _, term in terms)
    # A bit is exempt, since the others of a one-hot code determine it.
    spared = (hashes - term for n_values, term in terms if n_values > 2)
    return _all_differ(hashes) and not any(map(_all_differ, spared))


def _all_differ(hashes: Any) -> bool:
    return len(np.unique(hashes)) == len(hashes)


def _numbers(n_rows: int) -> Indices:
    return np.arange(n_rows, dtype=np.int32 if n_rows < 2**31 else np.int64)


def _ones(n_rows: int) -> Doubles:
    return np.broadcast_to(1.0, n_rows)
