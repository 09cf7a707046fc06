"""The NADEImputer estimator."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nade._columns.schema import Columns
from nade._data import frames
from nade._data.tables import as_table
from nade._estimators.deep import DeepNADE
from nade._estimators.jobs.base import Job
from nade._utils.options import check_choice
from nade._utils.registry import stored


@stored("NADEImputer")
class NADEImputer(OneToOneFeatureMixin, TransformerMixin, Job):
    """Fills each gap from its distribution given the rest of its row.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Defaults to ``DeepNADE()``, which fills a row in one pass.
    sample_posterior : bool, default=False
        Whether each row's missing values get one joint draw, in place of their means and likeliest
        labels.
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
        """Learn the distribution of the rows of X, which may have missing values.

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
        """Fill the missing values of X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        A copy of X, of its type and dtypes, in which no cell that was present has changed. With
        ``match_columns="name"`` it has the fitted columns alone, in their order.
        """
        density, draw = self._state(), bool(self.sample_posterior)
        filled = density.impute(X, self._seed() if draw else 0, draw=draw)
        if self.columns_.form.is_frame:
            filled = _in_order(filled, self.columns_.names)
        # scikit-learn would convert another library's frame by way of objects, and drop its zones.
        wants_pandas = (self._output() or get_config()["transform_output"]) == "pandas"
        return filled.to_pandas() if wants_pandas and hasattr(filled, "to_pandas") else filled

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

    def _output(self) -> str | None:
        """What ``set_output`` chose"""
        return getattr(self, "_sklearn_output_config", {}).get("transform")

    def _stored_fields(self, cls: Any) -> dict[str, Any]:
        return {**super()._stored_fields(cls), "output": self._output()}

    @classmethod
    def _from_stored(cls, options: dict[str, Any], fitted: Any, output: str | None = None) -> Self:
        imputer = super()._from_stored(options, fitted)
        imputer.set_output(transform=output)
        return imputer


def _in_order(X: Any, names: tuple[Any, ...]) -> Any:
    """Later steps go by position, and ``set_output`` renames by it."""
    if isinstance(X, list):
        return [{name: record[name] for name in names if name in record} for record in X]
    own = as_table(X).names
    if own is None or len(own) == 1 or own == names:
        return X
    kept = [name for name in names if name in own]
    return X.select(kept) if frames.container_of(X) in ("pyarrow", "pyarrow batch") else X[kept]
