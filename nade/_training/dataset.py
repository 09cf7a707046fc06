"""A table that has been encoded once, for any number of fits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from nade._columns.schema import Columns, Encoded, EncodedRows
from nade._data.tables import Table
from nade._inference.model import Model
from nade._inference.stand_ins import StandIns
from nade._networks.protocol import Network
from nade._training.data import Data, Source, Validation, preview
from nade._utils.arrays import Doubles, Mask
from nade._utils.cached import cached_property
from nade._utils.threads import Workers, chunk_slices

Validator: TypeAlias = Callable[[Model, Workers], Validation]

STAND_IN_ROWS = 4096
UNSEEN_IN_TRAINING = (
    "Fit afresh. Further training learns new values only with handle_unknown='score', within "
    "bounds=, and where columns= is no fitted columns_ and the table is not all bits or pixels."
)


@dataclass(frozen=True)
class Dataset:
    """``fit`` takes one in place of X, its weights and ``X_val``."""

    columns: Columns
    training: Source
    validator: Validator | None = None  # without one, a fit holds out rows of its own choice

    @classmethod
    def of(
        cls, columns: Columns, table: Table, weights: Doubles | None = None, adapting: bool = False
    ) -> Self:
        rows = EncodedRows(columns, table, UNSEEN_IN_TRAINING, adapting).checked()
        return cls(columns, Data.weighted(rows, weights))

    def fold(self, weights: Doubles, held: Mask) -> Self:
        """The same rows with other weights, and with those that are held for validation"""
        assert isinstance(self.training, Data)
        rows = self.training.rows
        validation = partial(validate_on, Data.weighted(rows, held.astype(np.float64)))
        return replace(self, training=Data.weighted(rows, weights), validator=validation)

    def model(self, network: Network) -> Model:
        return Model(self.columns, network, self.stand_ins)

    @cached_property
    def stand_ins(self) -> StandIns | None:
        if not self.columns.context:
            return None
        width, rng = len(self.columns.owners), np.random.default_rng(0)
        return StandIns.of(self.columns, preview(self.training, width, STAND_IN_ROWS, rng))


def validate_on(source: Source, model: Model, workers: Workers) -> Validation:
    return source.validate(model.network, workers)


def validator(columns: Columns, table: Table, on_unknown: str | None) -> Validator:
    """Scores X_val as the fitted model will. A bad value in it fails now, not after an epoch."""
    if not table.fits_in_memory:
        EncodedRows(columns, table, on_unknown).check()
        return partial(_validate_table, table)
    parts = [columns.encode(table.take(chunk), on_unknown) for chunk in table.chunks()]
    return partial(_validate_encoded, parts)


def _validate_table(table: Table, model: Model, workers: Workers) -> Validation:
    return Validation.of(model.network, model.score(table, workers))


def _validate_encoded(parts: list[Encoded], model: Model, workers: Workers) -> Validation:
    tasks = [
        Encoded(rows[chunk], None if unseen is None else unseen[chunk])
        for rows, unseen in parts
        for chunk in chunk_slices(len(rows), model.network.chunk_rows)
    ]
    scores = np.concatenate([*workers.map(model.score_encoded, tasks)])
    return Validation.of(model.network, scores)
