"""The threshold that makes bits of numbers."""

import math
from typing import Any

import numpy as np

from nade._columns.base import refuse_infinity
from nade._utils.arrays import Array


def threshold(name: Any, values: Array, binarize: float | None) -> Array:
    if binarize is None:
        return values
    if values.dtype == object and not any(isinstance(value, str) for value in values):
        values = values.astype(np.float64)
    if values.dtype.kind in "OmM":
        held = "text" if values.dtype == object else "dates or times"
        raise ValueError(f"binarize needs numbers, but column {name!r} holds {held}.")
    refuse_infinity(name, values)
    return np.where(np.isnan(values), np.nan, values > binarize)


def unthresholded(bits: Array, binarize: float) -> Array:
    """The whole numbers on either side of the threshold, which it reads as these bits"""
    values: Array = math.floor(binarize) + bits.astype(np.float64)
    return values
