"""One column: what it can hold, and its values to and from the cells of the core."""

import contextlib
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from nade._arrays import Array, Doubles
from nade._heads import Mixture, Softmax
from nade._storage import stored

KINDS = ("binary", "categorical", "integer", "real")
# Dtypes in which a gap must not turn the values beside it into floats
KEEPS_OBJECTS = ("object", "boolean", "Boolean", "bool[pyarrow]")


@stored("Column")
@dataclass(frozen=True)
class Column:
    """How a model treats one column.

    Attributes
    ----------
    name
        Its name in a data frame, or its position in an array.
    kind : {"binary", "categorical", "integer", "real"}
    dtype
        What its values were stored as.
    labels : tuple
        The values of a binary or categorical column.
    missing : bool
        Whether a gap is one of its outcomes.
    typical : float
        The index of the commonest label, or the median. It stands in for an unseen value.
    unseen_score : float
        The log-probability given to an unseen value.
    bounds : tuple
        The least and the greatest value that an integer or real column had.
    scale
        The resolution, point masses (``atoms``) and warp of an integer or real column.
    """

    name: Any
    kind: str
    dtype: Any
    labels: tuple[Any, ...]
    missing: bool
    typical: float
    unseen_score: float
    bounds: tuple[float, ...] = ()
    scale: Mixture | None = None

    @property
    def n_outcomes(self) -> int:
        """Of a binary or categorical column. A gap comes after the labels."""
        return len(self.labels) + self.missing

    @property
    def head(self) -> Softmax | Mixture | None:
        """None for Bernoulli"""
        return Softmax(self.n_outcomes, self.missing) if self.kind == "categorical" else self.scale

    @cached_property
    def is_numeric_binary(self) -> bool:
        return self.kind == "binary" and self.labels in ((0, 1), (-1, 1))

    def encode(self, values: Array) -> tuple[Doubles, Array]:
        """The cells, and which values were never seen. Those get the typical cell."""
        if values.dtype != object:
            refuse_infinity(self.name, values)
            values = self._snapped(values) if self.scale or values.dtype.kind == "f" else values
        cells, unseen = self._encode_numbers(values) if self.scale else self._encode_labels(values)
        cells[unseen] = self.typical
        return cells, unseen

    def decode(self, cells: Array) -> Array:
        """Numbers with NaN for a gap, or objects with None"""
        if not self.scale:
            return self._outcomes[cells.astype(np.intp)]
        gaps = np.isnan(cells)
        if self.kind == "real" or (gaps.any() and self.dtype != "object"):
            return cells
        whole = np.nan_to_num(cells).astype(np.int64)
        return np.where(gaps, np.array(None), whole) if gaps.any() else whole

    @cached_property
    def _outcomes(self) -> Array:
        if self._has_text or (self.missing and self.dtype in KEEPS_OBJECTS):
            return np.array([*self.labels, None], object)
        return np.array([*self.labels, *[np.nan] * self.missing])

    @cached_property
    def _has_text(self) -> bool:
        return any(isinstance(label, str) for label in self.labels)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """One reader gives True or 7 where another gives "True" or "7", so each finds the other."""
        own = {label: code for code, label in enumerate(self.labels)}
        return {other: code for label, code in own.items() for other in _respelled(label)} | own

    def _snapped(self, values: Array) -> Doubles:
        """A float64 copy, in which a label or point mass is found even if it, or the values, have
        been through float32."""
        wide = values.astype(np.float64)
        for point in self.scale.atoms if self.scale else self.labels:
            if isinstance(point, float) and not point.is_integer():
                with np.errstate(over="ignore"):
                    narrow = np.float32(point)
                    if values.dtype == np.float32 or float(narrow) == point:
                        wide[values.astype(np.float32) == narrow] = point
        return wide

    def _encode_labels(self, values: Array) -> tuple[Doubles, Array]:
        gap = len(self.labels) if self.missing else -1
        if values.dtype == object or self._has_text or not self.labels:
            codes = map(self._codes.get, values.tolist(), repeat(-1))
            cells = np.fromiter(codes, float, len(values))
        else:
            labels = np.array(self.labels)
            found = np.minimum(np.searchsorted(labels, values), len(labels) - 1)
            cells = np.where(labels[found] == values, found, -1.0)
        cells[gaps_in(values)] = gap
        return cells, cells < 0

    def _encode_numbers(self, values: Array) -> tuple[Doubles, Array]:
        assert self.scale is not None
        refuse_text(self.name, self.kind, values)
        cells: Array = np.round(values) if self.kind == "integer" else values
        outside = (cells < self.scale.low) | (cells > self.scale.high)
        return cells, outside if self.missing else outside | np.isnan(cells)


def _respelled(label: Any) -> list[Any]:
    """The texts that Python prints for a number, or the number that it prints as a text"""
    if not isinstance(label, str):
        kinds = [float, int, bool] if math.isfinite(label) else []
        return [str(kind(label)) for kind in kinds if kind(label) == label]
    for parse in ({"True": True, "False": False}.__getitem__, int, float):
        with contextlib.suppress(KeyError, ValueError):
            if str(number := parse(label)) == label:
                return [number]
    return []


def gaps_in(values: Array) -> Array:
    gaps: Array = np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values)
    return gaps


def refuse_infinity(name: Any, values: Array) -> None:
    if np.isinf(values).any():
        raise ValueError(
            f"Column {name!r} holds infinity. Replace it with a finite number, or with NaN if "
            "the value is missing."
        )


def refuse_text(name: Any, kind: str, values: Array) -> None:
    if values.dtype == object:
        text = next(value for value in values if isinstance(value, str | bool | np.bool_))
        raise ValueError(
            f"Column {name!r} is {kind}, but holds the text {text!r}. Convert it to numbers, "
            "with NaN for a missing value."
        )


def unseen_score(n_rows: int, extent: float) -> float:
    """Far below any value that n rows could have shown: a uniform guess over the column's
    labels or range, times 1 / (n + 1)^2."""
    return -2 * math.log(n_rows + 1) - math.log(max(extent, 1))
