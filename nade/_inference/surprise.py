"""How surprising each cell is, given all the others in its row."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from nade._columns.numbers import Number
from nade._columns.schema import Encoded
from nade._columns.tables import Table
from nade._inference.model import Model
from nade._inference.slices import Slice
from nade._utils.arrays import Doubles
from nade._utils.threads import Workers

N_BINS = 24
MODE = 0


def explain(model: Model, table: Table, workers: Workers, refusal: str | None) -> Doubles:
    out = np.empty((table.n_rows, table.n_columns))
    return model.answer(partial(_surprises, model), out, table, workers, refusal, passes=N_BINS)


def _surprises(model: Model, encoded: Encoded) -> Doubles:
    """-log of the probability, given the rest, of a value that is no likelier than the cell's"""
    columns, (rows, unseen) = model.columns, encoded
    out = np.zeros((len(rows), len(columns)))
    for j in columns.modelled:
        column, place = columns.items[j], columns.places[j]
        through = Slice(model, rows, j)
        if isinstance(column, Number):
            out[:, j] = _of_number(through, column)
        else:
            log_p = through.of_outcomes()
            own = np.take_along_axis(log_p, rows[:, place].astype(np.intp), 1)
            out[:, j] = _tail(log_p, log_p <= own)
            if MODE == 1:
                out[:, j] = log_p.max(1) - own[:, 0]
            if MODE == 2:
                out[:, j] = logsumexp(log_p, 1) - own[:, 0] - np.log(column.n_outcomes)
        if unseen is not None:
            out[unseen[:, place.start], j] = -column.unseen_score
    return out


def _of_number(through: Slice, column: Number) -> Doubles:
    cells, resolution = through.rows[:, through.place], column.scale.resolution
    values, gaps = cells[:, -1:], np.isnan(cells[:, -1:])
    own, gap = through.at(
        np.stack([cells, np.full_like(cells, np.nan)][: 1 + column.missing], 1)
    ).T[[0, -1], :, None]
    own = own + column.log_unit_of(values)
    # The cell has a bin to itself, whose mass is known even where the bins' draws would miss it.
    edges, log_masses = through.of_bins(N_BINS, values + [-resolution / 2, resolution / 2])
    centres, widths = (edges[:, 1:] + edges[:, :-1]) / 2, np.maximum(np.diff(edges), resolution)
    log_masses = np.where(np.abs(centres - values) < resolution / 2, -np.inf, log_masses)
    rarer = (log_masses - np.log(widths / resolution) <= own) & ~gaps
    gap = np.where(gaps | (not column.missing), -np.inf, gap)
    rarer = np.hstack([rarer, np.ones_like(gaps), np.zeros_like(gaps)])
    if MODE == 1:
        return np.maximum((log_masses - np.log(widths / resolution)).max(1) - own[:, 0], 0)
    if MODE == 2:
        return (
            logsumexp(np.hstack([log_masses, own, gap]), 1)
            - own[:, 0]
            - np.log(np.ptp(column.spread(16)) / resolution + 1)
        )
    return _tail(np.hstack([log_masses, own, gap]), rarer)


def _tail(log_masses: Doubles, rarer: Doubles) -> Doubles:
    found: Doubles = logsumexp(log_masses, 1) - logsumexp(np.where(rarer, log_masses, -np.inf), 1)
    return found
