"""The Bayesian Bernoulli mixture estimator."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import ClassifierTags

from nade._columns.discovery.inference import infer_columns
from nade._columns.schema import Columns, EncodedRows
from nade._data.tables import as_table
from nade._estimators.base import Density, Estimator, without_weightless
from nade._training.data import Data
from nade._utils.arrays import Doubles
from nade._utils.options import check_count, check_jobs, check_number, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user
from nade.meanfield._ascent import Ascent, Progress
from nade.meanfield._posterior import Components

ON_UNKNOWN = "A BernoulliMixture knows two values in each column, and no missing values."


@stored("meanfield.Fitted")
@dataclass(frozen=True)
class FittedMixture:
    columns: Columns
    progress: Progress


@stored("meanfield.BernoulliMixture")
class BernoulliMixture(Density, DensityMixin, Estimator):
    """A Bayesian mixture of independent binary columns, by stochastic variational inference.

    Each step follows the natural gradient E_q[eta] - lambda of the evidence lower bound (ELBO).
    Scores and samples are exact for the predictive distribution of the approximate posterior,
    which is the mixture with ``weights_`` and ``means_``.

    Parameters
    ----------
    n_components : int, default=2
        Those that the data does not need are left with almost no weight.
    weight_prior : float, default=1
        The concentration of the symmetric Dirichlet prior on the mixing weights.
    mean_prior : float, default=0.05
        Each mean has the prior Beta(mean_prior, mean_prior). Below 1 it favours means near 0 and 1.
    step_size : "auto" or float in (0, 1], default="auto"
        The share of the natural gradient taken in each step. "auto" is 1, the coordinate update,
        when ``fit`` has a single batch. Otherwise it falls as the number of steps to the -0.6.
    batch_size : int, default=65536
        The most rows in one step. The noise of small batches empties the rarer components.
    total_samples : float, optional
        The number of rows in the data that ``partial_fit`` gets pieces of. Without it every row
        counts as new, so give it if rows will come more than once.
    max_iter : int, default=500
        The most epochs in ``fit``.
    tol : float, default=1e-3
        ``fit`` stops when an epoch changes the ELBO by less than this, in nats per row.
    binarize : float, optional
        Reads every value above it as 1 and every other as 0. Samples are then 0 and 1.
    n_jobs : int, optional
        Threads for each call. None is 1, and -1 is all cores. Results do not depend on it.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, and not ``sample``.

    Attributes
    ----------
    weights_, means_, lower_bounds_, n_iter_, converged_, columns_
        See each.

    See Also
    --------
    nade.NADE : A better density of the same rows, without clusters.
    sklearn.mixture.BayesianGaussianMixture : Its counterpart for real numbers.

    References
    ----------
    Hoffman, Blei, Wang and Paisley, "Stochastic variational inference", JMLR 14, 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from nade.meanfield import BernoulliMixture
    >>> X = np.repeat([[0, 0, 0, 0], [1, 1, 1, 1]], [30, 70], axis=0)
    >>> mixture = BernoulliMixture(2, random_state=0).fit(X)
    >>> np.sort(mixture.weights_).round(1).tolist()
    [0.3, 0.7]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        weight_prior: float = 1.0,
        mean_prior: float = 0.05,
        step_size: float | str = "auto",
        batch_size: int = 65536,
        total_samples: float | None = None,
        max_iter: int = 500,
        tol: float = 1e-3,
        binarize: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.weight_prior = weight_prior
        self.mean_prior = mean_prior
        self.step_size = step_size
        self.batch_size = batch_size
        self.total_samples = total_samples
        self.max_iter = max_iter
        self.tol = tol
        self.binarize = binarize
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Approximate the posterior given the rows of X. On any failure the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Each column holds 0 and 1, or any other two values.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Whole numbers count repetitions of a row. Any others are relative weights.

        Returns
        -------
        self
        """
        ascent, rng = self._ascent(), generator(self.random_state)
        columns, data = self._read(X, sample_weight, None)
        with Workers(self.n_jobs) as workers:
            progress = ascent.fit(data, rng, workers)
        if not progress.converged:
            warn_user(
                f"The ELBO had not settled after max_iter={self.max_iter} epochs. Raise max_iter "
                "or tol.",
            )
        self._fitted = FittedMixture(columns, progress)
        return self

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Take a step for each batch of X. The first call fixes the columns.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.

        Returns
        -------
        self
        """
        ascent, rng = self._ascent(), generator(self.random_state)
        with self._training_lock(), Workers(self.n_jobs) as workers:
            previous: FittedMixture | None = getattr(self, "_fitted", None)
            for name, changed in (
                ("n_components", previous and len(self.weights_) != self.n_components),
                ("binarize", previous and previous.columns.binarize != self.binarize),
            ):
                if changed:
                    raise ValueError(
                        f"{name} differs from the fitted model's. Change it back, or call fit."
                    )
            columns, data = self._read(X, sample_weight, previous.columns if previous else None)
            progress = previous.progress if previous else ascent.start(data, rng)
            self._fitted = FittedMixture(columns, ascent.extend(progress, data, rng, workers))
        return self

    def score_samples(self, X: Any) -> Doubles:
        """The log-probability of each row under the predictive distribution, in nats.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        components, rows = self._predictive_for(X)
        with Workers(self.n_jobs) as workers:
            return components.score(rows, workers)

    def predict_proba(self, X: Any) -> Doubles:
        """The probability that each component drew each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_components)
        """
        components, rows = self._predictive_for(X)
        shares = np.empty((len(rows), len(components.biases)))
        with Workers(self.n_jobs) as workers:
            components.score(rows, workers, shares)
        return shares

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw independent rows from the predictive distribution.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional
            Without one, every call draws new rows.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_samples, n_columns)
            In the form that ``fit`` was given.
        """
        fitted, rng = self._state(), generator(random_state)
        check_count("n_samples", n_samples)
        return fitted.columns.decode(fitted.progress.posterior.sample(n_samples, rng))

    @property
    def weights_(self) -> Doubles:
        """The posterior mean of the mixing weights, of shape (n_components,)."""
        return self._progress().posterior.mean_weights()

    @property
    def means_(self) -> Doubles:
        """The posterior mean of p(a column's second label), as (n_components, n_columns)."""
        return self._progress().posterior.mean_means()

    @property
    def lower_bounds_(self) -> Doubles:
        """The ELBO per row before each epoch of ``fit``. With batches, their mean estimate."""
        return np.array(self._progress().lower_bounds)

    @property
    def n_iter_(self) -> int:
        """The number of epochs that were run."""
        return self._progress().n_iter

    @property
    def converged_(self) -> bool:
        """Whether ``tol`` ended the fit."""
        return self._progress().converged

    @property
    def columns_(self) -> Columns:
        """Each column's name and two labels."""
        columns: Columns = self._state().columns
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Not a classifier, but scikit-learn's sparse checks read this tag of any estimator that
        # has predict_proba, to learn whether it gives more than two columns.
        tags.classifier_tags = ClassifierTags(multi_class=bool(self.n_components != 2))
        return tags

    def _progress(self) -> Progress:
        progress: Progress = self._state().progress
        return progress

    def _ascent(self) -> Ascent:
        check_jobs(self.n_jobs)
        if self.binarize is not None:
            check_number("binarize", self.binarize)
        return Ascent(**{field.name: getattr(self, field.name) for field in fields(Ascent)})

    def _read(self, X: Any, sample_weight: Any, known: Columns | None) -> tuple[Columns, Data]:
        table, weights = without_weightless(as_table(X), sample_weight)
        columns = known or infer_columns(table, "binary", self.binarize)
        rows = EncodedRows(columns, columns.check(table), ON_UNKNOWN).checked()
        if weights is None:
            return columns, Data.weighted(rows, None)
        # Against a prior the number of repetitions matters, and not only their ratios.
        if weights.max() >= 2**53 or np.any(weights % 1):
            weights = weights / weights.max()
            weights /= weights.mean()
        return columns, Data(rows, np.arange(len(weights)), weights, is_tally=True)

    def _predictive_for(self, X: Any) -> tuple[Components, EncodedRows]:
        fitted = self._state()
        rows = EncodedRows(fitted.columns, fitted.columns.check(X), ON_UNKNOWN)
        return fitted.progress.posterior.predictive, rows
