"""The shape of a deep network, and where each of its parameters stands in the flat vector.

That holds a matrix for each hidden layer, whose first row is its biases, then U, and then b. After
its biases the first matrix has, variable by variable, a flag and the variable's inputs; and then
any window.
"""

from dataclasses import dataclass, fields
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nade._core.dispatch import BLOCK_ROWS
from nade._core.sites import Sites
from nade._networks.deep.images import Image
from nade._networks.heads import Head, compile_sites
from nade._networks.logistics import Logistics
from nade._utils.arrays import Array, Doubles, Indices, Reals
from nade._utils.cached import cached_property
from nade._utils.registry import stored

# Places that share a matrix product, where no image decides it
RUN = 8


@stored("deep.Layout")
@dataclass(frozen=True, eq=False)
class Layout:
    orderings: Indices  # (orderings, variables)
    offsets: Doubles  # by variable, as Variables has them
    owners: Indices  # by variable: its column
    heads: dict[int, Head]
    widths: tuple[int, ...]
    agnostic: bool
    image_shape: tuple[int, int, int] | None = None
    context: tuple[int, ...] = ()  # the variables that have inputs and no outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, tuple(getattr(self, field.name) for field in fields(self))

    def __deepcopy__(self, memo: object) -> "Layout":
        return self

    @property
    def n_variables(self) -> int:
        return len(self.offsets)

    @cached_property
    def column_sizes(self) -> Indices:
        """The number of variables of each column that has any, less the context"""
        return np.unique(self.owners[self.scored], return_counts=True)[1]

    @cached_property
    def scored(self) -> Indices:
        """The variables that have outputs"""
        return np.delete(np.arange(self.n_variables), self.context)

    @cached_property
    def image(self) -> Image | None:
        return Image(*self.image_shape) if self.image_shape else None

    @cached_property
    def sites(self) -> Sites:
        return compile_sites(np.arange(self.n_variables), self.offsets, self.heads, self.context)

    @cached_property
    def run(self) -> int:
        return self.image.width * self.image.channels if self.image else RUN

    @cached_property
    def pad(self) -> int:
        return self.image.pad(len(self.widths)) if self.image else 0

    @cached_property
    def slots(self) -> Indices:
        """Where each place stands in a stack's memory, which has padding between an image's rows"""
        places = np.arange(self.n_variables)
        return places + (places // self.run + 1) * self.pad

    @cached_property
    def taps(self) -> list[Array]:
        n = len(self.widths)
        each = (self.image.taps(k, n) if self.image and k else [(0, 0)] for k in range(n))
        return [np.array(taps, np.intc) for taps in each]

    @cached_property
    def feature_variables(self) -> Indices:
        """The variable of each row of the first matrix before the window, with -1 for the biases.
        A pixel gives only its value, and no variable what depends on another being known."""
        counts = np.array(self.sites.input_counts())
        for variable, head in self.heads.items():
            counts[variable] = len(self._inputs_of(head))
        return np.repeat(np.arange(-1, self.n_variables), [1, *(counts + 1)])

    def _inputs_of(self, head: Head) -> list[int]:
        return head.own_inputs[:1] if self.image and head.is_numeric else head.own_inputs

    @property
    def n_features(self) -> int:
        return len(self.feature_variables)

    @cached_property
    def flags(self) -> Array:
        return np.searchsorted(self.feature_variables, np.arange(self.n_variables)).astype(np.intc)

    @cached_property
    def features(self) -> Array:
        """The row of each of the sites' inputs, or -1"""
        rows = np.full(self.sites.n_inputs, -1, np.intc)
        starts = np.cumsum([1, *self.sites.input_counts()])
        for variable, flag in enumerate(self.flags.tolist()):
            own = self._inputs_of(self.heads[variable]) if variable in self.heads else [0]
            rows[starts[variable] + np.array(own, np.intp)] = flag + 1 + np.arange(len(own))
        return rows

    @cached_property
    def window(self) -> Array:
        """(places, taps): the feature at each tap of the first layer, or -1"""
        if self.image is None:
            return np.empty((self.n_variables, 0), np.intc)
        variables, n_inputs = self.image.window(), np.count_nonzero(self.feature_variables == 0) - 1
        each = [np.where(variables < 0, -1, self.flags[variables] + 1 + k) for k in range(n_inputs)]
        return np.ascontiguousarray(np.hstack([variables[:, :0], *each]), np.intc)

    @cached_property
    def output_variables(self) -> Indices:
        return np.repeat(np.arange(self.n_variables), self.sites.output_counts())

    @cached_property
    def n_logits(self) -> Array:
        """By variable: how many of its first outputs are those of one softmax, or of a bit"""
        counts = np.array(self.sites.output_counts(), np.intc)
        for variable, head in self.heads.items():
            if isinstance(head, Logistics):
                counts[variable] -= 2 * sum(len(part.centres) for part in head.parts)
            elif head.is_numeric:
                counts[variable] = 0
        return counts.clip(0)  # context has no outputs

    @cached_property
    def u_rows(self) -> Array:
        """Each variable's first row of U. The pixels of a channel share theirs."""
        variables = np.arange(self.n_variables)
        starts = np.searchsorted(self.output_variables, variables)
        return starts[variables % self.image.channels if self.image else variables].astype(np.intc)

    @cached_property
    def output_rows(self) -> Indices:
        """Each output's row of U"""
        variables = self.output_variables
        rows: Indices = (
            self.u_rows[variables]
            + np.arange(len(variables))
            - np.searchsorted(variables, variables)
        )
        return rows

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each hidden layer's matrix, and of U"""
        below = zip(self.taps[1:], self.widths, strict=False)
        heights = [self.n_features + self.window.shape[1], *(1 + len(t) * w for t, w in below)]
        u = int(self.output_rows.max()) + 1, self.widths[-1]
        return [*zip(heights, self.widths, strict=True), u]

    @cached_property
    def matrices(self) -> list[slice]:
        ends = accumulate((height * width for height, width in self.shapes), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def biases(self) -> slice:
        return slice(self.matrices[-1].stop, self.matrices[-1].stop + self.sites.n_outputs)

    @property
    def n_parameters(self) -> int:
        return int(self.biases.stop)

    @cached_property
    def hidden_cost(self) -> int:
        """Multiply-adds at one place, from the first layer's sum to the top"""
        between = sum(height * width for height, width in self.shapes[1:-1])
        return between + self.widths[0] * int(self.window.shape[1]) + 16 * sum(self.widths)

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiply-adds that scoring one row in one ordering takes"""
        return self.n_variables * self.hidden_cost + self.sites.n_outputs * (self.widths[-1] + 200)

    @property
    def ordered_size(self) -> int:
        """The reals that one thread holds to differentiate an ordered pass"""
        return 3 * BLOCK_ROWS * int(self.slots[-1] + 1) * sum(self.widths)

    def split(self, flat: Reals) -> list[Reals]:
        """Views of each hidden layer's matrix, of U and of b"""
        views = [flat[at].reshape(s) for at, s in zip(self.matrices, self.shapes, strict=True)]
        return [*views, flat[self.biases]]
