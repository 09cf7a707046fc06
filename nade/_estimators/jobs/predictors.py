"""NADEClassifier and NADERegressor: a density of the features and the target together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nade._columns.schema import Columns
from nade._data.joined import Joined
from nade._data.tables import as_table
from nade._data.values import missing_in, tidy
from nade._estimators.autoregressive import model_of, reader_of
from nade._estimators.jobs.base import Job
from nade._estimators.nade import NADE
from nade._inference.prediction import Prediction
from nade._utils.arrays import Array, Doubles
from nade._utils.options import finite_reals
from nade._utils.registry import stored
from nade._utils.threads import Workers


class Predictor(Job):
    """``_fitted`` begins with the density, whose last column is the target."""

    def __init__(self, estimator: Any = None, *, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def estimator_(self) -> Any:
        """The fitted density. Its last column is the target, or its index in ``classes_``."""
        return self._state()[0]

    @property
    def columns_(self) -> Columns:
        """Each feature's kind, labels and scale."""
        joint: Columns = self.estimator_.columns_
        return replace(joint, items=joint.items[:-1])

    def _default(self) -> NADE:
        return NADE()

    def _target(self, y: Any) -> Array:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        target: Array = column_or_1d(y, warn=True)
        try:
            missing = missing_in(tidy(target, "y"))
        except TypeError as error:
            raise TypeError("y must hold numbers or text. Try astype(str).") from error
        if missing.any():
            raise ValueError("Input y contains NaN or another missing value. Drop those rows.")
        assert_all_finite(target, input_name="y")
        return target

    def _joint(self, X: Any, target: Array, kind: str) -> Any:
        features, reader = as_table(X), reader_of(self._template())
        options = reader.options
        if options.binarize is not None or reader.pools_columns:
            raise ValueError(
                "binarize and image_shape would treat the target as one more pixel. Leave them "
                "out, and binarize X in an earlier step if need be."
            )
        if len(target) != features.n_rows:
            raise ValueError(f"X has {features.n_rows} rows, but y has {len(target)}.")
        table, ordering = Joined(features, target), options.ordering
        if not isinstance(ordering, str):
            ordering = [*ordering, table.name(features.n_columns)]
        kinds = [*self._kinds(features), kind]
        return self._unfitted(self._seed(), columns=kinds, ordering=ordering).fit(table)

    @contextmanager
    def _prediction(self, X: Any) -> Iterator[Prediction]:
        density = self.estimator_
        with Workers(density.n_jobs) as workers:
            features = reader_of(density).read(self.columns_, X)
            yield Prediction(model_of(density), features, reader_of(density).on_unknown, workers)


@stored("NADEClassifier")
class NADEClassifier(ClassifierMixin, Predictor):
    """Predicts a label from its exact probability under a density of features and label.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Its options speak of the features alone. Defaults to ``NADE()``.
    random_state : int, Generator or RandomState, optional
        Seeds the fit.

    Attributes
    ----------
    classes_ : array
        The labels, in order.
    estimator_ : NADE, NADEEnsemble or DeepNADE
        The fitted density.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the distribution of X and y together.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)

        Returns
        -------
        self
        """
        target = self._target(y)
        check_classification_targets(target)
        classes, codes = np.unique(target, return_inverse=True)
        density = self._joint(X, codes, "binary" if len(classes) == 2 else "categorical")
        self._fitted = density, tuple(classes.tolist()), classes.dtype.str
        return self

    def predict_proba(self, X: Any) -> Doubles:
        """The probability of each class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_classes)
        """
        with self._prediction(X) as prediction:
            return prediction.probabilities()

    def predict(self, X: Any) -> Array:
        """The likeliest class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        found: Array = self.classes_[self.predict_proba(X).argmax(axis=1)]
        return found

    @property
    def classes_(self) -> Array:
        """The labels, in order."""
        return np.array(*self._state()[1:])


@stored("NADERegressor")
class NADERegressor(RegressorMixin, Predictor):
    """Predicts a number's mean and quantiles under a density of features and number.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Its options speak of the features alone. Defaults to ``NADE()``.
    random_state : int, Generator or RandomState, optional
        Seeds the fit.

    Attributes
    ----------
    estimator_ : NADE, NADEEnsemble or DeepNADE
        The fitted density.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the distribution of X and y together.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)

        Returns
        -------
        self
        """
        self._fitted = (self._joint(X, finite_reals("y", self._target(y)), "real"),)
        return self

    def predict(self, X: Any) -> Doubles:
        """The mean of the target, given each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        with self._prediction(X) as prediction:
            return prediction.means()

    def predict_quantiles(self, X: Any, quantiles: Any) -> Doubles:
        """Quantiles of the target, given each row. They never cross.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        quantiles : float, or array of shape (n_quantiles,)
            Levels between 0 and 1, such as [0.05, 0.95] for a 90% interval.

        Returns
        -------
        float64 array of shape (n_rows, n_quantiles)
        """
        levels = np.atleast_1d(finite_reals("quantiles", quantiles))
        if levels.ndim > 1 or not len(levels) or levels.min() <= 0 or levels.max() >= 1:
            raise ValueError(f"quantiles must be levels above 0 and below 1; got {quantiles!r}.")
        with self._prediction(X) as prediction:
            return prediction.quantiles(levels)
