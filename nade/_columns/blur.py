"""A table's variables as a matrix in which numbers are standardised, so that noise can blur them.

A density is as sharp as its data allows, so an ordinary value a little off a point mass, a grid or
a bound scores as low as one that is far from everything. Blurred by noise, its log falls with the
distance from the data, as the rank of an anomaly should.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nade._columns.schema import Columns, Encoded
from nade._networks.logistics import Logistics
from nade._utils.arrays import Array, Doubles, Mask
from nade._utils.registry import stored

UNSEEN_LABEL, FURTHEST = -2, 1e100
# Noise would hide a relation that leaves less than this share of a variable's deviation.
TIGHT = 0.05


class View(NamedTuple):
    noise: float  # its deviation, over the variable's
    shuffled: (
        bool  # whether each variable is taken from another row, which leaves only the marginals
    )


VIEWS = View(0.1, False), View(1.0, False), View(0.1, True)


@stored("Blur")
@dataclass(frozen=True)
class Blur:
    """Column 0 of a matrix is the index of the row's View. The others are the variables."""

    columns: Columns
    is_number: Mask
    is_residual: Mask  # whether a variable is taken less the terms of its relation
    centres: Doubles
    deviations: Doubles

    @classmethod
    def of(cls, columns: Columns, rows: Array) -> Self:
        heads = {j: h for j, h in columns.heads.items() if isinstance(h, Logistics)}
        is_number = np.isin(np.arange(rows.shape[1]), list(heads))
        residuals, is_residual = _residuals(columns, rows), np.zeros_like(is_number)
        scales = np.tile([0.0, 1.0], (len(is_number), 1))
        for j, head in heads.items():
            own, left = (_scale(each[:, j], head.resolution) for each in (rows, residuals))
            is_residual[j] = left[1] < TIGHT * own[1]
            scales[j] = left if is_residual[j] else own
        return cls(columns, is_number, is_residual, *scales.T)

    @property
    def kinds(self) -> list[str]:
        return ["categorical", *("real" if number else "categorical" for number in self.is_number)]

    def views(self, encoded: Encoded) -> list[Doubles]:
        """The rows without noise, once for each View"""
        rows, unseen = encoded
        values = np.where(self.is_residual, _residuals(self.columns, rows), rows)
        values = ((values - self.centres) / self.deviations).clip(-FURTHEST, FURTHEST)
        if unseen is not None:
            values = np.where(unseen, np.where(self.is_number, np.nan, UNSEEN_LABEL), values)
        return [np.insert(values, 0, k, axis=1) for k in range(len(VIEWS))]

    def noisy(self, rows: Array, n_copies: float, rng: np.random.Generator) -> Doubles:
        """Each row about so many times, and at least once, with an equal share in each View"""
        parts, n = self.views(Encoded(rows, None)), len(VIEWS)
        turns = np.arange(max(round(n_copies * len(rows)), len(rows), n))
        shuffle = rng.permutation(len(rows))
        for k, view in enumerate(VIEWS):
            parts[k] = parts[k][shuffle[turns[turns * n // len(turns) == k] % len(rows)]]
            if view.shuffled:
                parts[k] = rng.permuted(parts[k], axis=0)
            variables = parts[k][:, 1:]
            variables += view.noise * self.is_number * rng.standard_normal(variables.shape)
        return np.vstack(parts)


def _scale(values: Array, resolution: float) -> tuple[float, float]:
    """The median, and the deviation of a normal whose mean distance from it is the same"""
    present = values[~np.isnan(values)]
    if not len(present):
        return 0.0, math.inf
    low, median, high = np.quantile(present, [0.01, 0.5, 0.99], method="nearest")
    # A few wild values must not set the scale for all the others.
    distances = np.abs(present - median).clip(max=10 * (high - low) or None)
    return median, max(distances.mean() * math.sqrt(math.pi / 2), resolution / 100)


def _residuals(columns: Columns, rows: Array) -> Doubles:
    values = rows.astype(np.float64)
    for variable, terms, _ in columns.sums:
        values[:, variable] -= sum(coefficient * rows[:, other] for other, coefficient in terms)
    return values
