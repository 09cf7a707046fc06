"""A table's features as a matrix that noise can blur.

A density is as sharp as its data allows, so an ordinary value a little off a point mass, a grid or
a bound scores as low as one that is far from everything. Blurred by noise, its log falls with the
distance from the data, as the rank of an anomaly should.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nade._columns.discovery.inference import infer_columns
from nade._columns.features import Feature
from nade._columns.schema import Columns, Encoded
from nade._data.tables import Table
from nade._utils.arrays import Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.registry import stored

UNSEEN_LABEL, FURTHEST = -2, 1e100
# The noise on a cycle in every view, over its period: a quarter of an hour, or four days
CYCLE_NOISE = 1 / 96


class View(NamedTuple):
    noise: float  # its deviation, over the number's
    shuffled: bool  # whether each cell is taken from another row, which leaves only the marginals


VIEWS = View(0.1, False), View(1.0, False), View(0.1, True)


@stored("Blur")
@dataclass(frozen=True)
class Blur:
    """Column 0 of a view's matrix is the index of its View. The others are the features."""

    columns: Columns
    features: tuple[Feature, ...]

    def matrix_columns(self, noisy: Doubles) -> Columns:
        """Each is inferred alone, as noise leaves no relation that is worth a search."""
        kinds = np.where([True, *self.has_role("label")], "categorical", "real").tolist()
        each = (infer_columns(Table(noisy[:, [k]]), kind) for k, kind in enumerate(kinds))
        items = tuple(own[0].stored_as(k, own[0].dtype) for k, own in enumerate(each))
        return Columns(items, Table(noisy).form)

    @cached_property
    def is_context(self) -> Mask:
        """The features that are read and not judged"""
        return self.has_role("date") | ~self._is_scored

    @cached_property
    def owners(self) -> Indices:
        """Each feature's column"""
        return self.columns.owners[self._variables]

    @cached_property
    def _variables(self) -> Indices:
        return np.array([feature.terms[0][0] for feature in self.features])

    @cached_property
    def _scales(self) -> Doubles:
        """(4, features): the ends of the usual range, the centre and the deviation"""
        return np.array([(*each.usual, each.centre, each.deviation) for each in self.features]).T

    @cached_property
    def _derived(self) -> dict[int, Feature]:
        return {k: feature for k, feature in enumerate(self.features) if feature.is_derived}

    @cached_property
    def _tame_ranges(self) -> Doubles:
        return np.array([feature.tame_range(self.columns) for feature in self.features]).T

    @cached_property
    def _is_scored(self) -> Mask:
        return ~np.isin(self.owners, self.columns.context)

    @cached_property
    def reads(self) -> Mask:
        """(columns, features): whether the one is a term of the other"""
        reads = np.zeros((len(self.columns), len(self.features)), bool)
        for k, feature in enumerate(self.features):
            reads[self.columns.owners[[variable for variable, _ in feature.terms]], k] = True
        return reads

    def has_role(self, *roles: str) -> Mask:
        return np.array([feature.role in roles for feature in self.features])

    def values(self, encoded: Encoded) -> Doubles:
        """(rows, features), in which a value that training never showed is new to a density too"""
        (rows, unseen), (low, high, centres, deviations) = encoded, self._scales
        own = rows.take(self._variables, axis=1).clip(low, high)
        for k, feature in self._derived.items():
            own[:, k] = feature.derived(self.columns, rows)
        values: Doubles = ((own - centres) / deviations).clip(-FURTHEST, FURTHEST)
        if unseen is None:
            return values
        new = np.where(self.has_role("label"), UNSEEN_LABEL, np.nan)
        return np.where(unseen[:, self._variables] & ~self.has_role("date"), new, values)

    def wild(self, encoded: Encoded) -> Mask:
        """(rows, features): what is odd for a reason that the densities cannot see"""
        (rows, unseen), (low, high) = encoded, self._tame_ranges
        own = rows.take(self._variables, axis=1)
        wild: Mask = (own < low) | (own > high)
        if unseen is not None:
            wild |= unseen[:, self._variables] & self.has_role("date")
        return wild & self._is_scored

    @staticmethod
    def views(values: Doubles) -> Doubles:
        """The rows without noise, once for each View in turn"""
        views = np.empty((len(VIEWS), len(values), 1 + values.shape[1]))
        views[:, :, 0], views[:, :, 1:] = np.arange(len(VIEWS))[:, None], values
        return views.reshape(-1, views.shape[2])

    def noisy(
        self, values: Doubles, weights: Doubles, n_copies: float, rng: np.random.Generator
    ) -> Doubles:
        """The rows that have a weight so many times over, and at least once, each in proportion
        to its weight and with an equal share in each View"""
        order, parts = rng.permutation(np.flatnonzero(weights)), []
        n_rows = max(round(max(n_copies, 1) * len(order) / len(VIEWS)), 1)
        ends = np.cumsum(weights[order])
        for k, view in enumerate(VIEWS):
            points = (np.arange(n_rows) + (k + 0.5) / len(VIEWS)) * ends[-1] / n_rows
            part = values[order[np.searchsorted(ends[:-1], points)]]
            if view.shuffled:
                part = rng.permuted(part, axis=0)
            noise = view.noise * self.has_role("number", "date")
            noise += CYCLE_NOISE * self.has_role("cycle")
            parts.append(np.insert(part + noise * rng.standard_normal(part.shape), 0, k, axis=1))
        return np.vstack(parts)
