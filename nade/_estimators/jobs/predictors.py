"""NADEClassifier and NADERegressor: a density of the targets, with the features as context."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nade._columns.discovery.inference import extended
from nade._columns.kinds.labels import are_whole
from nade._columns.schema import Columns
from nade._data.frames import collected
from nade._data.joined import Joined
from nade._data.matching import in_fitted_order
from nade._data.tables import Table, as_table
from nade._data.values import missing_in, tidy
from nade._estimators.autoregressive import model_of, reader_of
from nade._estimators.base import check_weights, without_weightless
from nade._estimators.jobs.base import Job
from nade._estimators.nade import NADE
from nade._inference.prediction import Prediction
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_count, finite_reals, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers


class Predictor(Job):
    """``_fitted`` begins with the density, whose last columns are the targets."""

    def __init__(self, estimator: Any = None, *, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def estimator_(self) -> Any:
        """The fitted density. Its last columns are the targets, or the index in ``classes_``."""
        return self._state()[0]

    @property
    def columns_(self) -> Columns:
        """Each feature's kind, labels and scale."""
        columns: Columns = self.estimator_.columns_
        return columns.leading(len(columns) - self._n_targets())

    def _n_targets(self) -> int:
        return 1

    def _default(self) -> NADE:
        return NADE()

    def _targets(self, y: Any) -> Array:
        """(rows, targets)"""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        targets: Array = np.asarray(y := collected(y))
        if not (
            targets.ndim == 2
            and targets.shape[1]
            and self.__sklearn_tags__().target_tags.multi_output
        ):
            targets = column_or_1d(y, warn=True)[:, None]
        try:
            missing = np.array([missing_in(tidy(own, "y")) for own in targets.T])
        except TypeError as error:
            raise TypeError("y must hold real numbers or text.") from error
        if missing.any():
            raise ValueError("Input y contains NaN or another missing value. Drop those rows.")
        assert_all_finite(targets, input_name="y")
        return targets

    def _features(self, X: Any, targets: Array) -> Table:
        reader = reader_of(self._template())
        if reader.options.binarize is not None or reader.pools_columns:
            raise ValueError(
                "binarize and image_shape would treat the target as one more pixel. Leave them "
                "out, and binarize X in an earlier step if need be."
            )
        features = reader.read(reader.options.columns, X)
        _check_lengths(features, targets)
        return features

    def _density(self, table: Joined, kinds: list[str], sample_weight: Any) -> Any:
        """Fitted, with targets of these kinds"""
        options, features = reader_of(self._template()).options, table.features
        names = [table.name(j) for j in range(table.n_columns)]
        context, targets = names[: features.n_columns], names[features.n_columns :]
        ordering = options.ordering
        if not isinstance(ordering, str):
            ordering = [*ordering, *targets]
        wanted: Any = [*self._kinds(features), *kinds]
        if isinstance(options.columns, Columns):
            wanted = extended(options.columns, without_weightless(table, sample_weight)[0], kinds)
        # Features have no outputs for their inputs to be tied to.
        untied = {"tied": False} if hasattr(options, "tied") else {}
        density = self._unfitted(
            self._seed(), columns=wanted, context=context, ordering=ordering, **untied
        )
        return density.fit(table, sample_weight=sample_weight)

    @contextmanager
    def _prediction(self, X: Any) -> Iterator[Prediction]:
        density = self.estimator_
        with Workers(density.n_jobs) as workers:
            features = reader_of(density).read(self.columns_, X)
            yield Prediction(model_of(density), features, reader_of(density).on_unknown, workers)


