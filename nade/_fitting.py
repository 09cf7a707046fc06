"""From a NADE's options and the user's table to a trained network."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from nade import _defaults
from nade._arrays import Doubles, Indices
from nade._columns.schema import Columns, EncodedRows
from nade._columns.tables import Table
from nade._layout import Layout
from nade._model import Model
from nade._network import Network
from nade._options import check_choice, check_count, check_number, is_auto
from nade._solvers.choice import check_fits_data, solver_settings
from nade._solvers.data import Data, Source, Validation
from nade._solvers.interface import SolverSettings
from nade._solvers.search import Search
from nade._solvers.training import Run
from nade._storage import stored
from nade._threads import Workers

Validator: TypeAlias = Callable[[Network, Workers], Validation]

# With fewer rows none is held out, and training stops when its own score stalls.
FEWEST_ROWS_TO_SPLIT = 4
# The starting weights look at no more cells than this.
PREVIEW_CELLS = 2**23
UNSEEN_IN_TRAINING = (
    "A model cannot learn a new value: fit afresh, or pass columns= a columns_ that knows it."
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
    """NADE's training options, checked"""

    n_hidden: Any
    solver: Any
    ordering: Any
    direct: Any
    tied: bool
    dtype: Any
    l1: Any
    batch_size: Any
    max_iter: int
    early_stopping: bool
    validation_fraction: float
    tol: float
    verbose: int

    def __post_init__(self) -> None:
        if not is_auto(self.n_hidden):
            check_count("n_hidden", self.n_hidden, least=0)
        if not is_auto(self.batch_size):
            check_count("batch_size", self.batch_size)
        if not is_auto(self.l1):
            check_number("l1", self.l1, least=0)
        check_fits_data(self.settings)
        check_choice("direct", self.direct, ("auto", True, False))
        check_choice("tied", self.tied, (True, False))
        check_choice("early_stopping", self.early_stopping, (True, False))
        check_count("max_iter", self.max_iter)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_number("tol", self.tol, least=0)
        real_dtype(self.dtype)

    @property
    def settings(self) -> SolverSettings:
        return solver_settings(self.solver)

    def first_network(
        self, columns: Columns, data: Source, n_rows: float, rng: np.random.Generator
    ) -> Network:
        """For a model that is to see about ``n_rows``"""
        n_columns = len(columns)
        if self.tied and not columns.all_binary:
            other = next(column for column in columns if column.kind != "binary")
            raise ValueError(f"tied=True needs binary columns, but {other.name!r} is {other.kind}.")
        preview = data.preview(min(data.epoch_length, max(PREVIEW_CELLS // n_columns, 256)), rng)
        n_active = _defaults.active_inputs(preview, [c.kind == "binary" for c in columns])
        auto_width = _defaults.n_hidden(n_rows, n_columns, n_active)
        layout = Layout(
            resolve_ordering(self.ordering, columns, rng),
            np.array([0.0 if column.scale else column.typical for column in columns]),
            auto_width if is_auto(self.n_hidden) else int(self.n_hidden),
            bool(self.tied),
            bool(self.direct),
            {j: column.head for j, column in enumerate(columns) if column.head},
        )
        if is_auto(self.direct) and layout.sites.n_direct > _defaults.MOST_DIRECT_WEIGHTS:
            layout = replace(layout, direct=False)
        _defaults.check_memory(layout, self.dtype)
        return _defaults.initial_network(layout, preview, n_active, real_dtype(self.dtype), rng)

    def check_continues(self, network: Network, columns: Columns) -> None:
        """Options that were changed since the fit must not be ignored in silence."""
        layout = network.layout
        fitted = {"n_hidden": layout.n_hidden, "direct": layout.direct, "tied": layout.tied}
        changed = [k for k, v in fitted.items() if getattr(self, k) not in ("auto", v)]
        if real_dtype(self.dtype) != network.theta.dtype:
            changed.append("dtype")
        if not isinstance(self.ordering, str) and not np.array_equal(
            resolve_ordering(self.ordering, columns), layout.order
        ):
            changed.append("ordering")
        if changed:
            raise ValueError(
                f"{changed[0]} differs from the fitted model's, so training cannot go on from it. "
                "Change it back, or call fit with warm_start=False."
            )

    def fit(
        self,
        columns: Columns,
        data: Source,
        held_out: Validator | None,
        start: Network | None,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[Network, History]:
        network = start if start is not None else self.first_network(columns, data, data.size, rng)
        training, checking = self._split(data, rng) if held_out is None else (data, data)

        def validate(network: Network) -> Validation:
            result = (held_out or checking.validate)(network, workers)
            bar.set_postfix_str(f"validation score {result.score:.4f}")
            return result

        def epoch(run: Run, l1: float, pace: float) -> None:
            run.epoch(training, batch_size, l1, training.size, pace, workers)
            bar.update()

        batch_size = self._batch_size(training.epoch_length)
        l1 = _defaults.l1(training.size) if is_auto(self.l1) else float(self.l1)
        run = Run(network, self.settings, rng)
        total = None if self.early_stopping else self.max_iter
        with tqdm(total=total, desc="NADE", unit=" epochs", disable=not self.verbose) as bar:
            if self.early_stopping:
                patience = _defaults.patience(-(-training.epoch_length // batch_size))
                search = Search(epoch, validate, self.max_iter, patience, self.tol)
                # On the training rows themselves, a weaker penalty would always win.
                searched = is_auto(self.l1) and (held_out is not None or checking is not training)
                run, l1, _ = search(run, l1, searched)
                history = History(len(search.scores), search.converged, tuple(search.scores))
            else:
                scores = []
                for _ in range(self.max_iter):
                    epoch(run, l1, 1.0)
                    if held_out is not None:
                        scores.append(validate(run.average()).score)
                history = History(self.max_iter, False, tuple(scores))
        history = replace(history, l1=l1, n_steps=run.n_steps, n_rows=training.size)
        return run.average(), history

    def one_epoch(
        self, run: Run, data: Source, history: History, workers: Workers
    ) -> tuple[Network, History]:
        l1 = history.l1 if is_auto(self.l1) else float(self.l1)
        n_rows = history.n_rows + data.size
        batch_size = self._batch_size(n_rows)
        # A handful of rows gets a handful's share of a step.
        run.epoch(data, batch_size, l1, n_rows, min(1, data.epoch_length / batch_size), workers)
        history = History(
            history.n_iter + 1, False, history.validation_scores, l1, run.n_steps, n_rows
        )
        return run.average(), history

    def _batch_size(self, n_rows: float) -> int:
        auto = is_auto(self.batch_size)
        return _defaults.batch_size(n_rows) if auto else int(self.batch_size)

    def _split(self, data: Source, rng: np.random.Generator) -> tuple[Source, Source]:
        if self.early_stopping and data.size >= FEWEST_ROWS_TO_SPLIT:
            share = max(self.validation_fraction, min(0.25, 5 / data.size))
            training, held_out = data.split(share, rng)
            if training.size and held_out.size:
                return training, held_out
        return data, data


def training_data(columns: Columns, table: Table, weights: Doubles | None) -> Data:
    data = Data.weighted(EncodedRows(columns, table, UNSEEN_IN_TRAINING).checked(), weights)
    return replace(data, n_states=columns.n_states)


def validator(columns: Columns, X_val: Any, refusal: str | None) -> Validator:
    """Scores X_val as the fitted model will. A bad value in it fails now, not after an epoch."""
    table = columns.check(X_val)
    EncodedRows(columns, table, refusal).check()
    return lambda network, workers: Validation.of(
        network, Model(columns, (network,)).score(table, workers)
    )


def resolve_ordering(
    ordering: Any, columns: Columns, rng: np.random.Generator | None = None
) -> Indices:
    if isinstance(ordering, str):
        check_choice("ordering, unless a list of columns,", ordering, ("auto", "random"))
        order = np.arange(len(columns))
        return order if ordering == "auto" else np.random.default_rng(rng).permutation(order)
    try:
        positions = [columns.position(key) for key in ordering]
    except (TypeError, ValueError) as error:
        raise ValueError(f"ordering must list every column once. {error}") from error
    if sorted(positions) != list(range(len(columns))):
        raise ValueError(f"ordering must list each of the {len(columns)} columns once.")
    return np.array(positions)


def real_dtype(dtype: Any) -> np.dtype[Any]:
    for real in (np.dtype("float32"), np.dtype("float64")):
        with contextlib.suppress(TypeError):
            if dtype is not None and real == dtype:
                return real
    raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
