"""A table with a target as one more column."""

from typing import Any

import numpy as np

from nade._data.forms import Form
from nade._data.tables import Table, Which
from nade._data.values import Listed
from nade._utils.arrays import Array


class Joined(Table):
    """Another table's columns, and then the numbers of ``target``"""

    def __init__(self, features: Table, target: Array) -> None:
        self.features, self.target = features, target
        self.n_rows, self.n_columns = features.n_rows, features.n_columns + 1
        self.fits_in_memory = features.fits_in_memory
        if features.names is not None:
            name = "target"
            while name in features.names:
                name += "_"
            self.names = (*features.names, name)

    @property
    def form(self) -> Form:
        form = self.features.form
        return Form(form.container.partition(" ")[0]) if form.is_frame else form  # not a series

    def dtype(self, j: int) -> Any:
        return self.features.dtype(j) if j < self.features.n_columns else self.target.dtype.name

    def take(self, which: Which) -> Table:
        return Joined(self.features.take(which), self.target[which])

    def matrix(self) -> Array | None:
        matrix = self.features.matrix()
        return None if matrix is None else np.column_stack([matrix, self.target])

    def column(self, j: int) -> Array:
        return self.features.column(j) if j < self.features.n_columns else self.target

    def listed(self) -> Listed:
        return self.features.listed()
