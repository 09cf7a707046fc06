"""A column that is a sum or a product of others, as an equation to be solved for any of them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array, Doubles


def predicted(rows: Array, terms: Iterable[tuple[int, float]], factor: float) -> Doubles:
    """Each row's sum of c x over the (position, c) terms or, with a factor, that times the product
    of x^c. The operations are in the core's order, so that they carry the same rounding."""
    found = np.full(len(rows), factor, np.float64)
    with np.errstate(all="ignore"):
        for position, c in terms:
            x = rows[:, position]
            found = found * x**c if factor else found + c * x
    return found


class Equation(NamedTuple):
    """total = what its terms predict + a residual, among the variables of an encoded row"""

    total: int
    terms: dict[int, float]  # each variable's coefficient or, in a product, its exponent
    factor: float  # of a product, and 0 for a sum
    cuts: Doubles  # residuals, ascending, that cut their usual range into pieces

    def residuals(self, rows: Array) -> Doubles:
        found: Doubles = rows[:, self.total] - predicted(rows, self.terms.items(), self.factor)
        return found

    def solved_for(self, variable: int, rows: Array) -> Doubles:
        """(rows, cuts): the values of the total, or of a term, that leave those residuals"""
        others = [(k, c) for k, c in self.terms.items() if k != variable]
        rest = predicted(rows, others, self.factor)[:, None]
        if variable == self.total:
            return rest + self.cuts
        own, c = rows[:, [self.total]] - self.cuts, self.terms[variable]
        with np.errstate(all="ignore"):
            ratio = own / rest
            values: Doubles = (
                np.sign(ratio) * np.abs(ratio) ** (1 / c) if self.factor else (own - rest) / c
            )
        return values
