"""From an estimator's options and an encoded table to a trained network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from nade._columns.discovery.growth import inheritance
from nade._columns.discovery.relations import variables_of
from nade._columns.schema import Columns
from nade._inference.model import Model
from nade._networks.protocol import Architecture, Network, Trainable
from nade._solvers.batch import SolverSettings
from nade._solvers.choice import check_fits_data
from nade._training.budget import Budget
from nade._training.data import Source, Validation, preview
from nade._training.dataset import Dataset, validate_on
from nade._training.defaults import TrainingDefaults
from nade._training.rounds import Rounds
from nade._training.run import Run
from nade._training.search import Checkpoint, L1Search
from nade._training.shortfall import shortfall
from nade._utils.arrays import Array
from nade._utils.options import check_choice, check_count, check_number, is_auto
from nade._utils.progress import progress_bar
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user

# With fewer rows none is held out, and training stops when its own score stalls.
FEWEST_ROWS_TO_SPLIT = 4
# A table of numbers with at most so many rows, or so many modelled numbers in all, cannot spare the
# rows that validate. Once they have chosen the epochs and their penalties, those are run again on
# all its rows.
MOST_ROWS_TO_REFIT, MOST_NUMBERS_TO_REFIT = 2**12, 2**14


@stored("History")
@dataclass(frozen=True)
class History:
    """How a network came to be, as far as users and further training need to know"""

    n_iter: int = 0
    converged: bool = False
    validation_scores: tuple[float, ...] = ()
    l1: float = 1.0
    n_steps: int = 0
    n_rows: float = 0.0
    unit: float = 1.0  # the sample_weight of one of those rows


@dataclass(frozen=True)
class Trainer:
    """An estimator's checked training options, and the loop that ``fit`` runs with them"""

    architecture: Architecture
    defaults: TrainingDefaults
    solver: Any
    ordering: Any
    l1: Any
    batch_size: Any
    max_iter: int
    max_time: float | None
    early_stopping: bool
    validation_fraction: float
    tol: Any
    verbose: int

    def __post_init__(self) -> None:
        if not is_auto(self.batch_size):
            check_count("batch_size", self.batch_size)
        if not is_auto(self.l1):
            check_number("l1", self.l1, least=0)
        check_fits_data(self.settings, self.defaults.curvatures)
        check_choice("early_stopping", self.early_stopping, (True, False))
        check_count("max_iter", self.max_iter)
        if self.max_time is not None:
            check_number("max_time", self.max_time, above=0)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        if not is_auto(self.tol):
            check_number("tol", self.tol, least=0)

    @property
    def settings(self) -> SolverSettings:
        return self.defaults.settings(self.solver)

    def first_network(
        self, columns: Columns, data: Source, n_rows: float, rng: np.random.Generator
    ) -> Trainable:
        """The starting weights, sized for a model that is to see about ``n_rows``"""
        rows = preview(data, len(columns.owners), data.epoch_length, rng)
        variables = variables_of(columns, columns.order(self.ordering, rng))
        return self.architecture.start(variables, rows, n_rows, rng)

    def regrown(
        self, model: Model, columns: Columns, rows: Array, rng: np.random.Generator
    ) -> Trainable:
        """A start for columns that have grown from the model's, and for rows like these"""
        kept, new_labels = inheritance(model.columns, columns)
        variables = variables_of(columns, model.columns.column_order(model.network.order))
        variables, network = variables._replace(new_labels=new_labels), model.network
        return self.architecture.regrow(cast(Trainable, network), variables, kept, rows, rng)

    def changed(self, network: Trainable, columns: Columns) -> list[str]:
        """The options that this network was not built with"""
        found = self.architecture.changed(network)
        if not isinstance(self.ordering, str) and not np.array_equal(
            columns.order(self.ordering), columns.column_order(network.order)
        ):
            found.append("ordering")
        return found

    def fit(
        self,
        dataset: Dataset,
        start: Model | None,
        budget: Budget,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Trainable, History]:
        columns, data = dataset.columns, dataset.training
        network = self._starting_network(dataset, start, rng)
        training, checking = (data, data) if dataset.validator else self._split(data, rng)
        validator = dataset.validator or partial(validate_on, checking)
        variables = variables_of(columns, columns.column_order(network.order))
        numeric = [network.heads[j].is_numeric for j in variables.scored if j in network.heads]
        is_small = data.size <= MOST_ROWS_TO_REFIT and any(c.is_numeric for c in columns)
        is_small = is_small or 0 < data.size * sum(numeric) <= MOST_NUMBERS_TO_REFIT
        # A small table ends with a refit on all its rows, which starts from these weights.
        refit_start = network if is_small and start is None and training is not data else None
        if refit_start:  # it has been fitted to the validation rows too
            rows = preview(training, len(columns.owners), training.epoch_length, rng)
            network = self.architecture.start(variables, rows, data.size, rng)

        def judge(network: Network, workers: Workers) -> Validation:
            return validator(dataset.model(network), workers)

        def validate(network: Trainable) -> Validation:
            with budget.validating():
                result = judge(network.validation_proxy(), workers)
            bar.set_postfix_str(f"validation score {result.score:.4f}", refresh=False)
            return result

        defaults = self.defaults.for_table(training.size, numeric.count(True), numeric.count(False))
        if columns.context:  # few of its columns have heads, so more epochs are cheap
            defaults = replace(defaults, least_unit=1.0)
        # On the training rows themselves, a weaker penalty would always win.
        if training is checking and not dataset.validator:
            defaults = replace(defaults, searches_l1=False)
        trainer = replace(self, defaults=defaults)
        batch_size, settings = trainer._steps_for(training)
        run, total = Run(network, settings, rng), None if self.early_stopping else self.max_iter
        with progress_bar("fit", "epochs", total, bool(self.verbose)) as bar:
            rounds = Rounds(training, batch_size, 1, rng, workers, budget, bar.update)
            if self.early_stopping:
                best, history = trainer._search(run, rounds, validate)
            else:
                best, history = trainer._every_epoch(
                    run, rounds, validate if dataset.validator else None
                )
        run = best.run
        if refit_start and history.converged:
            again = Run(refit_start, settings, rng)
            if replace(rounds, data=data, count=0, on_epoch=None).repeat(again, best.path):
                run, training = again, data
        network = run.average()
        limit = f"max_time={self.max_time}" if self.max_time else f"max_iter={self.max_iter}"
        if warning := shortfall(network, columns, training, judge, best.result, limit, workers):
            warn_user(warning)
        elif self.early_stopping and not (history.converged or budget.is_spent):
            warn_user(
                f"Training reached max_iter={self.max_iter} epochs before the validation score "
                "had settled. Raise max_iter for a better fit."
            )
        return network, replace(
            history,
            converged=history.converged and not warning,
            l1=best.l1,
            n_steps=run.n_steps,
            n_rows=training.size,
            unit=training.mean_weight,
        )

    def _starting_network(
        self, dataset: Dataset, start: Model | None, rng: np.random.Generator
    ) -> Trainable:
        columns, data = dataset.columns, dataset.training
        if start is None:
            return self.first_network(columns, data, data.size, rng)
        if start.columns.heads == columns.heads:
            return cast(Trainable, start.network)
        rows = preview(data, len(columns.owners), data.epoch_length, rng)
        return self.regrown(start, columns, rows, rng)

    def _first_l1(self, data: Source) -> float:
        return self.defaults.l1(data.size) if is_auto(self.l1) else float(self.l1)

    def _search(
        self, run: Run[Trainable], rounds: Rounds, validate: Callable[[Trainable], Validation]
    ) -> tuple[Checkpoint, History]:
        defaults, data = self.defaults, rounds.data
        n_steps = -(-data.epoch_length // rounds.batch_size)
        rounds.per_epoch = defaults.rounds(n_steps)
        tol = defaults.tol if is_auto(self.tol) else self.tol
        search = L1Search(
            rounds.train,
            validate,
            int(self.max_iter) * rounds.per_epoch,
            defaults.patience(n_steps),
            tol / rounds.per_epoch,
            defaults.least_unit,
            rounds.budget,
            min(tol, defaults.slack / data.size),
        )
        best = search(run, self._first_l1(data), is_auto(self.l1) and defaults.searches_l1)
        return best, History(rounds.n_epochs, search.converged, rounds.by_epoch(search.scores))

    def _every_epoch(
        self,
        run: Run[Trainable],
        rounds: Rounds,
        validate: Callable[[Trainable], Validation] | None,
    ) -> tuple[Checkpoint, History]:
        l1, scores, result = self._first_l1(rounds.data), [], None
        while rounds.count < self.max_iter and not rounds.budget.is_spent:
            rounds.train(run, l1, 1.0)
            if validate:
                scores.append((result := validate(run.average())).score)
        return Checkpoint(run, l1, result, ()), History(rounds.count, False, tuple(scores))

    def _steps_for(self, data: Source) -> tuple[int, SolverSettings]:
        """The batch size, and the solver. A batch k times as large takes a learning rate sqrt(k)
        times as large, unless the user has set one or the other."""
        size, factor = self.batch_size_for(data.epoch_length), data.batch_factor
        settings: Any = self.settings
        if factor == 1 or not is_auto(self.batch_size):
            return size, settings
        if is_auto(getattr(self.solver, "learning_rate", "auto")):
            settings = replace(settings, learning_rate=settings.learning_rate * math.sqrt(factor))
        return factor * size, settings

    def batch_size_for(self, n_rows: float) -> int:
        return (
            self.defaults.batch_size(n_rows) if is_auto(self.batch_size) else int(self.batch_size)
        )

    def _split(self, data: Source, rng: np.random.Generator) -> tuple[Source, Source]:
        if self.early_stopping and data.epoch_length >= FEWEST_ROWS_TO_SPLIT:
            share = max(self.validation_fraction, min(0.25, 5 / data.size))
            training, held_out = data.split(share, rng)
            if training.size and held_out.size:
                return training, held_out
        return data, data
