"""The NADEImputer estimator."""

from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nade._columns.schema import Columns
from nade._data import frames
from nade._data.tables import SelectedColumns, as_table
from nade._estimators.deep import DeepNADE
from nade._estimators.jobs.base import Job
from nade._estimators.trained import encode, train
from nade._utils.options import check_choice
from nade._utils.registry import stored

# With at most so many columns a weak penalty serves, and needs no search. With under so many rows
# for each the network is small, as a wide one would stop before it had ruled out far clusters.
NARROW, ROWS_PER_COLUMN = 16, 1500
# Few validation rows rank close epochs by chance, while a cluster that the rest of a row rules out
# keeps growing less likely. So later weights are kept unless they lose about 2 nats on those rows.
SLACK = 20.0


@stored("NADEImputer")
class NADEImputer(OneToOneFeatureMixin, TransformerMixin, Job):
    """Fills each missing value from its distribution given the rest of its row.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Defaults to a ``DeepNADE``, which fills a row in one pass.
    sample_posterior : bool, default=False
        Whether each row's missing values get one joint draw, in place of their means and likeliest
        labels.
    random_state : int, Generator or RandomState, optional
        Seeds the fit and the draws. With an int, every ``transform`` makes the same draws.

    Attributes
    ----------
    estimator_ : NADE, NADEEnsemble or DeepNADE
        The fitted density.

    See Also
    --------
    NADE.impute : The same, from a density that is already fitted.
    sklearn.impute.IterativeImputer : A regression for each column in turn.

    References
    ----------
    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> chances = np.repeat([0.1, 0.9], 100)[:, None]  # three bits that mostly agree
    >>> X = np.random.default_rng(0).random((200, 3)) < chances
    >>> imputer = nade.NADEImputer(nade.NADE(4, tol=0.1), random_state=0).fit(X)
    >>> imputer.transform([[1, np.nan, 1], [np.nan, 0, 0]]).tolist()
    [[1.0, 1.0, 1.0], [0.0, 0.0, 0.0]]
    """

    def __init__(
        self, estimator: Any = None, *, sample_posterior: bool = False, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Learn the distribution of the rows of X, which may have missing values.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            As for ``NADE.fit``.

        Returns
        -------
        self
        """
        check_choice("sample_posterior", self.sample_posterior, (True, False))
        density, table = self._unfitted(self._seed()), as_table(X)
        if self.estimator is not None:
            density.fit(table, None, sample_weight)
        else:
            if table.n_columns <= NARROW:
                has_few_rows = table.n_rows < ROWS_PER_COLUMN * table.n_columns
                density.set_params(hidden_layer_sizes=(64, 64) if has_few_rows else "auto", l1=0.2)
            train(density, lambda: encode(density, table, sample_weight), SLACK)
        self._fitted = density
        return self

    def transform(self, X: Any) -> Any:
        """Fill the missing values of X.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        A copy of X, of its type and dtypes, in which no cell that was present has changed. With
        ``match_columns="name"`` it has the fitted columns alone, in their order. After
        ``set_output`` it has them all, and an ignored column that X lacks is empty.
        """
        density, draw = self._state(), bool(self.sample_posterior)
        filled = density.impute(X, self._seed() if draw else 0, draw=draw)
        if self.columns_.form.is_frame:
            filled = _in_order(filled, self.columns_.names)
        library = self._output() or get_config()["transform_output"]
        # scikit-learn would convert another library's frame by way of objects, and drop its zones.
        if library == "pandas" and hasattr(filled, "to_pandas"):
            filled = filled.to_pandas()
        return filled if library == "default" else _at_full_width(filled, self.columns_, library)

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
        return DeepNADE(tol=0.02)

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


def _at_full_width(X: Any, columns: Columns, library: str) -> Any:
    """``set_output`` needs a column for each name, and X may lack those that are ignored."""
    if isinstance(X, list) and columns.form.is_frame:
        return [{name: record.get(name) for name in columns.names} for record in X]
    table = columns.check(X, by_name=True)
    if table.n_columns == as_table(X).n_columns:
        return X
    assert isinstance(table, SelectedColumns)
    module = import_module(library)
    frame = module.DataFrame(X)
    for j in (j for j, source in enumerate(table.sources) if source is None):
        if library == "pandas":
            frame.insert(j, columns.names[j], np.nan, allow_duplicates=True)
        else:
            frame.insert_column(j, module.Series(str(columns.names[j]), [None] * len(frame)))
    return frame
