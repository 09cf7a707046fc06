"""partial_fit: one epoch on each batch, in a model that follows its data."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from nade._columns.discovery.numbers import refitted
from nade._columns.discovery.relations import relate, variables_of
from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._inference.model import Model
from nade._inference.stand_ins import StandIns
from nade._networks.protocol import Trainable
from nade._training.data import Data
from nade._training.memory import HORIZON, Memory, capacity
from nade._training.run import Run
from nade._training.trainer import History, Trainer
from nade._utils.arrays import Array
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
    memory: Memory | None  # of a table with numeric columns, or with a context

    @classmethod
    def begin(
        cls,
        trainer: Trainer,
        columns: Columns,
        model: Model | None,
        history: History,
        data: Data,
        rng: np.random.Generator,
    ) -> Self:
        """A model that has been trained stands in, by its own draws, for the rows that it saw."""
        if model is None:
            start = trainer.first_network(columns, data, max(data.size, EXPECTED_STREAM), rng)
        else:
            start = cast(Trainable, model.network)
        memory = None
        if columns.context or any(column.is_numeric for column in columns):
            n_rows = int(min(history.n_rows, HORIZON))
            rows = data[:1][:0]
            if model and n_rows:
                rows = model.stand_ins.sample(columns, n_rows, rng) if model.stand_ins else rows
                rows = model.sample_like(rows, n_rows, draw_seed(rng))
            memory = Memory(rows, n_rows)
            memory = memory.marked(columns) if n_rows else memory
        return cls(columns, Run(start, trainer.settings, rng, history.n_steps), history, memory)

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
        stream = Stream(self.columns, run, history, memory)
        if unsuited and not fixed:
            return stream._rescaled(trainer, unsuited, workers)._counted()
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

    def _rescaled(self, trainer: Trainer, which: list[int], workers: Workers) -> "Stream":
        """These columns are fitted afresh to the remembered rows. The others keep their weights."""
        assert self.memory is not None
        old, network, rng = self.columns, self.run.average(), self.run.rng
        numbers, items = old.last_variables(self.memory.rows), list(old.items)
        for j in which:
            column = items[j]
            assert isinstance(column, Number)
            items[j] = refitted(column, numbers[:, j], self.history.n_rows)
        order = old.column_order(network.order)
        related = relate(replace(old, items=tuple(items)), numbers, order)
        # A relation is found again only where it involves those columns, or their variables have
        # moved.
        stale = [
            j
            for j in range(len(old))
            if j in which
            or not set(which).isdisjoint(old.needs[j] + related.needs[j])
            or (old.needs[j] and related.places != old.places)
            or related.items[j].n_variables != old.items[j].n_variables
        ]
        columns = replace(
            old, items=tuple((related if j in stale else old).items[j] for j in range(len(old)))
        )
        kept = {
            columns.places[j].start + k: old.places[j].start + k
            for j, column in enumerate(old)
            if j not in stale
            for k in range(column.n_variables)
        }
        rows = columns.from_last_variables(numbers)
        start = trainer.architecture.regrow(network, variables_of(columns, order), kept, rows, rng)
        memory = replace(self.memory, rows=rows).marked(columns, which)
        stream = Stream(columns, Run(start, trainer.settings, rng), self.history, memory)
        stream._replay(trainer, CATCH_UP_STEPS, 0, workers)
        return stream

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
    mean = data.total_weight / data.epoch_length
    share = 1 / (1 + history.n_rows / data.size * (history.unit / mean))
    unit = mean if share == 1 else history.unit + share * (mean - history.unit)
    return unit, mean / unit


def _lags(run: Run[Trainable], rows: Array, weight: float, workers: Workers) -> bool:
    """Whether the average has fallen behind data that has changed"""
    if len(rows) < 8:
        return False
    gains = run.network.judged().score(rows, workers) - run.average().judged().score(rows, workers)
    gains = gains.clip(-LARGEST_DIFFERENCE, LARGEST_DIFFERENCE)
    return bool(weight * gains.mean() > LAG + LAG_ERRORS * gains.std() / np.sqrt(len(rows)))
