"""What every fitted estimator answers, whatever trained it."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from nade import _conditional, _storage
from nade._arrays import Doubles
from nade._columns.schema import Columns
from nade._columns.tables import Selection, Table
from nade._model import Model
from nade._options import check_choice, check_count, generator
from nade._threads import Workers

SCORE_THEM_INSTEAD = "Set handle_unknown='score' to give such cells a low score instead."


class Density(_storage.Saveable):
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


class Estimator(Density, DensityMixin, BaseEstimator):
    """A density that is fitted. ``_fitted`` is replaced whole, and never changed."""

    _fitted: Any

    def save(self, path: _storage.FilePath) -> None:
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

    def _stored_fields(self) -> dict[str, Any]:
        return {"options": self.get_params(deep=False), "fitted": getattr(self, "_fitted", None)}

    @classmethod
    def _from_stored(cls, options: dict[str, Any], fitted: Any) -> Self:
        estimator = cls(**options)
        if fitted is not None:
            estimator._fitted = fitted
        return estimator


class Autoregressive(Estimator):
    """The questions that a NADE and an ensemble of them both answer"""

    n_jobs: int | None

    def score_samples(self, X: Any) -> Doubles:
        """The exact log-probability of each row, in nats.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            return model.score(model.columns.check(X), workers, self._refusal())

    def score_columns(self, X: Any) -> Doubles:
        """Each cell's log-probability, given the cells before it in the model's ordering.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            In the order of X's columns. Each row sums to its ``score_samples``.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            return model.score_columns(model.columns.check(X), workers, self._refusal())

    def sample(self, n_samples: int = 1, random_state: Any = None, given: Any = None) -> Any:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional
            Without one, every call draws new rows.
        given : dict, optional
            Values to condition on, by column. Exact if those columns come first in the ordering;
            otherwise by importance resampling, which warns if its effective sample size is poor.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_columns)
            In the form that ``fit`` was given.
        """
        model, rng = self._model(), generator(random_state)
        check_count("n_samples", n_samples)
        with Workers(self.n_jobs) as workers:
            if given is None or len(given) == 0:
                return model.columns.decode(model.sample(n_samples, rng, workers))
            return _conditional.sample_given(model, n_samples, given, rng, workers)

    def impute(self, X: Any, random_state: Any = None, *, draw: bool = False) -> Any:
        """Fill the missing cells of X from their distribution given the rest of their row.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
        random_state : int, Generator or RandomState, optional
        draw : bool, default=False
            By default each cell gets the best guess: its likeliest label, or its mean. With True,
            each row's gaps get one joint draw, as multiple imputation needs.

        Returns
        -------
        array or data frame of shape (n_rows, n_columns)
            A copy of X, with its index and no missing cell.
        """
        model, rng = self._model(), generator(random_state)
        with Workers(self.n_jobs) as workers:
            table = model.columns.check(X)
            return _conditional.impute(model, table, draw, self._refusal(), rng, workers)

    def column_proba(self, X: Any, column: Any) -> Doubles:
        """The exact distribution of one binary or categorical column, given the rest of each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            What it holds in that column is ignored.
        column : name or position
            The column to predict.

        Returns
        -------
        float64 array of shape (n_rows, n_outcomes)
            One column for each of ``columns_[column].labels``, and a last one for a missing value
            if training had any.
        """
        model = self._model()
        with Workers(self.n_jobs) as workers:
            table = model.columns.check(X)
            return _conditional.column_proba(model, table, column, self._refusal(), workers)

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        return self._model().columns

    def _model(self) -> Model:
        raise NotImplementedError

    def _handle_unknown(self) -> str:
        raise NotImplementedError

    def _refusal(self) -> str | None:
        choice = self._handle_unknown()
        if choice != "score" and choice != "error":
            check_choice("handle_unknown", choice, ("score", "error"))
        return None if choice == "score" else SCORE_THEM_INSTEAD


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
    """A row of weight 0 must not even decide a column's kind or labels."""
    weights = check_weights(sample_weight, table.n_rows)
    if weights is None or weights.all():
        return table, weights
    kept = np.flatnonzero(weights)
    return Selection(table, kept), weights[kept]
