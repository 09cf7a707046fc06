"""The NADE estimator."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator

from nade import _metric, _textbook
from nade._arrays import Array, Doubles, Reals
from nade._base import Autoregressive, check_weights, without_weightless
from nade._columns.inference import infer_columns
from nade._columns.schema import Columns, EncodedRows
from nade._columns.tables import Table, as_table
from nade._fitting import History, Trainer, Validator, real_dtype, training_data, validator
from nade._model import Model
from nade._network import Network
from nade._options import check_choice, check_jobs, check_number, finite_reals, generator
from nade._solvers.data import Source
from nade._solvers.training import Run
from nade._storage import stored
from nade._threads import Workers
from nade._warnings import warn_user

# partial_fit cannot know how many rows will come, so it sizes the network for at least this many.
EXPECTED_STREAM = 10_000


@stored("Fitted")
@dataclass(frozen=True)
class Fitted:
    model: Model
    history: History

    @property
    def network(self) -> Network:
        return self.model.networks[0]


@stored("NADE")
class NADE(Autoregressive):
    """A neural autoregressive distribution estimator, with exact scores and exact samples.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        Hidden units. "auto" grows with the numbers of rows and columns, from 64 to 768.
    solver : {"auto", "natural", "adam"}, NaturalGradient or Adam, default="auto"
        "auto" is natural gradient.
    ordering : {"auto", "random"} or list of columns, default="auto"
        The order of the conditionals. "auto" is the table's own.
    direct : bool or "auto", default="auto"
        Connections from each column straight to all later ones. "auto" has them up to about
        2,000 columns.
    tied : bool, default=False
        Whether U is W transposed. Binary columns only.
    columns : str, list, dict or a fitted ``columns_``, default="auto"
        The kind of all columns, of each, or of some by name: "auto", "binary", "categorical",
        "integer" or "real".
    binarize : float, optional
        Reads every value above it as 1 and every other as 0. Samples are then 0 and 1.
    handle_unknown : {"score", "error"}, default="score"
        Whether a label or a gap never seen in training gets a low score or raises ValueError.
    dtype : {"float32", "float64"}, default="float32"
        Of the weights. Scores are summed in float64 either way.
    l1 : float or "auto", default="auto"
        The L1 penalty on the weights, against the log-likelihood summed over rows. "auto"
        searches for it on the validation rows, from a start that grows with the rows.
    batch_size : int or "auto", default="auto"
        Rows in a step. "auto" grows with the root of their number, from 16 to 1,024.
    max_iter : int, default=1000
        The most epochs, those of the search for ``l1`` included.
    early_stopping : bool, default=True
        Stop when the validation score stalls, and keep the best weights. If False, train on
        every row for exactly ``max_iter`` epochs.
    validation_fraction : float, default=0.1
        The share of rows held out for early stopping when ``fit`` gets no ``X_val``.
    tol : float, default=1e-3
        The least gain in validation score that counts, in standard deviations of a row's score.
    warm_start : bool, default=False
        Whether ``fit`` goes on from the current weights and columns.
    n_jobs : int, optional
        Threads for each call. None is 1, and -1 is all cores. Results do not depend on it.
    verbose : int, default=0
        Shows a progress bar if not 0.
    random_state : int, Generator or RandomState, optional
        Seeds the fit, and not ``sample``.

    Attributes
    ----------
    columns_ : sequence
        Each column's kind, labels and scale.
    ordering_, parameters_ : array
        The order of the conditionals, and a flat copy of the weights.
    validation_scores_ : array
        The mean log-probability of the validation rows after each epoch.
    n_iter_ : int
        The epochs that were run.
    converged_ : bool
        Whether early stopping ended the fit.
    l1_ : float
        The penalty that was chosen.
    """

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        solver: Any = "auto",
        ordering: Any = "auto",
        direct: bool | str = "auto",
        tied: bool = False,
        columns: Any = "auto",
        binarize: float | None = None,
        handle_unknown: str = "score",
        dtype: Any = "float32",
        l1: float | str = "auto",
        batch_size: int | str = "auto",
        max_iter: int = 1000,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        tol: float = 1e-3,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.solver = solver
        self.ordering = ordering
        self.direct = direct
        self.tied = tied
        self.columns = columns
        self.binarize = binarize
        self.handle_unknown = handle_unknown
        self.dtype = dtype
        self.l1 = l1
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: object = None, sample_weight: Any = None, X_val: Any = None) -> Self:
        """Learn the distribution of the rows of X. On any failure the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            Whole numbers count repetitions of a row. Any others are relative weights.
        X_val : like X, optional
            Validation rows, in place of a share of X.

        Returns
        -------
        self
        """
        trainer = self._trainer()
        table, weights = without_weightless(as_table(X), sample_weight)
        columns = self._columns_for(table, trainer, self._warm(), weights)
        held_out = None if X_val is None else validator(columns, X_val, self._refusal())
        return self._train(trainer, columns, training_data(columns, table, weights), held_out)

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on X. The first call fixes the columns, unless ``columns`` does.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.

        Returns
        -------
        self
        """
        trainer, previous = self._trainer(), getattr(self, "_fitted", None)
        table, weights = without_weightless(as_table(X), sample_weight)
        columns = self._columns_for(table, trainer, previous, weights)
        data = training_data(columns, table, weights)
        history = previous.history if previous else History()
        run: Run | None = getattr(self, "_run", None)
        if run is not None and run.settings == trainer.settings:
            run = run.fork()
        else:
            rng, n_rows = generator(self.random_state), max(data.size, EXPECTED_STREAM)
            start = (
                previous.network if previous else trainer.first_network(columns, data, n_rows, rng)
            )
            run = Run(start, trainer.settings, rng, history.n_steps)
        with Workers(self.n_jobs) as workers:
            network, history = trainer.one_epoch(run, data, history, workers)
        self._publish(columns, network, history, run)
        return self

    @classmethod
    def from_weights(
        cls,
        W: Any,
        U: Any,
        b: Any,
        c: Any,
        V: Any = None,
        offset: Any = None,
        ordering: Any = None,
        **options: Any,
    ) -> Self:
        """The model of 0/1 rows v with p(v_i = 1 | earlier) = sigmoid(b_i + U[i] h + V[i] v), where
        h = sigmoid(c + the sum over earlier columns j of W[:, j] (v_j - offset_j)).

        Parameters
        ----------
        W : array of shape (H, D)
            From the columns to the hidden units.
        U : array of shape (D, H) or None
            From the hidden units to the outputs. None ties it to W transposed.
        b : array of shape (D,)
            The outputs' biases.
        c : array of shape (H,)
            The hidden units' biases.
        V : array of shape (D, D), optional
            V[i, j] is read only where column j comes before column i.
        offset : array of shape (D,), optional
            Defaults to 0. Scoring is fastest where it is each column's commoner value.
        ordering : array of shape (D,), optional
            The columns, first to last. Every other array is indexed by column, not by this order.
        **options
            Of NADE. Here ``handle_unknown`` defaults to "error".

        Returns
        -------
        NADE
        """
        estimator = cls(**{"handle_unknown": "error", "tied": U is None, **options})
        columns, network = _textbook.from_weights(
            W, U, b, c, V, offset, ordering, estimator.tied, real_dtype(estimator.dtype)
        )
        layout = network.layout
        shape = {"n_hidden": layout.n_hidden, "direct": layout.direct}
        estimator.set_params(**{**shape, **options})
        estimator._trainer().check_continues(network, columns)
        if ordering is not None:
            estimator.ordering = layout.order.tolist()
        columns = replace(columns, binarize=estimator.binarize)
        estimator._publish(columns, network, History())
        return estimator

    def to_weights(self) -> dict[str, Array | None]:
        """The arguments of ``from_weights`` that give this model. Binary columns only.

        Returns
        -------
        dict
            W, U, b, c, V, offset and ordering. A 1 is the second of a column's two labels.
            Options, such as ``tied`` and ``dtype``, are not among them.
        """
        fitted = self._state()
        return _textbook.to_weights(fitted.model.columns, fitted.network)

    def with_parameters(self, theta: Any) -> Self:
        """A copy of this model with other parameters.

        Parameters
        ----------
        theta : array shaped like ``parameters_``

        Returns
        -------
        NADE
        """
        fitted = self._state()
        theta = finite_reals("theta", theta, fitted.network.theta.dtype)
        other = copy.copy(self)
        other._publish(fitted.model.columns, Network(fitted.network.layout, theta), fitted.history)
        return other

    def gradient(self, X: Any, sample_weight: Any = None) -> Doubles:
        """The gradient of the mean over rows of sample_weight * log p.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        sample_weight : array of shape (n_rows,), optional
            May be negative.

        Returns
        -------
        float64 array shaped like ``parameters_``
        """
        network, rows, weights = self._weighted_rows(X, sample_weight, signed=True)
        return _metric.gradient(network, rows, weights, self.n_jobs)

    def fisher(self, X: Any, sample_weight: Any = None) -> "LinearOperator[np.float64]":
        """The Fisher matrix averaged over the rows of X, as exact products with vectors.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        sample_weight : array of shape (n_rows,), optional
            Each row's weight in the average.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            Symmetric, with a row and a column for each of ``parameters_``.
        """
        network, rows, weights = self._weighted_rows(X, sample_weight, signed=False)
        return _metric.fisher(network, rows.checked(), weights / weights.sum(), self.n_jobs)

    def natural_gradient(self, X: Any, sample_weight: Any = None, damping: float = 1e-3) -> Doubles:
        """(F + damping I)^-1 gradient, by preconditioned conjugate gradients.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        sample_weight : array of shape (n_rows,), optional
            As for ``gradient``. If none is negative they weight F too, as for ``fisher``;
            otherwise F counts all rows alike.
        damping : float, default=1e-3
            Larger values converge sooner, and bring the direction nearer to the gradient's.

        Returns
        -------
        float64 array shaped like ``parameters_``
        """
        check_number("damping", damping, least=0)
        network, rows, weights = self._weighted_rows(X, sample_weight, signed=True)
        return _metric.natural_gradient(network, rows.checked(), weights, damping, self.n_jobs)

    @property
    def parameters_(self) -> Reals:
        """A flat copy of the free parameters: c, W, U (unless tied), b and V. See docs/model.md."""
        return np.array(self._state().network.theta)

    @property
    def ordering_(self) -> Array:
        """The columns' names, or an array's positions, in the order of the conditionals."""
        fitted = self._state()
        columns, order = fitted.model.columns, fitted.network.layout.order
        if not columns.form.is_frame:
            return np.array(order)
        return np.fromiter((columns.names[j] for j in order), object)

    @property
    def validation_scores_(self) -> Doubles:
        """The mean log-probability of the validation rows after each epoch of ``fit``."""
        return np.array(self._state().history.validation_scores)

    @property
    def n_iter_(self) -> int:
        """The number of epochs that were run."""
        return int(self._state().history.n_iter)

    @property
    def converged_(self) -> bool:
        """Whether early stopping ended the fit."""
        return bool(self._state().history.converged)

    @property
    def l1_(self) -> float:
        """The strength of the penalty that the weights were last trained with."""
        return float(self._state().history.l1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.binarize is None
        return tags

    def _model(self) -> Model:
        model: Model = self._state().model
        return model

    def _handle_unknown(self) -> str:
        return self.handle_unknown

    def _trainer(self) -> Trainer:
        check_jobs(self.n_jobs)
        check_choice("warm_start", self.warm_start, (True, False))
        if self.binarize is not None:
            check_number("binarize", self.binarize)
        self._refusal()
        return Trainer(**{field.name: getattr(self, field.name) for field in fields(Trainer)})

    def _warm(self) -> Fitted | None:
        return getattr(self, "_fitted", None) if self.warm_start else None

    def _train(
        self, trainer: Trainer, columns: Columns, data: Source, held_out: Validator | None
    ) -> Self:
        previous, rng = self._warm(), generator(self.random_state)
        with Workers(self.n_jobs) as workers:
            start = previous.network if previous else None
            network, history = trainer.fit(columns, data, held_out, start, rng, workers)
        if self.early_stopping and not history.converged:
            warn_user(
                f"Training reached max_iter={self.max_iter} epochs before the validation score "
                "had settled. Raise max_iter for a better fit.",
            )
        self._publish(columns, network, history)
        return self

    def _columns_for(
        self,
        table: Table,
        trainer: Trainer,
        previous: Fitted | None,
        weights: Doubles | None = None,
    ) -> Columns:
        if previous is None:
            return infer_columns(table, self.columns, self.binarize, weights)
        columns = previous.model.columns
        trainer.check_continues(previous.network, columns)
        columns.check(table)
        # A model made from weights has never been given a table, so it takes this one's form.
        return columns if previous.history.n_iter else columns.in_form_of(table)

    def _weighted_rows(
        self, X: Any, sample_weight: Any, signed: bool
    ) -> tuple[Network, EncodedRows, Doubles]:
        model = self._model()
        rows = EncodedRows(model.columns, model.columns.check(X), "It has no derivative.")
        weights = check_weights(sample_weight, len(rows), signed)
        return model.networks[0], rows, np.ones(len(rows)) if weights is None else weights

    def _publish(
        self, columns: Columns, network: Network, history: History, run: Run | None = None
    ) -> None:
        self._run = run
        self._fitted = Fitted(Model(columns, (network,)), history)
