"""Fitting an estimator of one network, whatever its architecture."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast

import numpy as np

from nade._columns.discovery.growth import Growth, grown
from nade._columns.discovery.inference import requested_kinds
from nade._columns.schema import Columns, EncodedRows
from nade._data.tables import Table
from nade._estimators.autoregressive import Autoregressive, reader_of
from nade._estimators.base import check_weights, without_weightless
from nade._inference.model import Model
from nade._networks.protocol import Architecture, Trainable
from nade._solvers import metric
from nade._solvers.batch import SolverSettings
from nade._training.budget import Budget
from nade._training.data import Data
from nade._training.dataset import Dataset, validator
from nade._training.defaults import TrainingDefaults
from nade._training.stream import Stream
from nade._training.trainer import History, Trainer
from nade._utils.arrays import Array, Doubles, Indices, Reals
from nade._utils.options import check_choice, check_jobs, finite_reals, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers


@stored("Fitted")
@dataclass(frozen=True)
class Fitted:
    model: Model
    history: History

    @property
    def network(self) -> Trainable:
        return cast(Trainable, self.model.network)


class Trained(Autoregressive):
    """The base of NADE and DeepNADE: fitting, streaming and gradients. A subclass holds the
    options, and says through ``_architecture`` what network they ask for."""

    solver: Any
    ordering: Any
    columns: Any
    bounds: Any
    binarize: float | None
    warm_start: bool
    random_state: Any

    def fit(self, X: Any, y: object = None, sample_weight: Any = None, X_val: Any = None) -> Self:
        """Learn the distribution of the rows of X. On any failure the model stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            How much each row counts beside the others. Whole numbers are counts of observations
            only in a tally, which lists each different row once.
        X_val : like X, optional
            Validation rows, in place of a share of X.

        Returns
        -------
        self
        """
        train(self, lambda: X if isinstance(X, Dataset) else encode(self, X, sample_weight, X_val))
        return self

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on X. Calls from several threads take turns.

        New labels and missing values are learnt, and the scale of a numeric column is fitted afresh
        whenever the stream has left it behind, unless ``columns`` is a fitted ``columns_``.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.

        Returns
        -------
        self
        """
        trainer = self._trainer()
        with self._training_lock(), Workers(self.n_jobs) as workers:
            previous: Fitted | None = getattr(self, "_fitted", None)
            columns, table, weights = self._training_table(X, sample_weight, previous)
            stream: Stream | None = getattr(self, "_stream", None)
            rng = generator(self.random_state)
            if previous and (stream is None or stream.run.settings != trainer.settings):
                model = replace(previous.model, columns=columns)
                stream = Stream.resume(trainer, model, previous.history, rng)
            if stream and self._may_grow(columns):
                stream = stream.grown(trainer, table, requested_kinds(table, self.columns))
                columns = stream.columns
                columns.check_options(self.binarize, self.bounds, "this batch")
            dataset = Dataset.of(columns, table, weights, adapting=self._on_unknown() is None)
            data = cast(Data, dataset.training)
            stream = stream or Stream.begin(trainer, columns, data, rng)
            stream = stream.after(trainer, data, self._fixed_scales(), workers)
            self._publish(stream.model(), stream.history, stream)
        return self

    def set_params(self, **params: Any) -> Self:
        """Set options. One such as ``solver__radius`` replaces the solver's immutable settings.

        Parameters
        ----------
        **params

        Returns
        -------
        self
        """
        nested = {
            k.removeprefix("solver__"): v for k, v in params.items() if k.startswith("solver__")
        }
        plain = {k: v for k, v in params.items() if not k.startswith("solver__")}
        super().set_params(**plain)
        if nested:
            given = self.solver
            if not isinstance(given, SolverSettings):  # a name, which gives no setting
                given = type(self._training_defaults().settings(given))()
            if unknown := nested.keys() - given.get_params().keys():
                raise ValueError(f"{type(given).__name__} has no setting {min(unknown)!r}.")
            self.solver = replace(given, **nested)
        return self

    def with_parameters(self, theta: Any) -> Self:
        """A copy of this model with other parameters.

        Parameters
        ----------
        theta : array shaped like ``parameters_``

        Returns
        -------
        A model of the same class
        """
        fitted = self._state()
        theta = finite_reals("theta", theta, fitted.network.theta.dtype)
        other = copy.copy(self)
        network = fitted.network.with_parameters(theta)
        other._publish(replace(fitted.model, network=network), fitted.history)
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
        return metric.gradient(network, rows, weights, self.n_jobs)

    @property
    def parameters_(self) -> Reals:
        """A flat copy of the free parameters. See docs/model.md."""
        return np.array(self._state().network.theta)

    @property
    def ordering_(self) -> Array:
        """The columns' names, or an array's positions, in the order of the conditionals."""
        return self._named(self._model().network.order)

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

    def _architecture(self) -> Architecture:
        raise NotImplementedError

    def _named(self, variable_order: Indices) -> Array:
        columns = self.columns_
        order = columns.column_order(variable_order)
        return (
            np.fromiter((columns.names[j] for j in order), object)
            if columns.form.is_frame
            else order
        )

    def _training_defaults(self) -> TrainingDefaults:
        return TrainingDefaults()

    def _ordering(self) -> Any:
        return self.ordering

    def _fixed_scales(self) -> str | None:
        """The remedy, if a stream may not change the columns' scales"""
        if reader_of(self).pools_columns:
            return "Give every pixel its whole range in bounds=, or begin with more images."
        if isinstance(self.columns, Columns):
            return "Pass kinds in columns=, and not a fitted columns_, for scales that adapt."
        return None

    def _may_grow(self, columns: Columns) -> bool:
        """Whether further training learns the values that these columns lack, or refuses them"""
        is_fixed = self._fixed_scales() or self._on_unknown() or self.binarize is not None
        return not (is_fixed or columns.holds_bits)

    def _model(self) -> Model:
        model: Model = self._state().model
        return model

    def _trainer(self) -> Trainer:
        check_jobs(self.n_jobs)
        check_choice("warm_start", self.warm_start, (True, False))
        reader_of(self).check_options()
        options = {field.name: getattr(self, field.name) for field in fields(Trainer)[2:]}
        options["ordering"] = self._ordering()
        return Trainer(self._architecture(), self._training_defaults(), **options)

    def _weighted_rows(
        self, X: Any, sample_weight: Any, signed: bool
    ) -> tuple[Trainable, EncodedRows, Doubles]:
        fitted = self._state()
        columns = fitted.model.columns
        rows = EncodedRows(columns, self._read(columns, X), "It has no derivative.")
        weights = check_weights(sample_weight, len(rows), signed)
        return fitted.network, rows, np.ones(len(rows)) if weights is None else weights

    def _warm(self) -> Fitted | None:
        return getattr(self, "_fitted", None) if self.warm_start else None

    def _training_table(
        self, X: Any, sample_weight: Any, previous: Fitted | None
    ) -> tuple[Columns, Table, Doubles | None]:
        trainer, reader = self._trainer(), reader_of(self)
        table = reader.read(previous.model.columns if previous else self.columns, X)
        table, weights = without_weightless(table, sample_weight)
        if previous is None:
            trainer.architecture.check_width(table.n_columns)
            return reader.infer(table), table, weights
        columns = previous.model.columns
        if not previous.history.n_iter:  # made from weights, it has never been given a table
            columns = replace(columns.in_form_of(table), binarize=self.binarize)
        # Options that were changed since the fit must not be ignored in silence.
        if changed := trainer.changed(previous.network, columns) + reader.changed(columns, table):
            raise ValueError(
                f"{changed[0]} differs from the fitted model's, so training cannot go on from it. "
                "Change it back, or call fit with warm_start=False."
            )
        return columns, table, weights

    def _publish(self, model: Model, history: History, stream: Stream | None = None) -> None:
        self._stream = stream
        self._fitted = Fitted(model, history)


