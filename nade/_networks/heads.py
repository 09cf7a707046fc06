"""The heads other than Bernoulli: their settings, and the outputs that they start from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import logit

from nade._core import labels, sites
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.registry import stored


class Head(Protocol):
    is_numeric: ClassVar[bool]

    @property
    def needs(self) -> tuple[int, ...]:
        """The variables that it reads itself, which must be drawn before its own"""

    @property
    def own_inputs(self) -> list[int]:
        """Those of its inputs that depend on no other column"""

    def compiled(self) -> sites.Head: ...

    def marginal_outputs(self, variables: Doubles) -> Doubles: ...


class Variables(NamedTuple):
    """What a table asks of a network. A column has one variable, or several in a row, or none."""

    heads: dict[int, Head]  # by variable, where that is not a bit
    offsets: Doubles  # by variable: what is subtracted from a bit, or the label that has no input
    order: Indices
    columns: Indices  # by variable: the column that it belongs to
    describe: Callable[[int], str] = str  # says what a variable's column is, for an error
    # For a network of many orders: the variables for an order of the columns, with any that follows
    # others held back; and from some rows, heads that know each relation from all its ends.
    arranged: Callable[[Indices], Indices] | None = None
    both_ways: Callable[[Array], dict[int, Head]] | None = None
    context: tuple[int, ...] = ()  # those that are read and not modelled. They come first
    # For a network that regrows: by variable, the labels that the one before it lacked
    new_labels: Mapping[int, list[int]] = MappingProxyType({})

    @property
    def scored(self) -> Indices:
        """The order, less the context: the variables that have outputs"""
        return self.order[len(self.context) :]

    def old_inputs(self, variable: int, places: Indices) -> Indices:
        """The places of its inputs, less those of its new labels"""
        silent = self.offsets[variable]
        return np.delete(places, [k - (k > silent) for k in self.new_labels.get(variable, ())])

    def old_outputs(self, variable: int, places: Indices) -> Indices:
        return np.delete(places, self.new_labels.get(variable, [])) if len(places) else places

    def n_active(self, rows: Array) -> float:
        """The mean number of variables in a row that are not at rest: how much a row has to say"""
        share = np.nan_to_num(rows.mean(axis=0))
        share = np.minimum(share, 1 - share)
        share[list(self.heads)] = 1
        return max(float(share.sum()), 4)


def compile_sites(
    order: Indices,
    offsets: Doubles,
    heads: Mapping[int, Head],
    context: tuple[int, ...] = (),
    extra: Mapping[int, int] | None = None,
) -> sites.Sites:
    compiled = {j: head.compiled() for j, head in heads.items()}
    return sites.Sites(
        order.tolist(), offsets.tolist(), compiled, labels.Bernoulli(), context, extra
    )


def variable_dtype(heads: Mapping[int, Head]) -> type[np.uint8 | np.float64]:
    return np.float64 if heads else np.uint8


def marginal_outputs(heads: Mapping[int, Head], order: Indices, rows: Array) -> Doubles:
    """The outputs, in this order, of the independent model of these rows"""
    share = np.asarray(np.nansum(rows, axis=0, dtype=np.float64) + 0.5) / (len(rows) + 1)
    return np.concatenate(
        [
            heads[j].marginal_outputs(rows[:, j]) if j in heads else logit(share[[j]])
            for j in order.tolist()
        ]
    )


def log_shares(counts: Array) -> Doubles:
    smoothed: Doubles = counts + 0.5
    return np.log(smoothed / float(smoothed.sum()))


@stored("LabelRule")
@dataclass(frozen=True)
class LabelRule:
    """Where the parent holds keys[k], a label that is neither in allowed[k] nor free has the
    penalty added to its logit. Any other value of the parent allows every label."""

    parent: int
    keys: tuple[float, ...]  # ascending
    allowed: tuple[tuple[int, ...], ...]
    free: tuple[int, ...]
    penalty: float


@stored("Softmax")
@dataclass(frozen=True)
class Softmax:
    """A variable is the index of a label. Every label but the column's offset has an input."""

    n_labels: int
    missing: bool  # whether the last label stands for a missing value
    rule: LabelRule | None = None

    is_numeric: ClassVar[bool] = False

    @property
    def needs(self) -> tuple[int, ...]:
        return (self.rule.parent,) if self.rule else ()

    @property
    def own_inputs(self) -> list[int]:
        return list(range(self.n_labels - 1))

    def compiled(self) -> sites.Head:
        return labels.Softmax(self)

    def marginal_outputs(self, variables: Doubles) -> Doubles:
        known = variables[~np.isnan(variables)].astype(np.intp)
        return log_shares(np.bincount(known, minlength=self.n_labels))
