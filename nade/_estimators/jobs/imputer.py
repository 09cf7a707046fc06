"""The NADEImputer estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nade._columns.schema import Columns
from nade._estimators.deep import DeepNADE
from nade._estimators.jobs.base import Job
from nade._utils.options import check_choice
from nade._utils.storage import stored


@stored("NADEImputer")
class NADEImputer(OneToOneFeatureMixin, TransformerMixin, Job):
    """Fills each gap from its distribution given the rest of its row.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Defaults to ``DeepNADE()``, which fills a row in one pass.
    sample_posterior : bool, default=False
        Whether each row's gaps get one joint draw, in place of their means and likeliest labels.
    random_state : int, Generator or RandomState, optional
        Seeds the fit and the draws. With an int, every ``transform`` makes the same draws.

    Attributes
    ----------
    estimator_ : NADE, NADEEnsemble or DeepNADE
        The fitted density.
    """

    def __init__(
        self, estimator: Any = None, *, sample_posterior: bool = False, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn the distribution of the rows of X, which may have gaps.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored

        Returns
        -------
        self
        """
        check_choice("sample_posterior", self.sample_posterior, (True, False))
        self._fitted = self._unfitted(self._seed()).fit(X)
        return self

    def transform(self, X: Any) -> Any:
        """Fill the gaps of X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        A copy of X, of its type and dtypes, in which no cell that was present has changed
        """
        density, draw = self._state(), bool(self.sample_posterior)
        return density.impute(X, self._seed() if draw else 0, draw=draw)

    @property
    def estimator_(self) -> Any:
        """The fitted density."""
        return self._state()

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        columns: Columns = self._state().columns_
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [np.dtype(f).name for f in (float, np.float32)]
        return tags

    def _default(self) -> DeepNADE:
        return DeepNADE()
