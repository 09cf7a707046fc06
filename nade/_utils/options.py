"""Checks of the options that users pass."""

import contextlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nade._utils.arrays import Array


def check_number(
    name: str,
    value: Any,
    *,
    least: float | None = None,
    above: float = -math.inf,
    below: float = math.inf,
) -> None:
    if not (
        isinstance(value, Real)
        and above < float(value) < below
        and (least is None or float(value) >= least)
    ):
        bounds = {"of at least": least, "above": above, "below": below}
        wanted = " and".join(
            f" {word} {bound}"
            for word, bound in bounds.items()
            if bound is not None and math.isfinite(bound)
        )
        raise ValueError(f"{name} must be a finite number{wanted}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")


def check_choice(name: str, value: Any, choices: Collection[object]) -> None:
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def finite_reals(
    name: str, values: Any, dtype: DTypeLike = np.float64, shape: tuple[int, ...] | None = None
) -> Array:
    """A copy in ``dtype``, after checking that all values are finite and real"""
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must be real numbers; got {array.dtype}.")
    try:
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be real numbers: {error}") from error
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(
            f"{name} must be finite; got NaN, infinity or a value too large for {array.dtype}."
        )
    return array


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, a Generator or a RandomState. As in scikit-learn, None draws on
    NumPy's global state, which ``np.random.seed`` sets."""
    if random_state is None or random_state is np.random:
        random_state = np.random.randint(2**31 - 1, size=4)  # noqa: NPY002
    elif isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, a non-negative integer, a Generator or a RandomState; "
            f"got {random_state!r}."
        ) from error


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def real_dtype(dtype: Any) -> np.dtype[Any]:
    for real in (np.dtype("float32"), np.dtype("float64")):
        with contextlib.suppress(TypeError):
            if dtype is not None and real == dtype:
                return real
    raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
