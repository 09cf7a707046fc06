"""Fitting an estimator of one network, whatever its architecture."""

import copy
from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast

import numpy as np

from nade._columns.discovery.inference import infer_columns, requested_kinds
from nade._columns.schema import Columns, EncodedRows
from nade._data.tables import Table, as_table
from nade._estimators.autoregressive import Autoregressive
from nade._estimators.base import check_weights, without_weightless
from nade._inference.model import Model
from nade._networks.protocol import Architecture, Trainable
from nade._solvers import metric
from nade._solvers.batch import SolverSettings
from nade._training.data import Source
from nade._training.defaults import TrainingDefaults
from nade._training.stream import Stream
from nade._training.trainer import History, Trainer, Validator, training_data, validator
from nade._utils.arrays import Array, Doubles, Indices, Reals
from nade._utils.options import check_choice, check_jobs, check_number, finite_reals, generator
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
    """A subclass has the options that this and Trainer read, and gives an Architecture."""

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
            Whole numbers count repetitions of a row. Any others are relative weights.
        X_val : like X, optional
            Validation rows, in place of a share of X.

        Returns
        -------
        self
        """
        trainer = self._trainer()
        with self._training_lock():
            columns, table, weights = self._training_table(X, sample_weight, trainer, self._warm())
            held_out = None
            if X_val is not None:
                held_out = validator(columns, self._read(columns, X_val), self._on_unknown())
            return self._train(trainer, columns, training_data(columns, table, weights), held_out)

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Train for one epoch on X. Calls from several threads take turns.

        The first call fixes each column's kind and labels. The scale of a numeric column is fitted
        afresh whenever the stream has left it behind, unless ``columns`` is a fitted ``columns_``.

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
            columns, table, weights = self._training_table(X, sample_weight, trainer, previous)
            data = training_data(columns, table, weights, adapting=self._on_unknown() is None)
            stream: Stream | None = getattr(self, "_stream", None)
            if stream is None or stream.run.settings != trainer.settings:
                network, history = (
                    (previous.network, previous.history) if previous else (None, History())
                )
                rng = generator(self.random_state)
                stream = Stream.begin(trainer, columns, network, history, data, rng)
            stream = stream.after(trainer, data, self._fixed_scales(), workers)
            self._publish(stream.columns, stream.run.average(), stream.history, stream)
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
        other._publish(fitted.model.columns, fitted.network.with_parameters(theta), fitted.history)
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

    def _pools_columns(self) -> bool:
        return False

    def _fixed_scales(self) -> str | None:
        """The remedy, if a stream may not change the columns' scales"""
        if self._pools_columns():
            return "Give every pixel its whole range in bounds=, or begin with more images."
        if isinstance(self.columns, Columns):
            return "Pass kinds in columns=, and not a fitted columns_, for scales that adapt."
        return None

    def _model(self) -> Model:
        model: Model = self._state().model
        return model

    def _trainer(self) -> Trainer:
        check_jobs(self.n_jobs)
        check_choice("warm_start", self.warm_start, (True, False))
        if self.binarize is not None:
            check_number("binarize", self.binarize)
        self._on_unknown(), self._by_name()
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

    def _train(
        self, trainer: Trainer, columns: Columns, data: Source, held_out: Validator | None
    ) -> Self:
        previous, rng = self._warm(), generator(self.random_state)
        with Workers(self.n_jobs) as workers:
            start = previous.network if previous else None
            self._publish(columns, *trainer.fit(columns, data, held_out, start, rng, workers))
        return self

    def _training_table(
        self, X: Any, sample_weight: Any, trainer: Trainer, previous: Fitted | None
    ) -> tuple[Columns, Table, Doubles | None]:
        known = previous.model.columns if previous else self.columns
        table = self._read(known, X) if isinstance(known, Columns) else as_table(X)
        table, weights = without_weightless(table, sample_weight)
        if previous is None:
            trainer.architecture.check_width(table.n_columns)
            options = self.columns, self.binarize, weights, self.bounds, trainer.ordering
            return infer_columns(table, *options, self._pools_columns()), table, weights
        columns = previous.model.columns
        if not previous.history.n_iter:  # made from weights, it has never been given a table
            columns = replace(columns.in_form_of(table), binarize=self.binarize)
        self._check_continues(trainer, previous.network, columns, table)
        return columns, table, weights

    def _check_continues(
        self, trainer: Trainer, network: Trainable, columns: Columns, table: Table
    ) -> None:
        """Options that were changed since the fit must not be ignored in silence."""
        changed = trainer.changed(network, columns)
        columns.check_options(self.binarize, self.bounds, "the fitted model")
        if not isinstance(self.columns, Columns):
            changed += ["binarize"] * (self.binarize != columns.binarize)
            kinds = zip(requested_kinds(table, self.columns), columns, strict=True)
            # A stream may have found fractions in a column that began as integer.
            if any(
                k not in ("auto", c.kind) and (k, c.kind) != ("integer", "real") for k, c in kinds
            ):
                changed.append("columns")
        if changed:
            raise ValueError(
                f"{changed[0]} differs from the fitted model's, so training cannot go on from it. "
                "Change it back, or call fit with warm_start=False."
            )

    def _publish(
        self, columns: Columns, network: Trainable, history: History, stream: Stream | None = None
    ) -> None:
        self._stream = stream
        self._fitted = Fitted(Model(columns, network), history)
