"""The NADEOutlierDetector estimator."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from nade._columns.blur import Blur
from nade._columns.features import features_of
from nade._columns.schema import Columns, EncodedRows
from nade._data.tables import Table
from nade._estimators.autoregressive import model_of, reader_of
from nade._estimators.base import without_weightless
from nade._estimators.jobs.base import Job
from nade._estimators.nade import NADE
from nade._inference.cross_fitting import CrossFitted
from nade._inference.folds import N_FOLDS, deal
from nade._training.data import Data
from nade._training.dataset import Dataset
from nade._utils.arrays import Doubles, Indices
from nade._utils.options import check_number, draw_seed
from nade._utils.registry import stored
from nade._utils.threads import Workers

# Rows are copied, each copy with its own noise, until there are about so many, or so many of each.
NOISY_ROWS, MOST_COPIES = 9000, 20
EPOCHS, FEW_LABELS = 8, 12


@stored("NADEOutlierDetector")
class NADEOutlierDetector(OutlierMixin, Job):
    """Flags the rows that a density, blurred by noise, finds least likely.

    Three densities each leave out a third of the rows. A hash of a row's values says which
    one scores it, and a training row's is the one that did not train on it. So the threshold is
    fair, and nothing is stored for each row.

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

    See Also
    --------
    NADE.explain : Which cell of a row is odd.
    sklearn.ensemble.IsolationForest : A detector with the same methods.

    References
    ----------
    Uria, Côté, Gregor, Murray and Larochelle, "Neural autoregressive distribution estimation", JMLR
    17, 2016.

    Examples
    --------
    >>> import numpy as np, nade
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:, 1] += 3 * X[:, 0]
    >>> quick = nade.NADE(4, max_iter=2, early_stopping=False)
    >>> detector = nade.NADEOutlierDetector(quick, random_state=0).fit(X)
    >>> detector.predict([[1, 3], [2, -6]]).tolist()
    [1, -1]
    """

    def __init__(
        self, estimator: Any = None, *, contamination: float = 0.01, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Learn what ordinary rows are like.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Each row's weight, in the densities and in the share that ``contamination`` sets.

        Returns
        -------
        self
        """
        check_number("contamination", self.contamination, above=0)
        if self.contamination > 0.5:
            raise ValueError(f"contamination must be at most 0.5; got {self.contamination!r}.")
        reader, rng = reader_of(self._template()), np.random.default_rng(self._seed())
        reader.check_options()
        table, weights = without_weightless(reader.read(reader.options.columns, X), sample_weight)
        if table.n_rows < N_FOLDS:
            raise ValueError(f"A threshold needs {N_FOLDS} rows; got n_samples = {table.n_rows}.")
        weights = weights if weights is not None and np.ptp(weights) else None
        cross_fitted = self._cross_fit(reader.infer(table), table, weights, rng)
        with Workers(self._template().n_jobs) as workers:
            scores = cross_fitted.score(table, None, workers)
        if weights is None:
            offset = np.quantile(scores, self.contamination)
        else:
            offset = np.quantile(scores, self.contamination, method="inverted_cdf", weights=weights)
        self._fitted = cross_fitted, float(offset)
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
        return self._ask(CrossFitted.score, X)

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
        """How surprising each cell is, given all the others, to the density that scores its row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        float64 array of shape (n_rows, n_columns)
            As for ``NADE.explain``. A time has that of its oddest cycle, or of its lag.
        """
        return self._ask(CrossFitted.explain, X)

    @property
    def offset_(self) -> float:
        """The score below which a row is flagged."""
        return float(self._state()[1])

    @property
    def columns_(self) -> Columns:
        """Each column's kind, labels and scale."""
        columns: Columns = self._state()[0].columns
        return columns

    def _default(self) -> NADE:
        return NADE(l1=2.0, tol=0.02)

    def _ask(self, question: Callable[..., Doubles], X: Any) -> Doubles:
        cross_fitted, density = self._state()[0], self._template()
        reader = reader_of(density)
        table = reader.read(cross_fitted.columns, X)
        with Workers(density.n_jobs) as workers:
            return question(cross_fitted, table, reader.on_unknown, workers)

    def _cross_fit(
        self, columns: Columns, table: Table, weights: Doubles | None, rng: np.random.Generator
    ) -> CrossFitted:
        # Each of a tally's rows stands for several observations, of which only one is left out.
        is_tally = Data.weighted(EncodedRows(columns, table, None), weights).is_tally
        mass = np.ones(table.n_rows) if weights is None else weights
        blur, is_image = None, reader_of(self._template()).pools_columns
        if not is_image and any(column.is_numeric for column in columns):
            encoded = columns.encode(table.take(slice(None)))
            blur = Blur(columns, features_of(columns, encoded.rows))
            fit = self._blurred_fit(blur, blur.values(encoded), mass, rng)
        else:
            fit = partial(self._fit_as_they_are, Dataset.of(columns, table))
        folds, salt = deal(CrossFitted(columns, blur).keys(table), rng)
        members = []
        for fold in range(N_FOLDS):
            left_out = (folds == fold) * (1 if is_tally else mass)
            members.append(model_of(fit(mass - left_out, left_out, fold, rng)))
        return CrossFitted(columns, blur, salt).with_members(members, table, folds)

    def _fit_as_they_are(
        self,
        dataset: Dataset,
        weights: Doubles,
        left_out: Doubles,
        fold: int,
        rng: np.random.Generator,
    ) -> Any:
        member = self._unfitted(draw_seed(rng), columns=dataset.columns, handle_unknown="score")
        return member.fit(dataset.fold(weights, left_out > 0))

    def _blurred_fit(
        self, blur: Blur, values: Doubles, mass: Doubles, rng: np.random.Generator
    ) -> Callable[..., Any]:
        n_copies = min(NOISY_ROWS / len(values), MOST_COPIES)
        options: dict[str, Any] = {
            "columns": blur.matrix_columns(blur.noisy(values, mass, n_copies, rng)),
            "context": [0, *(1 + np.flatnonzero(blur.is_context)).tolist()],
            "bounds": None,
            "handle_unknown": "score",
        }
        if self.estimator is None:
            options |= _for_blurred(blur.columns, len(values))
        settings = reader_of(self._template()).options
        is_ordered = not (isinstance(settings.ordering, str) and settings.ordering == "any")

        def fit(weights: Doubles, left_out: Doubles, fold: int, rng: np.random.Generator) -> Any:
            ordering = {"ordering": _ordering(blur, fold, rng)} if is_ordered else {}
            member = self._unfitted(draw_seed(rng), **options, **ordering)
            stops = reader_of(member).options.early_stopping
            held_out = blur.noisy(values, left_out, n_copies / 3, rng) if stops else None
            return member.fit(blur.noisy(values, weights, n_copies, rng), X_val=held_out)

        return fit


