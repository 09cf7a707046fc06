"""One immutable set of a Local network's weights, and the operations on it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._core import local, moves
from nade._networks.chunks import even_chunks
from nade._networks.protocol import Moments, Shrinkage
from nade._utils.arrays import Array, Doubles, Indices, Reals, Rows
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers, chunk_slices
from nade.physics._ansatz.local.curvature import BlockInverse
from nade.physics._ansatz.local.stencil import Stencil

# Multiply-adds in one task: a few milliseconds
TASK_COST = 2**25


@stored("physics.Local")
@dataclass(frozen=True, eq=False)
class Local:
    """A network in which each spin reads only a window of earlier ones.

    Takes ownership of ``theta``, which is float32."""

    stencil: Stencil
    theta: Reals

    def __post_init__(self) -> None:
        if self.theta.shape != (self.stencil.n_parameters,):
            raise ValueError(
                f"Expected {self.stencil.n_parameters} parameters; got shape {self.theta.shape}."
            )
        self.theta.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Local, (self.stencil, self.theta)

    @cached_property
    def tables(self) -> local.Tables:
        return local.Tables(self.stencil.wiring, self.theta)

    @property
    def order(self) -> Indices:
        return self.stencil.order

    @property
    def n_hidden(self) -> int:
        return self.stencil.n_hidden

    @property
    def penalty_groups(self) -> list[tuple[slice, float]]:
        return [(slice(0, math.prod(self.stencil.w_shape)), 1.0)]

    def with_parameters(self, theta: Reals) -> "Local":
        return Local(self.stencil, theta)

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        bits, scores, tables = rows[:], np.empty(len(rows)), self.tables
        workers.run(
            lambda chunk: local.score(tables, bits[chunk], scores[chunk]), self._cut(len(bits))
        )
        scores[~self.stencil.sector.holds(bits)] = -np.inf
        return scores

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        bits, tables = np.empty((n_rows, len(self.order)), np.uint8), self.tables
        workers.run(
            lambda chunk: local.sample(tables, bits[chunk], seed, chunk.start), self._cut(n_rows)
        )
        return bits

    def score_moves(
        self, copies: Array, columns: Indices, starts: Indices, flips: Indices
    ) -> Reals:
        """(moves, copies of a row): the change of log p. See src/physics/moves.pyx."""
        out = np.empty((len(flips), len(columns)), np.float32)
        moves.score_moves(self.tables, copies, columns, starts, flips, out)
        return out

    def gradient(self, rows: Rows, weights: Doubles, seed: int | None, workers: Workers) -> Reals:
        return self._sum_gradients(rows, weights, None, workers)

    def row_gradients(self, rows: Array, workers: Workers) -> Reals:
        return self.group_gradients(rows, np.ones((len(rows), 1)), workers)

    def group_gradients(self, rows: Array, weights: Doubles, workers: Workers) -> Reals:
        """The gradient of sum(weights * log p) for each group. ``weights`` is (groups, rows)."""
        (n_groups, size), tables = weights.shape, self.tables
        out = np.zeros((n_groups, len(self.theta)), np.float32)
        workers.run(
            lambda chunk: local.add_gradients(
                tables,
                rows[chunk.start * size : chunk.stop * size],
                weights[chunk].ravel(),
                out[chunk],
            ),
            chunk_slices(n_groups, max(1, TASK_COST // (size * self.stencil.row_cost))),
        )
        return out

    def fisher_product(
        self, vector: Reals, rows: Rows, weights: Doubles, seed: int, workers: Workers
    ) -> Doubles:
        # At unit scale, a very small or large vector survives float32.
        scale = np.float64(np.abs(vector).max()) or 1.0
        tangent = self.with_parameters((vector / scale).astype(np.float32)).tables
        return scale * self._sum_gradients(rows, weights, tangent, workers).astype(np.float64)

    def divergences(self, other: "Local", rows: Array, seed: int, workers: Workers) -> Doubles:
        z, moved = (network._logits(rows) for network in (self, other))
        terms = (np.tanh(z / 2) - np.tanh(moved / 2)) / 2 * (z - moved)
        sums: Doubles = terms.sum(axis=1, dtype=np.float64)
        return sums

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments:
        size = self.stencil.own_size
        blocks = np.zeros((len(self.stencil.typical), size, size), np.float32)
        local.add_site_blocks(self.tables, rows, mass, blocks)
        bias = 2 * self.n_hidden  # its own entry in a site's block is the output's curvature
        return Moments(blocks[:, bias, bias].copy(), [blocks])

    def preconditioner(
        self, moments: Moments, damping: float, shrinkage: Shrinkage, workers: Workers
    ) -> BlockInverse:
        return BlockInverse(self.stencil, moments.factors[0], damping, shrinkage, workers)

    def centring(self) -> None:
        return None

    def _logits(self, rows: Array) -> Reals:
        logits = np.empty(rows.shape, np.float32)
        local.score(self.tables, rows, np.empty(len(rows)), logits)
        return logits

    def _cut(self, n_rows: int) -> list[slice]:
        return even_chunks(n_rows, TASK_COST // self.stencil.row_cost)

    def _sum_gradients(
        self, rows: Rows, weights: Doubles, tangent: local.Tables | None, workers: Workers
    ) -> Reals:
        """The tasks and their order do not depend on the workers, so neither does the sum."""
        tables, total = self.tables, np.zeros_like(self.theta)

        def part(chunk: slice) -> Reals:
            out = np.zeros_like(total)
            local.add_gradients(tables, rows[chunk], weights[chunk], out[None], tangent)
            return out

        for gradient in workers.map(part, self._cut(len(rows))):
            total += gradient
        return total
