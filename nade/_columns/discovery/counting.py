"""Tallies of a column's values."""

import numpy as np

from nade._utils.arrays import Array, Doubles


def count(values: Array, counts: Doubles | None = None) -> tuple[Array, Doubles]:
    """The different values, ascending, and how many rows hold each"""
    if values.dtype == object:
        ordered = sorted(set(values.tolist()), key=lambda value: (isinstance(value, str), value))
        index = {value: code for code, value in enumerate(ordered)}
        plain = [value.item() if isinstance(value, np.generic) else value for value in ordered]
        distinct = np.array(plain, object)
        codes = np.array([index[value] for value in values.tolist()], np.intp)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
    return distinct, np.bincount(codes, counts).astype(np.float64, copy=False)
