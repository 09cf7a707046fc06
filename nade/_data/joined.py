"""A table with its targets as further columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nade._data.forms import Form
from nade._data.tables import Table, Which
from nade._data.values import Listed
from nade._utils.arrays import Array


class Joined(Table):
    """Another table's columns, and then those of ``targets``, a matrix of numbers. Where the table
    has names they get the ``wanted`` ones, with underscores added until they are new."""

    def __init__(
        self, features: Table, targets: Array, wanted: Sequence[Any] | None = None
    ) -> None:
        self.features, self.targets, n_targets = features, targets, targets.shape[1]
        self.n_rows, self.n_columns = features.n_rows, features.n_columns + n_targets
        self.fits_in_memory = features.fits_in_memory
        if features.names is not None:
            self.names = features.names
            numbered = [f"target_{k}" for k in range(n_targets)] if n_targets > 1 else ["target"]
            for name in wanted or numbered:
                while name in self.names:
                    name = f"{name}_"
                self.names += (name,)

    @property
    def form(self) -> Form:
        form = self.features.form
        return Form(form.container.partition(" ")[0]) if form.is_frame else form  # not a series

    def dtype(self, j: int) -> Any:
        return self.features.dtype(j) if j < self.features.n_columns else self.targets.dtype.name

    def take(self, which: Which) -> Table:
        wanted = self.names and self.names[self.features.n_columns :]
        return Joined(self.features.take(which), self.targets[which], wanted)

    def matrix(self) -> Array | None:
        matrix = self.features.matrix()
        return None if matrix is None else np.hstack([matrix, self.targets])

    def column(self, j: int) -> Array:
        k = j - self.features.n_columns
        return self.features.column(j) if k < 0 else self.targets[:, k]

    def listed(self) -> Listed:
        return self.features.listed()
