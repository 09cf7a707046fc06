"""What every kind of column does: infer itself, and turn its values to and from variables."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nade._columns.equations import Equation
from nade._core.encoder import Encoder
from nade._data.tables import Table
from nade._networks.heads import Head
from nade._networks.logistics import OPEN
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property, without_cache


class Survey(NamedTuple):
    """A summary of one training column, from which its kind and scale are inferred"""

    name: Any
    dtype: Any
    distinct: Array  # the values that are present, in order
    counts: Doubles  # of the rows that hold each, whatever their weights
    n_missing: float
    n_rows: int
    declared: bool = False  # whether the user named its kind
    bounds: tuple[Any, Any] = (None, None)  # as the user gave them


class Coding(NamedTuple):
    """How the compiled Encoder turns one column's cells into variables"""

    grids: tuple[tuple[float, float], ...] = ()  # (step, phase) of each variable, coarsest first
    typical: float = 0.0  # stands in for a value that is unseen
    # Numbers, ascending, that are recognised even if they, or the cells, have been through float32
    points: tuple[float, ...] = ()
    # Of labels: each one's variable, that of any other, and that of a missing value, or -1
    codes: dict[Any, int] | None = None
    other: int = -1
    missing_code: int = -1
    # Of numbers
    missing: bool = False
    rounded: bool = False  # to a whole one
    window: tuple[float, float] = OPEN  # that a time is moved into, to find its periods
    seen: tuple[float, float] = OPEN
    plain: tuple[float, float] = OPEN  # beyond which it may be an error
    convert: Callable[[Any], float | None] | None = None  # a Python time, unless it needs a check


@dataclass(frozen=True)
class Column:
    """How a model treats one column.

    Attributes
    ----------
    name
        Its name in a data frame, or its position in an array.
    kind : {"binary", "categorical", "integer", "real", "datetime", "duration", "key", "ignore"}
    dtype
        What its values were stored as.
    labels : tuple
        The values of a binary or categorical column, or of a numeric one that has only a few.
    missing : bool
        Whether a missing value is one of its outcomes.
    typical : float
        The index of the commonest label, or the median. It stands in for an unseen value.
    unseen_score : float
        The log-probability given to an unseen value.
    bounds : tuple
        The range of a numeric column in training, with a rare extreme moved in to the mean of the
        outermost few. Times count microseconds.
    scale
        A numeric column's ``resolution``, its point masses (``atoms``), and the ``low`` and
        ``high`` within which it is drawn, unless it follows other columns beyond them.
    """

    name: Any
    dtype: Any
    labels: tuple[Any, ...]
    missing: bool
    typical: float
    unseen_score: float
    bounds: tuple[float, ...] = ()
    scale: Any = None

    kind: ClassVar[str]
    is_numeric: ClassVar[bool] = False

    __getstate__ = without_cache

    @classmethod
    def infer(cls, survey: Survey) -> "Column":
        raise NotImplementedError

    @property
    def n_variables(self) -> int:
        """Its place in a row. The last variable holds the whole value."""
        return 1

    @property
    def n_outcomes(self) -> int:
        """Of a column that has labels. The missing value comes after the labels."""
        return len(self.labels) + self.missing

    @property
    def outcomes(self) -> Doubles:
        """The variable of each label, and of a missing value if that is an outcome"""
        return np.arange(self.n_outcomes, dtype=np.float64)

    @property
    def states(self) -> Doubles:
        """Every variable that it can draw, with a missing value last, if they can be listed"""
        return self.outcomes

    @property
    def keys(self) -> Doubles:
        """The variables, ascending, that each stand for one value that training showed"""
        return np.empty(0)

    @property
    def is_numeric_binary(self) -> bool:
        return False

    @property
    def support(self) -> Hashable:
        """Two models' scores of a column can be compared if this agrees."""
        return self.labels, self.missing

    @property
    def summary(self) -> str:
        return ""

    def heads(self, first_variable: int) -> list[Head | None]:
        """One for each variable, with None for a bit"""
        raise NotImplementedError

    def stored_as(self, name: Any, dtype: Any) -> Self:
        return replace(self, name=name, dtype=dtype)

    def keeps_bounds(self, low: Any, high: Any) -> bool:
        """Whether nothing that it draws crosses these, with None for an open end"""
        return all(
            not isinstance(x, str) and (low is None or x >= low) and (high is None or x <= high)
            for x in self.labels
        )

    def equation(self, last_variable: int) -> Equation | None:
        """If it is a sum or a product of other columns"""
        return None

    def variables_of(self, last_variables: Doubles) -> Doubles:
        return last_variables[:, None]

    def read(self, table: Table, j: int) -> Array:
        return table.column(j)

    @property
    def coding(self) -> Coding:
        return Coding()

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder([self.coding], [self.name], None)

    def vetted(self, values: Array) -> Array:
        """As float64 or, for labels, as objects. Values of the wrong sort are an error."""
        raise NotImplementedError

    def encode(self, values: Array) -> tuple[Doubles, Mask]:
        """(rows, variables), and which values were never seen. Those get the typical variables."""
        variables = np.empty((len(values), self.n_variables))
        return variables, self._encoder.column(0, self.vetted(values), variables)

    def forbids(self, variables: Doubles, adapting: bool = False) -> Mask:
        """Which values, beside the unseen ones, ``handle_unknown="error"`` refuses"""
        return np.zeros(len(variables), bool)

    def decode(self, variables: Array) -> Array:
        raise NotImplementedError

    def one_value(self, value: Any) -> Array:
        """A value that the user wrote out, as values.py has it"""
        raise NotImplementedError

    def tally(self, variables: Array, owners: Indices, weights: Doubles, n_owners: int) -> Doubles:
        """(owners, statistics): weighted sums over candidates, from which ``guess`` guesses"""
        raise NotImplementedError

    def rounded(self, guesses: Array) -> Array:
        """A guess at its last variable, as a value that it can hold"""
        return guesses

    def guess(self, tally: Doubles) -> Doubles:
        """The variables of the best guess"""
        raise NotImplementedError


def refuse_infinity(name: Any, values: Array) -> None:
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError(
            f"Column {name!r} holds infinity. Replace it with a finite number, or with NaN if "
            "the value is missing."
        )


def fewest_rows(n_rows: float) -> int:
    """What fewer rows hold is rare: it belongs to under five rows, and to under a hundredth."""
    return min(5, math.ceil(n_rows / 100))


def unseen_score(n_rows: float, extent: float) -> float:
    """Far below any value that n rows could have shown: a uniform guess over the column's
    labels or range, times 1 / (n + 1)^2."""
    return -2 * math.log(n_rows + 1) - math.log(max(extent, 1))
