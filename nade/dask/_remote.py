"""Training rows that stay on their workers, behind the training loop's own interfaces.

Every round is one ``dask.compute`` over persisted partitions. Those keep their lineage, so the
scheduler rebuilds whatever a dead worker held, and the result is the same.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import dask
import numpy as np

from nade._networks.protocol import Differentiable, Moments, Network
from nade._solvers.batch import SKETCH_ROWS, Batch
from nade._training.data import Validation
from nade._utils.arrays import Array, Doubles, Reals
from nade._utils.options import draw_seed
from nade._utils.threads import Workers

# A step draws on at most this many partitions, which bounds its tasks and its traffic.
MOST_PARTITIONS = 32
# Rows that are gathered in each epoch, to measure its steps on
LOCAL_ROWS = 1024


def shared(value: Any) -> Any:
    """The value as a task of its own, so that it is sent once however many tasks use it"""
    return dask.delayed(value, traverse=False)


def pooled(results: Sequence[tuple[int, Validation]]) -> Validation:
    """The Validation of parts together, from each one's size and its own"""
    sizes, (scores, merits, deviations) = (
        [n for n, _ in results],
        np.transpose([v for _, v in results]),
    )
    score, merit = np.average([scores, merits], axis=1, weights=sizes)
    variance = np.average(deviations**2 + (merits - merit) ** 2, weights=sizes)
    return Validation(float(score), float(merit), float(np.sqrt(variance)))


def _segment(rows: Array, start: int, length: int) -> Array:
    return rows.take(np.arange(start, start + length), axis=0, mode="wrap")


def _on_segment(
    method: Callable[..., Any],
    rows: Array,
    start: int,
    length: int,
    total: int,
    seed: int,
    *arguments: Any,
) -> Any:
    mass = np.full(length, 1 / total)
    return method(
        Batch(_segment(rows, start, length), mass, mass, total, seed=seed + start), *arguments
    )


def _validate(rows: Array, network: Network) -> tuple[int, Validation]:
    return len(rows), Validation.of(network, network.score(rows))


def _add_moments(one: Moments, other: Moments) -> Moments:
    return Moments.of(map(operator.add, one.arrays, other.arrays))


@dataclass(frozen=True, kw_only=True)
class RemoteBatch(Batch):
    """Each sum over rows is the sum of that of a segment in each of several partitions."""

    segments: Sequence[tuple[Any, int, int]]  # partition, first row, length

    def likelihood_gradient(self, network: Differentiable) -> Reals:
        gradient: Reals = self._sum(Batch.likelihood_gradient, operator.add, shared(network))
        return np.array(gradient)  # what comes off the wire may be read-only

    def fisher_product(self, network: Differentiable, vector: Reals) -> Doubles:
        product: Doubles = self._sum(
            Batch.fisher_product, operator.add, shared(network), shared(vector)
        )
        return product

    def moments(self, network: Differentiable, seed: int) -> Moments:
        total: Moments = self._sum(Batch.moments, _add_moments, shared(network), seed)
        return Moments.of(map(np.array, total.arrays))

    def divergence(self, network: Differentiable, other: Differentiable, n_rows: int) -> float:
        """Measured on rows that the client holds, so that it costs no round trip"""
        return float(network.divergences(other, self.rows[:n_rows], self.seed, self.workers).mean())

    def sketch(self, n_rows: int = SKETCH_ROWS) -> Self:
        share = min(1, n_rows / sum(length for _, _, length in self.segments))
        segments = [(rows, start, max(1, round(share * n))) for rows, start, n in self.segments]
        return replace(self, segments=segments)

    def _sum(self, method: Callable[..., Any], add: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of ``method`` over the segments, by a tree reduction on the workers"""
        total = sum(length for _, _, length in self.segments)
        terms = [
            dask.delayed(_on_segment)(method, *w, total, self.seed, *arguments)
            for w in self.segments
        ]
        while len(terms) > 1:
            terms = [*terms[2:], dask.delayed(add)(*terms[:2])]
        return terms[0].compute()


@dataclass(frozen=True)
class RemoteData:
    """Training rows on a cluster, as a Source. Each partition is shuffled, so any segment of it is
    a fair sample of it."""

    partitions: Sequence[Any]  # Delayed arrays of encoded rows
    lengths: Sequence[int]

    batch_factor: ClassVar[int] = 8  # as a round costs far more than a local step

    @classmethod
    def persisted(cls, partitions: Sequence[Any]) -> Self:
        kept = dask.persist(*partitions)
        lengths = dask.compute(*map(dask.delayed(len), kept))
        return cls([p for p, n in zip(kept, lengths, strict=True) if n], [n for n in lengths if n])

    @property
    def size(self) -> float:
        return sum(self.lengths)

    @property
    def mean_weight(self) -> float:
        return 1.0

    @property
    def epoch_length(self) -> int:
        return sum(self.lengths)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        cuts = [(p, round(share * n)) for p, n in zip(self.partitions, self.lengths, strict=True)]
        return self.persisted([p[n:] for p, n in cuts]), self.persisted([p[:n] for p, n in cuts])

    def preview(self, n_rows: int, rng: np.random.Generator) -> Array:
        segments = [dask.delayed(_segment)(*segment) for segment in self._segments(n_rows, rng)]
        return np.concatenate(dask.compute(*segments))

    def validate(self, network: Network, workers: Workers) -> Validation:
        weights = shared(network)
        return pooled(dask.compute(*(dask.delayed(_validate)(p, weights) for p in self.partitions)))

    def minibatches(
        self, size: int, n_data: float, rng: np.random.Generator, workers: Workers
    ) -> Iterator[Batch]:
        none, pool = np.empty(0), self.preview(min(LOCAL_ROWS, self.epoch_length), rng)
        for _ in range(-(-self.epoch_length // size)):
            segments = self._segments(min(size, self.epoch_length), rng)
            rows = pool[rng.integers(len(pool), size=SKETCH_ROWS)]
            yield RemoteBatch(
                rows, none, none, n_data, workers=workers, seed=draw_seed(rng), segments=segments
            )

    def _segments(self, n_rows: int, rng: np.random.Generator) -> list[tuple[Any, int, int]]:
        """(partition, first row, length) of about ``n_rows`` in all. Partitions are picked by
        systematic sampling, in proportion to their lengths."""
        order, n_slots = rng.permutation(len(self.lengths)), min(MOST_PARTITIONS, n_rows)
        ends = np.cumsum(np.take(self.lengths, order))
        points = (np.arange(n_slots) + rng.random()) * (ends[-1] / n_slots)
        chosen, slots = np.unique(order[np.searchsorted(ends[:-1], points)], return_counts=True)
        return [
            (self.partitions[i], int(rng.integers(self.lengths[i])), n * (n_rows // n_slots))
            for i, n in zip(chosen.tolist(), slots.tolist(), strict=True)
        ]
