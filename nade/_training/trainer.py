"""From an estimator's options and the user's table to a trained network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from nade._columns.discovery.relations import variables_of
from nade._columns.schema import Columns, EncodedRows
from nade._data.tables import Table
from nade._inference.model import Model
from nade._networks.heads import Variables
from nade._networks.independent import independent
from nade._networks.protocol import Architecture, Network, Trainable
from nade._solvers.batch import SolverSettings
from nade._solvers.choice import check_fits_data
from nade._training.data import Data, Source, Validation
from nade._training.defaults import TrainingDefaults
from nade._training.run import Run
from nade._training.search import L1Search
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_choice, check_count, check_number, is_auto
from nade._utils.progress import progress_bar
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user

Validator: TypeAlias = Callable[[Network, Workers], Validation]

# With fewer rows none is held out, and training stops when its own score stalls.
FEWEST_ROWS_TO_SPLIT = 4
# The starting weights look at no more cells than this.
PREVIEW_CELLS = 2**23
# A fit is clearly worse than independent columns if it is short by this much for each, and by this
# many deviations of a row's score. It is judged on so many rows, or not at all.
SHORTFALL, SHORTFALL_DEVIATIONS, FEWEST_JUDGED, MOST_JUDGED = 0.05, 0.5, 50, 2048
UNSEEN_IN_TRAINING = (
    "A model cannot learn a new value: fit afresh, or pass columns= a columns_ that knows it. "
    "If its column holds measurements that were taken for labels, declare it 'real' in columns=."
)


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


@dataclass(frozen=True)
class Trainer:
    """An estimator's training options, checked"""

    architecture: Architecture
    defaults: TrainingDefaults
    solver: Any
    ordering: Any
    l1: Any
    batch_size: Any
    max_iter: int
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
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        if not is_auto(self.tol):
            check_number("tol", self.tol, least=0)

    @property
    def settings(self) -> SolverSettings:
        return self.defaults.settings(self.solver)

    def first_network(
        self, columns: Columns, data: Source, n_rows: float, rng: np.random.Generator
    ) -> Trainable:
        """For a model that is to see about ``n_rows``"""
        preview = _preview(data, len(columns.owners), data.epoch_length, rng)
        variables = variables_of(columns, columns.order(self.ordering, rng))
        return self.architecture.start(variables, preview, n_rows, rng)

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
        columns: Columns,
        data: Source,
        held_out: Validator | None,
        start: Trainable | None,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Trainable, History]:
        network = start if start is not None else self.first_network(columns, data, data.size, rng)
        training, checking = self._split(data, rng) if held_out is None else (data, data)
        judge = held_out or checking.validate

        def validate(network: Trainable) -> Validation:
            result = judge(network.judged(), workers)
            bar.set_postfix_str(f"validation score {result.score:.4f}", refresh=False)
            return result

        def epoch(run: Run[Trainable], l1: float, lr_scale: float) -> None:
            run.epoch(training, batch_size, l1, training.size, lr_scale, workers)
            bar.update()

        batch_size = self.batch_size_for(training.epoch_length)
        l1 = self.defaults.l1(training.size) if is_auto(self.l1) else float(self.l1)
        run = Run(network, self.settings, rng)
        total = None if self.early_stopping else self.max_iter
        with progress_bar("fit", "epochs", total, bool(self.verbose)) as bar:
            if self.early_stopping:
                patience = self.defaults.patience(-(-training.epoch_length // batch_size))
                tol = self.defaults.tol if is_auto(self.tol) else self.tol
                search = L1Search(epoch, validate, self.max_iter, patience, tol)
                # On the training rows themselves, a weaker penalty would always win.
                searched = is_auto(self.l1) and (held_out is not None or checking is not training)
                run, l1, result = search(run, l1, searched and self.defaults.searches_l1)
                history = History(len(search.scores), search.converged, tuple(search.scores))
            else:
                scores, result = [], None
                for _ in range(self.max_iter):
                    epoch(run, l1, 1.0)
                    if held_out is not None:
                        scores.append((result := validate(run.average())).score)
                history = History(self.max_iter, False, tuple(scores))
        network, variables = run.average(), columns.variables(columns.column_order(network.order))
        if warning := self._convergence_warning(
            network.judged(), variables, training, judge, result, workers
        ):
            warn_user(warning)
        elif self.early_stopping and not history.converged:
            warn_user(
                f"Training reached max_iter={self.max_iter} epochs before the validation score "
                "had settled. Raise max_iter for a better fit."
            )
        converged = history.converged and not warning
        return network, replace(
            history, converged=converged, l1=l1, n_steps=run.n_steps, n_rows=training.size
        )

    def batch_size_for(self, n_rows: float) -> int:
        return (
            self.defaults.batch_size(n_rows) if is_auto(self.batch_size) else int(self.batch_size)
        )

    def _split(self, data: Source, rng: np.random.Generator) -> tuple[Source, Source]:
        if self.early_stopping and data.size >= FEWEST_ROWS_TO_SPLIT:
            share = max(self.validation_fraction, min(0.25, 5 / data.size))
            training, held_out = data.split(share, rng)
            if training.size and held_out.size:
                return training, held_out
        return data, data

    def _convergence_warning(
        self,
        network: Network,
        variables: Variables,
        training: Source,
        judge: Validator,
        result: Validation | None,
        workers: Workers,
    ) -> str | None:
        """On the validation rows if the fit had any, and otherwise on some training rows"""
        if training.epoch_length < FEWEST_JUDGED:
            return None
        rows = _preview(training, len(variables.order), MOST_JUDGED, np.random.default_rng(0))
        if result is None:
            judge = Data.weighted(rows[: max(4 * network.chunk_rows, 16)], None).validate
            result = judge(network, workers)
        plain = judge(independent(variables, rows), workers)
        allowed = SHORTFALL * len(variables.order) + SHORTFALL_DEVIATIONS * plain.deviation
        if math.isfinite(result.merit) and result.merit >= plain.merit - allowed:
            return None
        return (
            f"The fit is worse than independent columns: it scores {result.merit:.4g} a row, and "
            f"they score {plain.merit:.4g}. Its steps were too large or too few, or it has "
            f"overfitted. Lower the solver's learning_rate, raise max_iter={self.max_iter}, or "
            "leave early_stopping and l1 at their defaults."
        )


def _preview(data: Source, n_variables: int, most: int, rng: np.random.Generator) -> Array:
    return data.preview(min(data.epoch_length, most, max(PREVIEW_CELLS // n_variables, 256)), rng)


def training_data(
    columns: Columns, table: Table, weights: Doubles | None, adapting: bool = False
) -> Data:
    rows = EncodedRows(columns, table, UNSEEN_IN_TRAINING, adapting).checked()
    return replace(Data.weighted(rows, weights), n_states=columns.n_states)


def validator(columns: Columns, table: Table, on_unknown: str | None) -> Validator:
    """Scores X_val as the fitted model will. A bad value in it fails now, not after an epoch."""
    EncodedRows(columns, table, on_unknown).check()
    return lambda network, workers: Validation.of(
        network, Model(columns, network).score(table, workers)
    )
