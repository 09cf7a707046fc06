"""One immutable set of weights, and the operations on it, a chunk of rows at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nade._core import backward, curvature, forward, sampling, sensitivity
from nade._core.shares import Summation
from nade._core.weights import Weights
from nade._networks.chunks import even_chunks, rows_per_chunk
from nade._networks.heads import Head, variable_dtype
from nade._networks.nodes import Nodes, Rule
from nade._networks.protocol import Evidence, Moments, Probe, Shrinkage, drawn_too_early
from nade._networks.shallow.kronecker import KroneckerInverse
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.moments import Factors, measure
from nade._utils.arrays import Array, Doubles, Indices, Mask, Reals, Rows
from nade._utils.cached import cached_property
from nade._utils.linalg import row_dots
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers, chunk_slices

# The rows in one sum of gradients, which is in the weights' precision and which Ctrl-C waits for
FEWEST_SUMMED, MOST_SUMMED = 128, 8192
# Direct connections are penalised this many times as hard as W and U.
DIRECT_PENALTY = 2.5


@stored("Network")
@dataclass(frozen=True, eq=False)
class Shallow:
    """The NADE of one hidden layer: output o is b[o] + U[o] . sigmoid(c + W x) + V[o] . x, over the
    inputs x of earlier variables. Takes ownership of ``theta``, the flat parameters, and makes it
    read-only."""

    layout: Layout
    theta: Reals

    def __post_init__(self) -> None:
        if self.theta.shape != (self.layout.n_parameters,):
            raise ValueError(
                f"Expected {self.layout.n_parameters} parameters; got shape {self.theta.shape}."
            )
        self.theta.flags.writeable = False

    def __deepcopy__(self, memo: object) -> "Shallow":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Shallow, (self.layout, self.theta)

    @cached_property
    def weights(self) -> Weights:
        """Packed on first use, and for this processor alone."""
        return self._packed(SERIAL)

    @property
    def heads(self) -> Mapping[int, Head]:
        return self.layout.heads

    @property
    def order(self) -> Indices:
        return self.layout.order

    @property
    def n_hidden(self) -> int:
        return self.layout.n_hidden

    @cached_property
    def chunk_rows(self) -> int:
        return rows_per_chunk(self.layout.row_cost)

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        return self._scores(rows, False, workers)

    def score_variables(self, rows: Array, skipped: Mask | None = None) -> Doubles:
        terms = self._scores(rows, True, SERIAL)
        if skipped is not None:
            terms[skipped] = 0
        return terms

    def nodes(self, rows: Array, rule: Rule) -> Nodes:
        return Nodes(*forward.nodes(self.weights, rows, rule))

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        rows = np.empty((n_rows, len(self.order)), variable_dtype(self.heads))
        workers.run(
            lambda chunk: sampling.sample(self.weights, rows[chunk], seed, chunk.start),
            self.chunks(n_rows),
        )
        return rows

    def complete(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        return self.complete_from(0, evidence, seed, workers)

    def complete_from(self, site: int, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        log_weights = np.empty(len(evidence.rows))

        def fill(chunk: slice) -> None:
            rows, roles, limits, _, alike = evidence.take(chunk)
            first = None if alike else chunk.start
            sampling.sample(
                self.weights, rows, seed, first, roles, limits, log_weights[chunk], site
            )

        workers.run(fill, self.chunks(len(log_weights)))
        return log_weights

    def confounders(self, evidence: Evidence) -> Mask:
        return drawn_too_early(evidence.roles, self.order)

    def guess(self, evidence: Evidence, wanted: Mask, workers: Workers) -> Mask:
        return np.zeros_like(wanted)

    def validation_proxy(self) -> "Shallow":
        return self

    @property
    def penalty_groups(self) -> list[tuple[slice, float]]:
        return [(self.layout.hidden_weights, 1.0), (self.layout.direct_weights, DIRECT_PENALTY)]

    def with_parameters(self, theta: Reals) -> "Shallow":
        return Shallow(self.layout, theta)

    def gradient(self, rows: Rows, weights: Doubles, seed: int | None, workers: Workers) -> Reals:
        # Training bounds an outlier's pull, and lets a gradient lead back through a clamp.
        training = seed is not None
        summation = backward.LogGradient(self._packed(workers), training)
        total = np.empty(len(self.theta), self.theta.dtype if training else np.float64)
        return self._sum(lambda _: summation, rows, weights, total, workers)

    def value_gradient(self, rows: Array, probes: list[Probe]) -> Doubles:
        out = np.zeros(rows.shape)
        sensitivity.value_gradient(self.weights, rows, probes, out)
        return out

    def row_gradients(self, rows: Array, workers: Workers) -> Reals:
        out = np.empty((len(rows), len(self.theta)), self.theta.dtype)
        workers.run(
            lambda chunk: curvature.row_gradients(self.weights, rows[chunk], out[chunk]),
            chunk_slices(len(rows), 64),
        )
        return out

    def fisher_product(
        self, vector: Reals, rows: Rows, weights: Doubles, seed: int, workers: Workers
    ) -> Doubles:
        # At unit scale, a very small or large vector survives float32.
        scale = np.float64(np.abs(vector).max()) or 1.0
        own = self._packed(workers)
        tangent = self.with_parameters((vector / scale).astype(self.theta.dtype))._packed(workers)
        return scale * self._sum(
            lambda chunk: curvature.FisherProduct(own, tangent, chunk.start),
            rows,
            weights,
            np.empty(len(self.theta)),
            workers,
        )

    def divergences(self, other: "Shallow", rows: Array, seed: int, workers: Workers) -> Doubles:
        out = np.empty(len(rows))
        curvature.divergences(self.weights, other._packed(workers), rows, out, workers.team)
        return out

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments:
        sites, dtype, own = self.layout.sites, self.theta.dtype, self._packed(workers)
        x, s = (np.empty((len(rows), n), dtype) for n in (sites.n_inputs, sites.n_outputs))
        u = self.layout.split(self.theta).u
        sums = self._sum(
            lambda chunk: curvature.LayerStatistics(own, x[chunk], s[chunk]),
            rows,
            mass,
            np.empty(self.layout.plain.n_parameters + u.size, dtype),
            workers,
        )
        return Moments.of(
            measure(self.layout, self.weights, u, rows, mass, x, s, sums, seed, workers)
        )

    def preconditioner(
        self, moments: Moments, damping: float, shrinkage: Shrinkage, workers: Workers
    ) -> KroneckerInverse:
        return KroneckerInverse(self.layout, Factors(*moments.arrays), damping, shrinkage, workers)

    def centring(self) -> "HiddenCentring":
        return HiddenCentring(self.layout, self.layout.activate(self.layout.split(self.theta).w[0]))

    def chunks(self, n_rows: int) -> list[slice]:
        return even_chunks(n_rows, self.chunk_rows)

    def _packed(self, workers: Workers) -> Weights:
        """``weights``, with help in packing them"""
        if "weights" not in self.__dict__:
            layout = self.layout
            shape = layout.sites, layout.n_hidden, layout.tied, layout.direct
            self.__dict__["weights"] = Weights(*shape, self.theta, layout.residuals, workers.team)
        return self.weights

    def _sum(
        self,
        summation: Callable[[slice], Summation],
        rows: Rows,
        weights: Doubles,
        total: Array,
        workers: Workers,
    ) -> Array:
        most = min(max(8 * self.chunk_rows, FEWEST_SUMMED), MOST_SUMMED)
        for chunk in even_chunks(len(rows), most):
            summation(chunk).write(
                rows[chunk], weights[chunk], total, chunk.start > 0, workers.team
            )
        return total

    @cached_property
    def _scorer(self) -> forward.Scorer:
        return forward.Scorer(self.weights)

    def _scores(self, rows: Rows, by_column: bool, workers: Workers) -> Doubles:
        if len(rows) <= self.chunk_rows and type(rows) is np.ndarray:
            return self._scorer.score(rows, by_column)
        scores = np.empty((len(rows), len(self.order)) if by_column else len(rows))

        def fill(chunk: slice) -> None:
            scores[chunk] = self._scorer.score(rows[chunk], by_column)

        workers.run(fill, self.chunks(len(rows)))
        return scores


class HiddenCentring(NamedTuple):
    """Gives Adam the coordinates in which the outputs are b' + U (h - centre), so that U's steps do
    not all push on b"""

    layout: Layout
    centre: Reals

    def of_gradient(self, gradient: Reals) -> None:
        parts = self.layout.split(gradient)
        parts.u[:] -= self.centre * parts.b[:, None]

    def of_step(self, step: Reals) -> None:
        parts = self.layout.split(step)
        parts.b[:] -= row_dots(parts.u, self.centre)
