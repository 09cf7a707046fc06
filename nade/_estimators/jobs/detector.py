"""The NADEOutlierDetector estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from nade._columns.blur import Blur
from nade._columns.schema import Columns
from nade._data.tables import Table, as_table
from nade._estimators.autoregressive import model_of, reader_of
from nade._estimators.jobs.base import Job
from nade._estimators.nade import NADE
from nade._inference.cross_fitting import CrossFitted
from nade._utils.arrays import Doubles, Indices
from nade._utils.options import check_number, draw_seed
from nade._utils.registry import stored
from nade._utils.threads import Workers

N_FOLDS = 3
# Rows are copied, each copy with its own noise, until there are about so many, or so many of each.
NOISY_ROWS, MOST_COPIES = 9000, 60


@stored("NADEOutlierDetector")
class NADEOutlierDetector(OutlierMixin, Job):
    """Flags the rows that a density, blurred by noise, finds least likely.

    Three densities each leave out a third of the rows. A training row is scored by the one that
    did not train on it, and so sets the threshold fairly. Any other row gets their mean.

    Parameters
    ----------
    estimator : NADE, NADEEnsemble or DeepNADE, optional
        The density to fit. Defaults to a ``NADE`` that stops early.
    contamination : float, default=0.01
        The share of rows like the training rows to flag, above 0 and at most 0.5.
    random_state : int, Generator or RandomState, optional
        Seeds the folds, the noise and the fits.

    Attributes
    ----------
    offset_ : float
        The score below which a row is flagged.
    """

    def __init__(
        self, estimator: Any = None, *, contamination: float = 0.01, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn what ordinary rows are like.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored

        Returns
        -------
        self
        """
        check_number("contamination", self.contamination, above=0)
        if self.contamination > 0.5:
            raise ValueError(f"contamination must be at most 0.5; got {self.contamination!r}.")
        table, rng = as_table(X), np.random.default_rng(self._seed())
        if table.n_rows < N_FOLDS:
            raise ValueError(f"A threshold needs {N_FOLDS} rows; got n_samples = {table.n_rows}.")
        sharp = self._unfitted(draw_seed(rng)).fit(table)
        with Workers(sharp.n_jobs) as workers:
            cross_fitted = self._cross_fit(table, sharp.columns_, rng, workers)
            scores = cross_fitted.score(table, None, workers)
        self._fitted = sharp, cross_fitted, float(np.quantile(scores, self.contamination))
        return self

    def score_samples(self, X: Any) -> Doubles:
        """How ordinary each row is: lower is odder, whatever the units of its columns.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        sharp, cross_fitted, _ = self._state()
        reader = reader_of(sharp)
        table = reader.read(sharp.columns_, X)
        with Workers(sharp.n_jobs) as workers:
            scores: Doubles = cross_fitted.score(table, reader.on_unknown, workers)
        return scores

    def decision_function(self, X: Any) -> Doubles:
        """``score_samples`` less ``offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Indices:
        """-1 for an outlier, and 1 for an ordinary row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        int array of shape (n_rows,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Doubles:
        """How surprising each cell is, given all the others, under a density with no blur.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            As for ``NADE.explain``.
        """
        surprises: Doubles = self._state()[0].explain(X)
        return surprises

    @property
    def offset_(self) -> float:
        """The score below which a row is flagged."""
        return float(self._state()[2])

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        columns: Columns = self._state()[0].columns_
        return columns

    def _default(self) -> NADE:
        return NADE(l1=2.0, tol=0.02)

    def _cross_fit(
        self, table: Table, columns: Columns, rng: np.random.Generator, workers: Workers
    ) -> CrossFitted:
        folds, blur = rng.permutation(table.n_rows) % N_FOLDS, None
        reader = reader_of(self._template())
        settings = reader.options
        if not reader.pools_columns and any(column.is_numeric for column in columns):
            blur = Blur.of(columns, rows := columns.encode(table.take(slice(None))).rows)
        members = []
        for fold in range(N_FOLDS):
            parts = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            if blur is None:
                options: dict[str, Any] = {"columns": columns}
                inside, outside = (table.take(part) for part in parts)
            else:
                # The view comes first. The order of the rest decides which cell bears a surprise.
                variables = np.arange(rows.shape[1]) + 1
                order = (variables, variables[::-1], rng.permutation(variables))[fold]
                options = {"columns": blur.kinds, "bounds": None, "ordering": [0, *order.tolist()]}
                if isinstance(settings.ordering, str) and settings.ordering == "any":
                    del options["ordering"]
                n_copies = min(NOISY_ROWS / table.n_rows, MOST_COPIES)
                inside = as_table(blur.noisy(rows[parts[0]], n_copies, rng))
                outside = as_table(blur.noisy(rows[parts[1]], n_copies / 3, rng))
            member = self._unfitted(draw_seed(rng), handle_unknown="score", **options)
            members.append(model_of(member.fit(inside, X_val=outside)))
        return CrossFitted.of(columns, blur, tuple(members), table, folds, workers)
