"""partial_fit: one epoch on each batch, in a model that follows its data."""

import copy
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from nade._columns.discovery.growth import Growth, grown, inheritance, with_columns
from nade._columns.discovery.numbers import refitted
from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._data.tables import Table
from nade._inference.model import Model
from nade._inference.stand_ins import StandIns
from nade._networks.heads import variable_dtype
from nade._networks.protocol import Trainable
from nade._training.data import Data
from nade._training.memory import HORIZON, Memory, capacity
from nade._training.run import Run
from nade._training.trainer import History, Trainer
from nade._utils.arrays import Array, Doubles
from nade._utils.options import draw_seed, is_auto
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user

# partial_fit cannot know how many rows will come, so it sizes the network for at least this many.
EXPECTED_STREAM = 10_000
# The average of the weights starts afresh if the latest ones predict so many new rows better by
# this many nats, plus this many standard errors. One row may differ by at most the last.
JUDGED_ROWS, LAG, LAG_ERRORS, LARGEST_DIFFERENCE = 256, 0.02, 3, 20
# Steps on the remembered rows: after new scales, and for each batch of a sorted stream
CATCH_UP_STEPS, REPLAY_STEPS = 160, 8


@dataclass(frozen=True)
class Stream:
    """The state between two calls. A call works on a fork, so one that fails changes nothing."""

    columns: Columns
    run: Run[Trainable]
    history: History
    memory: Memory | None  # of any table but one of bits alone, with no context
    waiting: Mapping[int, Counter[Any]] = field(default_factory=dict)  # see Growth
    is_behind: bool = False  # whether some columns' weights have just started afresh

    @classmethod
    def begin(
        cls, trainer: Trainer, columns: Columns, data: Data, rng: np.random.Generator
    ) -> Self:
        start = trainer.first_network(columns, data, max(data.size, EXPECTED_STREAM), rng)
        return cls.resume(trainer, Model(columns, start), History(), rng)

    @classmethod
    def resume(
        cls, trainer: Trainer, model: Model, history: History, rng: np.random.Generator
    ) -> Self:
        """A model that has been trained stands in, by its own draws, for the rows that it saw."""
        columns, memory, n_rows = model.columns, None, int(min(history.n_rows, HORIZON))
        if columns.context or not columns.holds_bits:
            rows = np.empty((0, len(columns.owners)), variable_dtype(columns.heads))
            if n_rows:
                rows = model.stand_ins.sample(columns, n_rows, rng) if model.stand_ins else rows
                rows = model.sample_like(rows, n_rows, draw_seed(rng))
            memory = Memory(rows, n_rows).marked(columns) if n_rows else Memory(rows, 0)
        run = Run(cast(Trainable, model.network), trainer.settings, rng, history.n_steps)
        return cls(columns, run, history, memory)

    def grown(self, trainer: Trainer, table: Table, kinds: list[str]) -> "Stream":
        """With room for the new labels and missing values of this batch"""
        assert self.memory is not None
        old, n_rows = self.columns, self.history.n_rows + table.n_rows
        before = Growth(old, old.last_variables(self.memory.rows), self.waiting)
        order = old.column_order(self.run.network.order)
        columns, numbers, waiting = grown(before, table, kinds, order, n_rows)
        stream = replace(self, waiting=waiting)
        return stream if columns is old else stream._with(trainer, columns, numbers)

    def after(self, trainer: Trainer, data: Data, fixed: str | None, workers: Workers) -> "Stream":
        """If the columns' scales must stay, ``fixed`` is the advice for a stream that moves."""
        run, memory = self.run.fork(), self.memory
        l1 = self.history.l1 if is_auto(trainer.l1) else float(trainer.l1)
        unit, weight = _weighed(self.history, data)
        fading = self.history.unit / unit
        n_rows = self.history.n_rows * fading + weight * data.size
        history = History(
            self.history.n_iter + 1, False, self.history.validation_scores, l1, 0, n_rows, unit
        )
        most = capacity(len(self.columns.owners)) if memory else JUDGED_ROWS
        rows = data.without_copies(most, run.rng)
        if memory:
            memory = replace(memory, n_rows=memory.n_rows * fading)
            memory = memory.after(rows, weight * data.epoch_length, run.rng)
            memory = memory.marked(self.columns) if memory.marks is None else memory
        unsuited = memory.unsuited(self.columns, strays_only=bool(fixed)) if memory else []
        if memory and unsuited and fixed:
            warn_user(
                "The stream has left the range or the grid of column "
                f"{self.columns.names[unsuited[0]]!r}, and the model cannot follow it. {fixed}"
            )
            memory = memory.unmarked(unsuited)
        stream = replace(self, run=run, history=history, memory=memory)
        if unsuited and not fixed:
            stream = stream._rescaled(trainer, unsuited)
        if stream.is_behind or self.is_behind:
            stream._replay(trainer, CATCH_UP_STEPS, 0, workers)
            return replace(stream, is_behind=False)._counted()
        if memory and memory.is_sorted:
            self._warn_if_forgetful(memory)
            stream._replay(trainer, REPLAY_STEPS, data.epoch_length, workers)
            return stream._counted()
        run.n_steps = round(run.n_steps * fading)
        if _lags(run, rows[:JUDGED_ROWS], min(weight, 1), workers):
            run.n_steps = 0
        batch_size = trainer.batch_size_for(n_rows)
        # A handful of rows gets a handful's share of a step.
        share = min(1, data.epoch_length / batch_size)
        n_before = run.n_steps
        run.epoch(data, batch_size, l1, n_rows, share, workers, weight=weight)
        # Light steps neither age the learning rate nor lengthen the average.
        run.n_steps = n_before + round(min(weight, 1) * (run.n_steps - n_before))
        return stream._counted()

    def model(self) -> Model:
        columns, memory = self.columns, self.memory
        stand_ins = StandIns.of(columns, memory.rows) if columns.context and memory else None
        return Model(columns, self.run.average(), stand_ins)

    def _counted(self) -> "Stream":
        return replace(self, history=replace(self.history, n_steps=self.run.n_steps))

    def _replay(self, trainer: Trainer, n_steps: int, n_rows: int, workers: Workers) -> None:
        """On the remembered rows, for this many steps or rows, whichever is more"""
        assert self.memory is not None
        data = Data.weighted(self.memory.rows, None)
        size, rng = min(trainer.batch_size_for(data.size), len(data)), self.run.rng
        drawn = Data.weighted(data.preview(max(n_steps * size, n_rows), rng), None)
        self.run.epoch(drawn, size, self.history.l1, data.size, 1.0, workers)

    def _rescaled(self, trainer: Trainer, which: list[int]) -> "Stream":
        """These columns are fitted afresh to the remembered rows."""
        assert self.memory is not None
        old, changed = self.columns, {}
        numbers = old.last_variables(self.memory.rows)
        for j in which:
            changed[j] = refitted(cast(Number, old.items[j]), numbers[:, j], self.history.n_rows)
        columns = with_columns(old, changed, numbers, old.column_order(self.run.network.order))
        return self._with(trainer, columns, numbers)

    def _with(self, trainer: Trainer, columns: Columns, numbers: Doubles) -> "Stream":
        """``numbers`` has their last variables in the remembered rows, and perhaps in more. Columns
        that have not changed keep their weights, as do old labels."""
        assert self.memory is not None
        old, rng = self.columns, copy.deepcopy(self.run.rng)
        rows = columns.from_last_variables(numbers)
        start = trainer.regrown(Model(old, self.run.average()), columns, rows, rng)
        rescaled = [j for j, c in enumerate(columns) if c.is_numeric and c is not old.items[j]]
        memory = replace(self.memory, rows=rows[: len(self.memory.rows)]).marked(columns, rescaled)
        is_behind = len(inheritance(old, columns)[0]) < len(columns.owners)
        run = Run(start, trainer.settings, rng, 0 if is_behind else self.run.n_steps)
        return replace(self, columns=columns, run=run, memory=memory, is_behind=is_behind)

    def _warn_if_forgetful(self, memory: Memory) -> None:
        assert self.memory is not None
        if self.memory.n_rows <= 8 * len(memory.rows) < memory.n_rows:
            name = self.columns.names[self.columns.owners[memory.ordering.variable]]
            warn_user(
                f"The batches are sorted by column {name!r}, so partial_fit trains on a sample of "
                f"{len(memory.rows):,} of their rows, to keep the early ones in mind. Shuffle the "
                f"rows, or pass columns={{{name!r}: 'ignore'}}, to learn from them all."
            )


def _weighed(history: History, data: Data) -> tuple[float, float]:
    """The unit of weight from now on, and this batch's mean weight in that unit.

    The unit is the weighted mean of the batches' mean weights. So the batches that carry the
    stream's weight take steps of the usual length, however few of them there are.
    """
    mean = data.mean_weight
    share = 1 / (1 + history.n_rows / data.size * (history.unit / mean))
    unit = mean if share == 1 else history.unit + share * (mean - history.unit)
    return unit, mean / unit


def _lags(run: Run[Trainable], rows: Array, weight: float, workers: Workers) -> bool:
    """Whether the average has fallen behind data that has changed"""
    if len(rows) < 8:
        return False
    gains = run.network.validation_proxy().score(
        rows, workers
    ) - run.average().validation_proxy().score(rows, workers)
    gains = gains.clip(-LARGEST_DIFFERENCE, LARGEST_DIFFERENCE)
    return bool(weight * gains.mean() > LAG + LAG_ERRORS * gains.std() / np.sqrt(len(rows)))