def _for_blurred(columns: Columns, n_rows: int) -> dict[str, Any]:
    """Blurred numbers have no fine structure, so a small density learns them in a few epochs. No
    noise touches labels, and many need direct connections and more epochs."""
    n_hidden = int(np.clip(2 ** round(math.log2(n_rows) / 2), 32, 256))
    sizes = (
        columns.items[j].n_outcomes for j in columns.modelled if not columns.items[j].is_numeric
    )
    if sum(size for size in sizes if size > 2) > FEW_LABELS:
        return {"n_hidden": max(n_hidden, 64), "l1": 1.0}
    return {
        "n_hidden": n_hidden,
        "direct": False,
        "l1": 1.0,
        "early_stopping": False,
        "max_iter": EPOCHS,
    }


def _ordering(blur: Blur, fold: int, rng: np.random.Generator) -> list[int]:
    """A reading is judged given its hour. The order of the rest decides which bears a surprise."""
    is_cycle = np.array([feature.period > 0 for feature in blur.features])
    rest = np.flatnonzero(~blur.is_context & ~is_cycle)
    first = np.flatnonzero(blur.is_context), np.flatnonzero(~blur.is_context & is_cycle)
    order = np.concatenate([*first, (rest, rest[::-1], rng.permutation(rest))[fold]])
    return [0, *(1 + order).tolist()]