@stored("NADEClassifier")
class NADEClassifier(ClassifierMixin, Predictor):
    """Predicts a label from its exact probability given the features.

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

    See Also
    --------
    NADERegressor : For a target that is a number.
    NADE.column_proba : Any column's probabilities, from a density of them all.

    References
    ----------
    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:, 1] += 3 * X[:, 0]
    >>> y = np.where(X[:, 0] > 0, "right", "left")
    >>> classifier = nade.NADEClassifier(nade.NADE(8, tol=0.1), random_state=0).fit(X, y)
    >>> classifier.predict([[1, 3], [-1, -3]]).tolist()
    ['right', 'left']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distribution of y given X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            As for ``NADE.fit``.

        Returns
        -------
        self
        """
        target = self._targets(y)
        check_classification_targets(target[:, 0])
        features = self._features(X, target)
        weights = check_weights(sample_weight, len(target))
        # A class that has no weight is no class.
        classes = np.unique(target if weights is None else target[weights > 0])
        codes = np.searchsorted(classes, target).clip(max=len(classes) - 1)
        kind = "binary" if len(classes) == 2 else "categorical"
        density = self._density(Joined(features, codes), [kind], weights)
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
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Doubles:
        """The log-probability of each class, which stays finite where the probability rounds to 0.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_classes)
        """
        with self._prediction(X) as prediction:
            return prediction.log_probabilities()

    def predict(self, X: Any) -> Array:
        """The likeliest class.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        found: Array = self.classes_[self.predict_log_proba(X).argmax(axis=1)]
        return found

    @property
    def classes_(self) -> Array:
        """The labels, in order."""
        return np.array(*self._state()[1:])


@stored("NADERegressor")
class NADERegressor(RegressorMixin, Predictor):
    """Predicts the whole distribution of one number, or of several, given the features.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Defaults to ``NADE()``. Its ``columns`` and ``ordering`` speak of the
        features alone. Its ``bounds`` may also name a target, as ``estimator_.columns_`` does.
    random_state : int, Generator or RandomState, optional
        Seeds the fit.

    Attributes
    ----------
    estimator_ : NADE, NADEEnsemble or DeepNADE
        The fitted density.

    See Also
    --------
    NADEClassifier : For a target that is a label.

    References
    ----------
    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:, 1] += 3 * X[:, 0]
    >>> regressor = nade.NADERegressor(nade.NADE(8, tol=0.1), random_state=0).fit(X[:, :1], X[:, 1])
    >>> regressor.predict([[0], [1]]).round().astype(int).tolist()
    [0, 3]
    >>> low, high = regressor.predict_quantiles([[1]], [0.05, 0.95])[0]
    >>> print(low < 3 < high)
    True
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the distribution of y given X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array of shape (n_rows,), optional
            As for ``NADE.fit``.

        Returns
        -------
        self
        """
        targets = finite_reals("y", self._targets(y))
        features, weights = self._features(X, targets), check_weights(sample_weight, len(targets))
        named = as_table(y).names if targets.shape[1] > 1 else None
        kinds = [_kind_of(own) for own in (targets if weights is None else targets[weights > 0]).T]
        density = self._density(Joined(features, targets, named), kinds, weights)
        self._fitted = density, len(kinds), named
        return self

    def predict(self, X: Any) -> Doubles:
        """The mean of each target, given each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,), or (n_rows, n_targets) for several targets
        """
        with self._prediction(X) as prediction:
            return _squeezed(prediction.means())

    def predict_quantiles(self, X: Any, quantiles: Any) -> Doubles:
        """Quantiles of each target, given each row. They never cross.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        quantiles : float, or array of shape (n_quantiles,)
            Levels between 0 and 1, such as [0.05, 0.95] for a 90% interval. With several targets
            they come from draws, so a level far in a tail takes longer, and 1e-4 is the furthest.

        Returns
        -------
        float64 array of shape (n_rows, n_quantiles), or (n_rows, n_targets, n_quantiles)
            Values that the target can take: whole numbers for a count, say.
        """
        levels = np.atleast_1d(finite_reals("quantiles", quantiles))
        if levels.ndim > 1 or not len(levels) or levels.min() <= 0 or levels.max() >= 1:
            raise ValueError(f"quantiles must be levels above 0 and below 1; got {quantiles!r}.")
        with self._prediction(X) as prediction:
            return _squeezed(prediction.quantiles(levels))

    def log_density(self, X: Any, y: Any) -> Doubles:
        """log p(y | X) for each row, in y's own units, and jointly for several targets.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : array of shape (n_rows,) or (n_rows, n_targets)
            With its columns in the order that ``fit`` had them in, or under the same names.

        Returns
        -------
        float64 array of shape (n_rows,)
            For a target in steps of 1, such as a count, that is its log-probability.
        """
        with self._prediction(X) as prediction:
            targets, n_targets = finite_reals("y", self._targets(y)), len(prediction.targets)
            _check_lengths(prediction.features, targets)
            if targets.shape[1] != n_targets:
                raise ValueError(f"y has {targets.shape[1]} columns, but fit had {n_targets}.")
            names = self._state()[2] if len(self._state()) > 2 else None
            return prediction.log_densities(in_fitted_order("y", y, targets, names))

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Doubles:
        """Draw the targets given each row, jointly and independently of all other draws.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        n_samples : int, default=1
            Draws for each row.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        float64 array of shape (n_rows, n_samples), or (n_rows, n_targets, n_samples)
        """
        check_count("n_samples", n_samples)
        with self._prediction(X) as prediction:
            return _squeezed(prediction.draws(n_samples, generator(random_state)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _n_targets(self) -> int:
        _, *count = self._state()  # a file of format 2 has none
        return int(count[0]) if count else 1


def _kind_of(target: Doubles) -> str:
    """Always a number. Left to itself, a column of whole floats finds its grid, but one of one or
    two values would be taken for labels."""
    distinct = np.unique(target)
    if not are_whole(distinct):
        return "real"
    return "integer" if len(distinct) <= 2 else "auto"


def _squeezed(answers: Doubles) -> Doubles:
    """Without the axis of the targets, if there is only one"""
    return answers[:, 0] if answers.shape[1] == 1 else answers


def _check_lengths(features: Table, targets: Array) -> None:
    if len(targets) != features.n_rows:
        raise ValueError(f"X has {features.n_rows} rows, but y has {len(targets)}.")
