"""The Rosenblatt transform: a row to its conditional distribution functions, and back.

u_i = P(X_i <= x_i | the variables before i), spread at random over any point mass. For rows from
the model, the u_i are independent and uniform.
"""

from typing import Any

import numpy as np

from nade._columns.schema import Encoded
from nade._core.heads import Role
from nade._data.frames import collected
from nade._data.matching import in_fitted_order
from nade._data.tables import Table
from nade._inference.model import Model
from nade._networks.heads import variable_dtype
from nade._networks.logistics import Logistics
from nade._networks.protocol import Evidence, Network, members_of
from nade._utils.arrays import Array, Doubles
from nade._utils.threads import SERIAL, Workers


def to_uniform(
    model: Model, table: Table, rng: np.random.Generator, workers: Workers, on_unknown: str | None
) -> Doubles:
    network, columns = _one_ordering(model, "to_uniform"), model.columns

    def intervals(encoded: Encoded) -> Doubles:
        """(rows, columns, 2): where each cell's mass begins, and how large it is"""
        rows = model.seen_rows(encoded, "to_uniform")
        roles = np.tile(np.where(columns.in_context, Role.KNOWN, Role.RANKED), (len(rows), 1))
        limits, out = np.zeros((*rows.shape, 2)), np.full((len(rows), len(columns), 2), np.nan)
        network.complete(Evidence(rows.copy(), roles.astype(np.uint8), limits), 0, SERIAL)
        for j in columns.scored:
            start, width = np.zeros(len(rows)), np.ones(len(rows))
            for below, through in limits[:, columns.places[j]].transpose(1, 2, 0):  # they nest
                start, width = start + width * below, width * (through - below)
            out[:, j, 0], out[:, j, 1] = start, width
        return out

    shape = table.n_rows, len(columns)
    found = model.answer(intervals, np.empty((*shape, 2)), table, workers, on_unknown)
    levels: Doubles = (found[..., 0] + found[..., 1] * rng.random(shape)).clip(0, 1)
    return levels


def from_uniform(model: Model, U: Any, workers: Workers) -> Array:
    network, columns = _one_ordering(model, "from_uniform"), model.columns
    if columns.context:
        name = columns.names[columns.context[0]]
        raise ValueError(
            f"from_uniform cannot give column {name!r}, which is context and has no distribution. "
            "Draw with sample(given=...)."
        )
    levels = np.asarray(collected(U), np.float64)
    if levels.ndim != 2 or levels.shape[1] != len(columns) or not len(levels):
        raise ValueError(f"U must have shape (n_rows, {len(columns)}); got {levels.shape}.")
    names = columns.names if columns.form.is_frame else None
    levels = in_fitted_order("U", U, levels, names)[:, columns.owners]
    if not np.all((levels >= 0) & (levels <= 1)):
        raise ValueError("U must hold numbers from 0 to 1.")
    roles = np.where(np.diff(columns.owners, prepend=-1), Role.QUANTILE, Role.CONTINUED)
    rows = np.zeros(levels.shape, variable_dtype(network.heads))
    limits = np.stack([levels, np.zeros(levels.shape)], axis=2)
    evidence = Evidence(rows, np.tile(roles.astype(np.uint8), (len(rows), 1)), limits)
    network.complete(evidence, 0, workers)
    return rows


def _one_ordering(model: Model, name: str) -> Network:
    network = model.network
    if members_of(network):
        raise ValueError(
            f"{name} needs one chain of conditionals, and an ensemble or an order-agnostic network "
            "is a mixture of several. Use NADE, DeepNADE(ordering='auto'), or one of an "
            "ensemble's estimators_."
        )
    if any(h.is_numeric and not isinstance(h, Logistics) for h in network.heads.values()):
        raise ValueError(f"{name} cannot use the numbers of a model in format 1. Fit it again.")
    return network
