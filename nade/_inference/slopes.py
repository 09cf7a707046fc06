"""The gradient of a row's score by its real values."""

from typing import cast

import numpy as np
from scipy.special import softmax

from nade._columns.schema import Columns, Encoded
from nade._data.tables import Table
from nade._inference.model import Model
from nade._networks.logistics import Logistics
from nade._networks.mixture import Mixture
from nade._networks.protocol import HasValueGradient, Network, Probe, Trainable
from nade._utils.arrays import Array, Doubles
from nade._utils.threads import Workers

# A difference spans this share of a column's resolution, which bounds how narrow its density gets.
STEP = 1e-3
# A value within 2e-7 of one on its grid is read as that, so a step must be longer.
SNAPPED = 1e-6


def score_gradient(model: Model, table: Table, workers: Workers, on_unknown: str | None) -> Doubles:
    columns = model.columns
    probes, members = _probes(columns), _precise_members(model.network)

    def of_rows(encoded: Encoded) -> Doubles:
        rows = model.seen_rows(encoded, "score_gradient")
        if not probes:
            return np.zeros((len(rows), len(columns)))
        slopes = [_value_gradient(member, rows, probes) for member in members]
        if len(members) > 1:
            shares = softmax([member.score(rows) for member in members], axis=0)
            slopes = [np.einsum("mn,mnv->nv", shares, slopes)]
        return columns.by_column(slopes[0])

    out = np.empty((table.n_rows, len(columns)))
    return model.answer(of_rows, out, table, workers, on_unknown, passes=8 * len(members))


def _probes(columns: Columns) -> list[Probe]:
    probes, heads = [], columns.heads
    readers = {variable: [variable] for variable in range(len(columns.owners))}
    for variable, head in heads.items():
        for needed in head.needs:
            readers[needed].append(variable)
    for column, place in zip(columns, columns.places, strict=True):
        if column.kind != "real":
            continue
        variable, head = place.start, column.scale
        if not isinstance(head, Logistics):
            raise ValueError("score_gradient cannot use a model in format 1. Fit it again.")
        # A relation's residual can be far finer than the columns that it joins.
        related = (heads[reader] for reader in readers[variable])
        unbinned = (h for h in related if isinstance(h, Logistics) and not h.bin_width)
        step = STEP * min([head.resolution, *(p.resolution for h in unbinned for p in h.parts)])
        if head.bin_width:
            largest = max(abs(head.low), abs(head.high))
            step = min(max(step, SNAPPED * largest), head.bin_width / 4)
        probes.append(Probe(variable, step, head.window.low, head.window.high, readers[variable]))
    return probes


def _precise_members(network: Network) -> list[Network]:
    """Itself or an ensemble's members, in float64"""
    if isinstance(network, Mixture):
        return [each for member in network.members for each in _precise_members(member)]
    trainable = cast(Trainable, network)
    return [trainable.with_parameters(trainable.theta.astype(np.float64))]


def _value_gradient(network: Network, rows: Array, probes: list[Probe]) -> Doubles:
    """A network with no backward pass to its inputs is scored twice for each column."""
    if isinstance(network, HasValueGradient):
        return network.value_gradient(rows, probes)
    slopes, moved = np.zeros(rows.shape), rows.copy()
    for variable, step, low, high, _ in probes:
        values, ends, scores = rows[:, variable], [], []
        for side in (-1, 1):
            end = values + side * np.maximum(step, 4 * np.spacing(np.abs(values)))
            ends.append(np.where((low <= values) & (values <= high), end.clip(low, high), end))
            moved[:, variable] = ends[-1]
            scores.append(network.score(moved))
        moved[:, variable], run = values, ends[1] - ends[0]
        np.divide(scores[1] - scores[0], run, out=slopes[:, variable], where=run > 0)
    return slopes
