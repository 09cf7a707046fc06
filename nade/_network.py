"""One immutable set of weights, and the operations on it, a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nade._arrays import Array, Doubles, Reals, Rows
from nade._core import backward, curvature, forward, sampling
from nade._core.dispatch import BLOCK_ROWS
from nade._core.weights import Gradient, Weights
from nade._layout import Layout
from nade._storage import stored
from nade._threads import SERIAL, Workers, spans

# A chunk takes a few milliseconds: long beside a call's overhead, short beside Ctrl-C's patience.
CHUNK_COST, MOST_CHUNK_ROWS = 2**27, 2**14
# Clearing and adding up a chunk's gradient costs as much as about twenty of its rows. Within a
# chunk it is summed in the weights' precision.
FEWEST_GRADIENT_ROWS, MOST_GRADIENT_ROWS = 128, 1024


@stored("Network")
@dataclass(frozen=True, eq=False)
class Network:
    """Takes ownership of ``theta``, the flat parameters, and makes it read-only."""

    layout: Layout
    theta: Reals

    def __post_init__(self) -> None:
        if self.theta.shape != (self.layout.n_parameters,):
            raise ValueError(
                f"Expected {self.layout.n_parameters} parameters; got shape {self.theta.shape}."
            )
        self.theta.flags.writeable = False

    def __deepcopy__(self, memo: object) -> "Network":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.layout, self.theta)

    @cached_property
    def weights(self) -> Weights:
        """Packed on first use, and for this processor alone."""
        layout = self.layout
        return Weights(layout.sites, layout.n_hidden, layout.tied, layout.direct, self.theta)

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        return self._scores(rows, 1, workers)[:, 0]

    def score_columns(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        return self._scores(rows, len(self.layout.order), workers)

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        rows = np.empty((n_rows, len(self.layout.order)), self.layout.cell_dtype)
        workers.run(
            lambda chunk: sampling.sample(self.weights, rows[chunk], seed, chunk.start),
            self.chunks(n_rows),
        )
        return rows

    def complete(self, rows: Array, roles: Array, seed: int, workers: Workers) -> Doubles:
        """Draw, in place, the cells whose column's Role is not KNOWN. Returns each row's log
        weight: the log-probability of all that the roles impose on it."""
        log_weights = np.empty(len(rows))
        workers.run(
            lambda chunk: sampling.sample(
                self.weights, rows[chunk], seed, chunk.start, roles, log_weights[chunk]
            ),
            self.chunks(len(rows)),
        )
        return log_weights

    def gradient(
        self,
        rows: Rows,
        row_weights: Doubles,
        workers: Workers = SERIAL,
        dtype: DTypeLike = np.float64,
    ) -> Reals:
        """The gradient of sum(row_weights * log p(rows))"""
        return self.sum_over_chunks(
            lambda chunk: backward.gradient(self.weights, rows[chunk], row_weights[chunk]),
            len(rows),
            workers,
            dtype,
        )

    def fisher_product(
        self, vector: Reals, rows: Rows, row_weights: Doubles, workers: Workers = SERIAL
    ) -> Doubles:
        """sum_n row_weights[n] F(rows[n]) vector"""
        # At unit scale, a very small or large vector survives float32.
        scale = np.float64(np.abs(vector).max()) or 1.0
        tangent = Network(self.layout, (vector / scale).astype(self.theta.dtype)).weights
        return scale * self.sum_over_chunks(
            lambda chunk: curvature.fisher_product(
                self.weights, tangent, rows[chunk], row_weights[chunk], chunk.start
            ),
            len(rows),
            workers,
            np.float64,
        )

    def divergences(self, other: "Network", rows: Array) -> Doubles:
        """The symmetric KL divergence from the other's conditionals, summed along each row"""
        out = np.empty(len(rows))
        curvature.divergences(self.weights, other.weights, rows, out)
        return out

    def sum_over_chunks(
        self, work: Callable[[slice], Gradient], n_rows: int, workers: Workers, dtype: DTypeLike
    ) -> Array:
        """The chunks and their order do not depend on the workers, so neither does the sum."""
        # Small enough to share one batch among threads, and larger where there are rows to spare
        size = max(self.chunk_rows // 8, min(n_rows // 8, 4 * self.chunk_rows))
        most = max(FEWEST_GRADIENT_ROWS, min(MOST_GRADIENT_ROWS, size))
        total = None
        for part in workers.map(work, _even_spans(n_rows, most)):
            total = np.zeros(part.size, dtype) if total is None else total
            part.add_to(total)
        assert total is not None
        return total

    def _scores(self, rows: Rows, width: int, workers: Workers) -> Doubles:
        scores = np.empty((len(rows), width))
        workers.run(
            lambda chunk: forward.score(self.weights, rows[chunk], scores[chunk]),
            self.chunks(len(rows)),
        )
        return scores

    @cached_property
    def chunk_rows(self) -> int:
        return min(CHUNK_COST // self.layout.row_cost, MOST_CHUNK_ROWS)

    def chunks(self, n_rows: int) -> list[slice]:
        return _even_spans(n_rows, self.chunk_rows)


def _even_spans(n_rows: int, most: int) -> list[slice]:
    """Spans of whole blocks and nearly equal length, each of about ``most`` rows or fewer."""
    if n_rows <= BLOCK_ROWS:
        return [slice(0, n_rows)]
    n_spans = -(-n_rows // max(most, 1))
    return spans(n_rows, -(-n_rows // (n_spans * BLOCK_ROWS)) * BLOCK_ROWS)
