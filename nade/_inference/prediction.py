"""The distribution of a model's last column given the others, as predictions."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from nade._columns.kinds.numbers import Number
from nade._columns.schema import Encoded
from nade._data.tables import SelectedColumns, Table
from nade._inference.model import Model
from nade._inference.slices import Bins, Slice
from nade._utils.arrays import Doubles
from nade._utils.threads import Workers

N_BINS = 48


class Prediction:
    """A label or a missing value that training never showed is summed out."""

    def __init__(
        self, model: Model, features: Table, on_unknown: str | None, workers: Workers
    ) -> None:
        self.model, self.on_unknown, self.workers = model, on_unknown, workers
        self.table = SelectedColumns(
            features, model.columns.names, [*range(features.n_columns), None]
        )
        self.target = model.columns.items[-1]

    def probabilities(self) -> Doubles:
        n_outcomes = self.target.n_outcomes
        return self._answer(lambda cut: softmax(cut.of_outcomes(), axis=1), n_outcomes, n_outcomes)

    def means(self) -> Doubles:
        return self._of_bins(lambda bins: bins.means()[:, None], 1)[:, 0]

    def quantiles(self, levels: Doubles) -> Doubles:
        """Each is a value that the column can hold."""
        assert isinstance(self.target, Number)
        window = self.target.window
        found = self._of_bins(lambda bins: bins.quantiles(levels), len(levels))
        held: Doubles = np.clip(window.nearest(found), window.low, window.high)
        return held

    def _of_bins(self, question: Callable[[Bins], Doubles], width: int) -> Doubles:
        return self._answer(lambda cut: question(cut.of_bins(N_BINS)), width, N_BINS)

    def _answer(self, question: Callable[[Slice], Doubles], width: int, passes: int) -> Doubles:
        model, j = self.model, len(self.model.columns) - 1

        def of_rows(encoded: Encoded) -> Doubles:
            return question(Slice(model, encoded.rows, j, encoded.unseen))

        out, others = np.empty((self.table.n_rows, width)), model.columns.modelled[:-1]
        return model.answer(of_rows, out, self.table, self.workers, self.on_unknown, others, passes)