def train(estimator: Trained, prepare: Callable[[], Dataset], slack: float = 0.0) -> None:
    """Fit the estimator to the Dataset that ``prepare`` returns. That is called under the training
    lock, so that it sees the latest warm start, and its time counts towards ``max_time``.
    ``slack`` is that of TrainingDefaults."""
    trainer = estimator._trainer()
    trainer = replace(trainer, defaults=replace(trainer.defaults, slack=slack))
    with estimator._training_lock(), Workers(estimator.n_jobs) as workers:
        budget, previous, dataset = Budget(trainer.max_time), estimator._warm(), prepare()
        start, rng = previous.model if previous else None, generator(estimator.random_state)
        network, history = trainer.fit(dataset, start, budget, rng, workers)
        estimator._publish(dataset.model(network), history)


def encode(estimator: Trained, X: Any, sample_weight: Any = None, X_val: Any = None) -> Dataset:
    """Infer the columns of X, and encode it as the Dataset that ``fit`` would train on. Any
    estimator that reads tables alike, and whose ordering keeps the columns' relations, can be
    fitted to it."""
    columns, table, weights = _table_to_fit(estimator, X, sample_weight)
    reader, held_out = reader_of(estimator), None
    if X_val is not None:
        held_out = validator(columns, reader.read(columns, X_val), reader.on_unknown)
    dataset = Dataset.of(columns, table, weights, adapting=reader.on_unknown is None)
    return replace(dataset, validator=held_out)


def columns_for(estimator: Trained, X: Any) -> Columns:
    """The columns that the estimator's ``fit`` would infer from X"""
    return _table_to_fit(estimator, X, None)[0]


def _table_to_fit(
    estimator: Trained, X: Any, sample_weight: Any
) -> tuple[Columns, Table, Doubles | None]:
    columns, table, weights = estimator._training_table(X, sample_weight, warm := estimator._warm())
    if warm and estimator._may_grow(columns):
        before = Growth(columns, np.empty((0, len(columns))), {})
        kinds = requested_kinds(table, estimator.columns)
        order = columns.column_order(warm.network.order)
        columns = grown(before, table, kinds, order, table.n_rows).columns
        columns.check_options(estimator.binarize, estimator.bounds, "X")
    return columns, table, weights
