"""One immutable set of a deep network's weights, along one ordering or in any order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from nade._core.dispatch import BLOCK_ROWS
from nade._core.heads import Role
from nade._core.masked import Masked
from nade._core.masks import KNOWN, MASKS, masked
from nade._core.ordered import OrderedPass
from nade._networks.chunks import even_chunks, rows_per_chunk
from nade._networks.deep import moments
from nade._networks.deep.kronecker import KroneckerInverse
from nade._networks.deep.layout import Layout
from nade._networks.heads import Head, variable_dtype
from nade._networks.logistics import Logistics
from nade._networks.mixture import Mixture
from nade._networks.nodes import Nodes, Rule
from nade._networks.protocol import Evidence, Moments, Network, Shrinkage, drawn_too_early
from nade._utils.arrays import Array, Doubles, Indices, Mask, Reals, Rows
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers, chunk_slices

# Masked rows in one task: they share each matrix product, and one sum of gradients.
MASKED_ROWS = 256
# Training is judged on as many orderings as have about this many variables between them.
JUDGED_CELLS = 64


@dataclass(frozen=True, eq=False)
class Deep:
    """A deep network's layout and weights: the base of Ordered and Agnostic. Takes ownership of
    ``theta``, and makes it read-only."""

    layout: Layout
    theta: Reals

    def __post_init__(self) -> None:
        if self.theta.shape != (self.layout.n_parameters,):
            raise ValueError(
                f"Expected {self.layout.n_parameters} parameters; got shape {self.theta.shape}."
            )
        self.theta.flags.writeable = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    @property
    def heads(self) -> Mapping[int, Head]:
        return self.layout.heads

    @property
    def penalty_groups(self) -> list[tuple[slice, float]]:
        *layers, u = self.layout.matrices
        pairs = zip(layers, self.layout.widths, strict=True)
        return [*((slice(at.start + width, at.stop), 1.0) for at, width in pairs), (u, 1.0)]

    def with_parameters(self, theta: Reals) -> Self:
        return type(self)(self.layout, theta)

    def preconditioner(
        self, moments: Moments, damping: float, shrinkage: Shrinkage, workers: Workers
    ) -> KroneckerInverse:
        return KroneckerInverse(self.layout, moments, damping, workers)

    def centring(self) -> None:
        return None


def _summed(
    work: Callable[[slice], Sequence[Reals]], tasks: list[slice], workers: Workers
) -> list[Reals]:
    """Sum the tasks' arrays in the order of the tasks, so that rounding does not depend on the
    number of threads."""
    parts = workers.map(work, tasks)
    totals = list(next(parts))
    for part in parts:
        for total, term in zip(totals, part, strict=True):
            total += term
    return totals


@stored("deep.Ordered")
@dataclass(frozen=True, eq=False)
class Ordered(Deep):
    """A Trainable with one ordering, or else one of an order-agnostic network's orderings"""

    index: int = 0

    @property
    def order(self) -> Indices:
        order: Indices = self.layout.orderings[self.index]
        return order

    @cached_property
    def chunk_rows(self) -> int:
        return max(rows_per_chunk(self.layout.row_cost), BLOCK_ROWS)

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        scores = np.empty((len(rows), 1))
        workers.run(lambda at: self._ordered(rows[at]).score(scores[at]), self._chunks(len(rows)))
        return scores[:, 0]

    def score_variables(self, rows: Array, skipped: Mask | None = None) -> Doubles:
        terms = np.empty(rows.shape)
        for chunk in self._chunks(len(rows)):
            self._ordered(rows[chunk]).score(terms[chunk])
        return terms if skipped is None else np.where(skipped, 0, terms)

    def nodes(self, rows: Array, rule: Rule) -> Nodes:
        return Nodes(*self._ordered(rows).nodes(int(self.order[-1]), rule))

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        rows = np.zeros((n_rows, self.layout.n_variables), variable_dtype(self.heads))
        self.complete(Evidence(rows, np.zeros(rows.shape, np.uint8)), seed, workers)
        return rows

    def complete(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        log_weights = np.empty(len(evidence.rows))

        def fill(chunk: slice) -> None:
            rows, roles, limits, given, alike = evidence.take(chunk)
            marks = None if given is None else given.view(np.uint8)
            first = None if alike else chunk.start
            self._ordered(rows).complete(seed, first, roles, limits, marks, log_weights[chunk])

        workers.run(fill, self._chunks(len(log_weights)))
        return log_weights

    def confounders(self, evidence: Evidence) -> Mask:
        return drawn_too_early(evidence.roles, self.order)

    def guess(self, evidence: Evidence, wanted: Mask, workers: Workers) -> Mask:
        return np.zeros_like(wanted)

    def validation_proxy(self) -> Network:
        return self

    def gradient(self, rows: Rows, weights: Doubles, seed: int | None, workers: Workers) -> Reals:
        def of_chunk(at: slice) -> list[Reals]:
            part = self._ordered(rows[at], keeps=True).gradient(weights[at], seed is not None)
            return [part if seed is not None else part.astype(np.float64)]

        most = min(max(self.chunk_rows, BLOCK_ROWS), 64)
        return _summed(of_chunk, even_chunks(len(rows), most), workers)[0]

    def divergences(self, other: "Ordered", rows: Array, seed: int, workers: Workers) -> Doubles:
        out = np.empty(len(rows))
        self._ordered(rows).divergences(other._ordered(rows), out)
        return out

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments:
        def of_block(at: slice) -> list[Reals]:
            ordered = self._ordered(rows[at], keeps=True)
            sums = ordered.gradient(mass[at], True, seed + at.start)
            return moments.of_ordered(
                self.layout, ordered, sums, np.random.default_rng([seed, at.start])
            )

        return Moments.of(_summed(of_block, chunk_slices(len(rows), BLOCK_ROWS), workers))

    def _ordered(self, rows: Array, keeps: bool = False) -> OrderedPass:
        return OrderedPass(self.layout, self.theta, rows, self.order, keeps)

    def _chunks(self, n_rows: int) -> list[slice]:
        return even_chunks(n_rows, self.chunk_rows)


@stored("deep.Agnostic")
@dataclass(frozen=True, eq=False)
class Agnostic(Deep):
    """A Trainable that learns every conditional, and is the equal mixture of its orderings"""

    @cached_property
    def members(self) -> tuple[Ordered, ...]:
        return tuple(Ordered(self.layout, self.theta, k) for k in range(len(self.layout.orderings)))

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.members)

    @property
    def order(self) -> Indices:
        return self.mixture.order

    @property
    def chunk_rows(self) -> int:
        return max(self.mixture.chunk_rows, BLOCK_ROWS)

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        return self.mixture.score(rows, workers)

    def score_variables(self, rows: Array, skipped: Mask | None = None) -> Doubles:
        return self.mixture.score_variables(rows, skipped)

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        return self.mixture.sample(n_rows, seed, workers)

    def complete(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        """The orderings differ in weight only where two columns have a condition beyond the given.
        Otherwise one ordering does for each row."""
        weighed = evidence.roles != Role.FREE
        if evidence.limits is None:
            weighed = evidence.roles == Role.KNOWN
        if evidence.given is not None:
            weighed &= ~evidence.given
        if len(set(self.layout.owners[weighed.any(axis=0)])) > 1:
            return self.mixture.complete(evidence, seed, workers)
        return self.mixture.complete_at_random(evidence, seed, workers)

    def confounders(self, evidence: Evidence) -> Mask:
        """A draw from one range moves the probability of the next."""
        ranged: Mask = (evidence.roles == Role.PRESENT) & (evidence.limits is not None)
        ranged &= ranged.sum(axis=1, keepdims=True) > 1
        return ranged

    def guess(self, evidence: Evidence, wanted: Mask, workers: Workers) -> Mask:
        """Guess, in one masked pass, the wanted columns that have just one variable."""
        owners = self.layout.owners
        single = np.bincount(owners)[owners] == 1
        for j, head in self.heads.items():  # the heads of format 1 have no point estimate
            single[j] &= isinstance(head, Logistics) or not head.is_numeric
        done: Mask = wanted & single

        def fill(at: slice) -> None:
            weights = np.where(evidence.roles[at] == Role.KNOWN, KNOWN, done[at])
            out = np.zeros(weights.shape)
            Masked(self.layout, self.theta, evidence.rows[at], weights).guess(out)
            np.copyto(evidence.rows[at], out, "unsafe", done[at])

        workers.run(fill, chunk_slices(len(done), MASKED_ROWS))
        return done

    def validation_proxy(self) -> Network:
        return Mixture(self.mixture.members[: max(1, JUDGED_CELLS // self.layout.n_variables)])

    def gradient(self, rows: Rows, weights: Doubles, seed: int | None, workers: Workers) -> Reals:
        if seed is None:
            shares = softmax([member.score(rows, workers) for member in self.members], axis=0)
            total = np.zeros(len(self.theta))
            for member, share in zip(self.members, shares, strict=True):
                total += member.gradient(rows, weights * share, None, workers)
            return total

        def of_chunk(at: slice) -> list[Reals]:
            asked = self._asked(rows[at], seed, at.start)
            return [asked.gradient(weights[at].repeat(MASKS), True)]

        return _summed(of_chunk, self._tasks(len(rows)), workers)[0]

    def divergences(self, other: "Agnostic", rows: Array, seed: int, workers: Workers) -> Doubles:
        out, asked = np.empty(len(rows) * MASKS), masked(self.layout, rows, seed, 0)
        Masked(self.layout, self.theta, *asked).divergences(
            Masked(self.layout, other.theta, *asked), out
        )
        sums: Doubles = out.reshape(-1, MASKS).sum(axis=1)
        return sums

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments:
        def of_chunk(at: slice) -> list[Reals]:
            asked = self._asked(rows[at], seed, at.start)
            sums = asked.gradient(mass[at].repeat(MASKS), True, seed + at.start)
            return moments.of_masked(self.layout, asked, sums)

        return Moments.of(_summed(of_chunk, self._tasks(len(rows)), workers))

    def _asked(self, rows: Array, seed: int, first_row: int) -> Masked:
        return Masked(self.layout, self.theta, *masked(self.layout, rows, seed, first_row))

    @staticmethod
    def _tasks(n_rows: int) -> list[slice]:
        return even_chunks(n_rows, max(BLOCK_ROWS, min(MASKED_ROWS // MASKS, n_rows // 2)))
