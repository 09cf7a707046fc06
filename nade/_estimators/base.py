"""What every density and every estimator has, whatever its model."""

import os
from threading import Lock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from nade._columns.schema import Columns
from nade._data.tables import Selection, Table
from nade._io.file import FilePath, Saveable
from nade._utils.arrays import Doubles

_locks: "WeakKeyDictionary[object, Lock]" = WeakKeyDictionary()
if hasattr(os, "register_at_fork"):  # a child has none of the threads that held them
    os.register_at_fork(after_in_child=_locks.clear)


class Density(Saveable):
    def score_samples(self, X: Any) -> Doubles:
        raise NotImplementedError

    def score(self, X: Any, y: object = None, sample_weight: Any = None) -> float:
        """The mean log-probability of the rows of X, in nats.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the mean.

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        return float(np.average(scores, weights=check_weights(sample_weight, len(scores))))


class Estimator(Saveable, BaseEstimator):
    """The base of every estimator. All that a fit learns is in ``_fitted``, which is replaced whole
    and never changed, so other threads can read it without a lock."""

    _fitted: Any

    def save(self, path: FilePath) -> None:
        self._state()
        super().save(path)

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self.columns_)

    @property
    def feature_names_in_(self) -> Any:
        """The columns' names, if they are all text."""
        names = self.columns_.names
        if not all(isinstance(name, str) for name in names):
            raise AttributeError("The columns that were fitted do not all have text names.")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _state(self) -> Any:
        try:
            return self._fitted
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit first.") from None

    def _training_lock(self) -> Lock:
        """Held by a call that goes on from the fitted state, so that none overwrites another's."""
        return _locks.setdefault(self, Lock())

    def _stored_fields(self, cls: Any) -> dict[str, Any]:
        options = {k: getattr(self, k, v) for k, v in cls().get_params(deep=False).items()}
        return {"options": options, "fitted": getattr(self, "_fitted", None)}

    @classmethod
    def _from_stored(cls, options: dict[str, Any], fitted: Any) -> Self:
        estimator = cls(**options)
        if fitted is not None:
            estimator._fitted = fitted
        return estimator


def check_weights(sample_weight: Any, n_rows: int, signed: bool = False) -> Doubles | None:
    if sample_weight is None:
        return None
    weights: Doubles = check_array(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not signed and weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    if not signed and weights.max() == 0:
        raise ValueError("Every sample_weight is zero; at least one must be positive.")
    return weights


def without_weightless(table: Table, sample_weight: Any) -> tuple[Table, Doubles | None]:
    """Drop the rows of weight 0, which must not even decide a column's kind or labels."""
    weights = check_weights(sample_weight, table.n_rows)
    if weights is None or weights.all():
        return table, weights
    kept = np.flatnonzero(weights)
    return Selection(table, kept), weights[kept]
