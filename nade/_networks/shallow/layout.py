"""The shape of a network, and where each of its parameters stands in the flat vector."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nade._core.residuals import Residuals
from nade._core.sites import Sites
from nade._networks.heads import Head, compile_sites
from nade._networks.shallow.residuals import Regression
from nade._utils.arrays import Doubles, Indices, Mask, Reals
from nade._utils.cached import cached_property
from nade._utils.registry import stored


class Parts(NamedTuple):
    """Views of a flat vector [c, W, U, b, V]. Inputs and outputs are in the order of the sites."""

    w: Reals  # (inputs, hidden). Row 0 is c, the weights of the input that is always 1.
    u: Reals  # (outputs, hidden). With tied weights, a view of w[1:].
    b: Reals  # (outputs,)
    v: Reals  # for each input that has any, its weights to the outputs of all later sites


class DirectBlock(NamedTuple):
    """The direct connections from a range of the linked inputs"""

    inputs: slice
    outputs: slice  # those that the first of the inputs feeds
    packed: slice  # their place in V
    counts: Indices  # of each input

    @property
    def mask(self) -> Mask:
        """(inputs, outputs): the pairs that are connected"""
        return np.arange(self.counts[0], 0, -1) <= self.counts[:, None]


@stored("Layout")
@dataclass(frozen=True, eq=False)
class Layout:
    order: Indices  # the variable that each site reads
    offsets: Doubles  # by variable: what is subtracted from a bit, or the label that has no input
    n_hidden: int
    tied: bool
    direct: bool
    heads: dict[int, Head] = field(default_factory=dict)  # by variable, if not Bernoulli
    context: tuple[int, ...] = ()  # the variables that have inputs and no outputs
    # With one, the hidden units are SiLUs and not sigmoids, and knots have no direct connections.
    regression: Regression | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, tuple(getattr(self, each.name) for each in fields(self))

    def __deepcopy__(self, memo: object) -> "Layout":
        return self

    @cached_property
    def sites(self) -> Sites:
        extra = self.regression.extra_inputs if self.regression else None
        return compile_sites(self.order, self.offsets, self.heads, self.context, extra)

    @cached_property
    def residuals(self) -> Residuals | None:
        if self.regression is None:
            return None
        return self.regression.compiled(self.heads, self.order, self.sites)

    @cached_property
    def linked(self) -> Indices:
        """The constant, and the inputs that direct connections start from"""
        if self.regression is None:
            return np.arange(self.sites.n_inputs)
        return np.flatnonzero(self.regression.linked(self.heads, self.order, self.sites))

    @property
    def linked_part(self) -> Sites:
        """The sites, with only those inputs"""
        return self.residuals.linked if self.residuals else self.sites

    @cached_property
    def n_direct(self) -> int:
        return self.linked_part.n_direct if self.direct else 0

    @cached_property
    def plain(self) -> "Layout":
        """The same network, untied and without direct connections"""
        return replace(self, tied=False, direct=False)

    @cached_property
    def input_sites(self) -> Indices:
        """The site of each input, with -1 for the constant."""
        return np.repeat(np.arange(-1, len(self.order)), [1, *self.sites.input_counts()])

    @cached_property
    def linked_sites(self) -> Indices:
        return self.input_sites[self.linked]

    @cached_property
    def output_sites(self) -> Indices:
        return np.repeat(np.arange(len(self.order)), self.sites.output_counts())

    @cached_property
    def _ends(self) -> tuple[int, int, int, int]:
        w = self.sites.n_inputs * self.n_hidden
        u = w + (0 if self.tied else self.sites.n_outputs * self.n_hidden)
        b = u + self.sites.n_outputs
        return w, u, b, b + self.n_direct

    def activate(self, a: Doubles | float) -> Doubles:
        h: Doubles = np.asarray(expit(a) * (a if self.regression else 1))
        return h

    @property
    def n_parameters(self) -> int:
        return self._ends[-1]

    @property
    def hidden_weights(self) -> slice:
        """W and U in the flat vector"""
        return slice(self.n_hidden, self._ends[1])

    @property
    def direct_weights(self) -> slice:
        return slice(self._ends[2], self._ends[3])

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiply-adds that scoring one row takes."""
        direct = self.n_direct // 4
        counts = zip(self.order.tolist(), self.sites.output_counts(), strict=True)
        heads = 200 * sum(max(n, 1) for variable, n in counts if variable in self.heads)
        return (self.sites.n_outputs + len(self.context)) * (self.n_hidden + 64) + direct + heads

    def split(self, flat: Reals) -> Parts:
        w_end, u_end, b_end, _ = self._ends
        w = flat[:w_end].reshape(self.sites.n_inputs, self.n_hidden)
        u = w[1:] if self.tied else flat[w_end:u_end].reshape(self.sites.n_outputs, self.n_hidden)
        return Parts(w, u, flat[u_end:b_end], flat[b_end:])

    def direct_mask(self) -> Mask:
        """(linked inputs, outputs): the pairs that V connects, in the order that it lists them"""
        return self.linked_sites[1:, None] < self.output_sites

    def direct_blocks(self, blocks: list[slice]) -> Iterator[DirectBlock]:
        """Of those ranges of the linked inputs that have any. The constant input is b's."""
        n_outputs = self.sites.n_outputs
        counts = n_outputs - np.searchsorted(self.output_sites, self.linked_sites, "right")
        ends = (np.cumsum(counts) - n_outputs).tolist()
        for block in blocks if self.direct else ():
            first, end = max(block.start, 1), block.stop
            if first < end and counts[first]:
                outputs = slice(n_outputs - counts[first], None)
                packed = slice(ends[first - 1], ends[end - 1])
                yield DirectBlock(slice(first, end), outputs, packed, counts[first:end])
