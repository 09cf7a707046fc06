"""How surprising each cell is, given all the others in its row."""

from functools import partial

import numpy as np
from scipy.special import log_softmax, logsumexp

from nade._columns.kinds.numbers import Number
from nade._columns.schema import Encoded
from nade._data.tables import Table
from nade._inference.model import Model
from nade._inference.slices import Slice
from nade._utils.arrays import Doubles
from nade._utils.threads import Workers

N_BINS = 24


def explain(model: Model, table: Table, workers: Workers, on_unknown: str | None) -> Doubles:
    out = np.empty((table.n_rows, table.n_columns))
    return model.answer(partial(surprises, model), out, table, workers, on_unknown, passes=N_BINS)


def surprises(model: Model, encoded: Encoded) -> Doubles:
    """log(1 + u / p), for the cell's probability p given the rest and u as a uniform guess.

    u / p is the evidence that the cell was overwritten at random. It averages at most 1 over the
    model's own rows, so it passes any t in at most one cell in t.
    """
    columns, (rows, unseen) = model.columns, encoded
    log_ratios = np.full((len(rows), len(columns)), -np.inf)
    for j in columns.scored:
        column, place, through = columns.items[j], columns.places[j], Slice(model, rows, j)
        if isinstance(column, Number):
            log_ratios[:, j] = _of_number(through, column)
        elif column.n_outcomes > 1:
            log_p = log_softmax(through.of_outcomes(), axis=1)
            own = np.take_along_axis(log_p, rows[:, place].astype(np.intp), 1)
            log_ratios[:, j] = -own[:, 0] - np.log(column.n_outcomes)
        if unseen is not None:
            log_ratios[unseen[:, place.start], j] = -column.unseen_score
    found: Doubles = np.logaddexp(0, log_ratios)
    return found


def _of_number(through: Slice, column: Number) -> Doubles:
    variables, resolution = through.rows[:, through.place], column.scale.resolution
    values, missing = variables[:, -1:], np.isnan(variables[:, -1:])
    asked = np.stack([variables, np.full_like(variables, np.nan)][: 1 + column.missing], axis=1)
    own, if_missing = through.at(asked).T[[0, -1], :, None]
    own = own + column.log_unit_of(values)
    # The cell has a bin to itself, whose mass is known even where the bins' draws would miss it.
    edges, log_masses = through.of_bins(N_BINS, values + np.array([-0.5, 0.5]) * resolution)
    is_own = np.abs((edges[:, 1:] + edges[:, :-1]) / 2 - values) < resolution / 2
    others = (
        np.where(is_own, -np.inf, log_masses),
        np.where(missing | (not column.missing), -np.inf, if_missing),
    )
    n_guesses = np.where(missing, 2, np.ptp(column.bounds) / resolution + 1)
    total = logsumexp(np.hstack([own, *others]), axis=1, keepdims=True)
    log_ratios: Doubles = (total - own - np.log(n_guesses))[:, 0]
    return log_ratios
