"""Conditional questions in the user's terms: given values, gaps to fill, one column's odds."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import softmax

from nade._arrays import Array, Doubles
from nade._columns import frames
from nade._columns.column import gaps_in
from nade._columns.tables import Table
from nade._core.heads import Role
from nade._model import Model
from nade._options import draw_seed
from nade._posterior import Posterior
from nade._threads import Workers
from nade._warnings import warn_user

# An answer is poor if it rests on fewer effective candidates than this, or than it has draws.
POOR_SIZE = 10
ADVICE = "Fitting with the known columns first in ordering= makes it exact."


def sample_given(
    model: Model, n_rows: int, given: Any, rng: np.random.Generator, workers: Workers
) -> Any:
    columns = model.columns
    if not hasattr(given, "items"):
        raise ValueError(f"given must be a dict of values by column; got {given!r}.")
    row = np.zeros(len(columns), model.networks[0].layout.cell_dtype)
    roles = np.full(len(columns), Role.FREE, np.uint8)
    for key, value in given.items():
        j, values = columns.position(key), np.empty(1, object)
        column, values[0] = columns.items[j], value
        # Thresholded columns are given as they are sampled: as 0 or 1.
        cells, unseen = column.encode(frames.tidy(values, column.name))
        if unseen[0]:
            raise ValueError(
                f"Cannot condition column {column.name!r} on {value!r}, which it never held in "
                "training."
            )
        row[j], roles[j] = cells[0], Role.KNOWN
    posterior = Posterior(model, row, roles, rng, workers)
    rows = posterior.draw(n_rows)
    if posterior.effective_size < max(n_rows, POOR_SIZE):
        warn_user(
            f"The effective sample size is only {posterior.effective_size:.0f} for {n_rows} rows, "
            f"so they are approximate and may repeat. {ADVICE}",
            UserWarning,
        )
    return columns.decode(rows)


def impute(
    model: Model,
    table: Table,
    draw: bool,
    refusal: str | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Any:
    columns, dense = model.columns, table.take(slice(None))
    rows, unseen = columns.encode(dense, refusal, allow_gaps=True)
    rows = rows.copy()
    # An unseen label says nothing, and a column that never had a value has none to offer.
    roles = np.full(rows.shape, Role.KNOWN, np.uint8)
    if unseen is not None:
        roles[unseen] = Role.FREE
    for j, column in enumerate(columns):
        if column.labels or column.scale:
            roles[gaps_in(dense.column(j)), j] = Role.PRESENT
    gaps = roles == Role.PRESENT

    twins = defaultdict(list)
    for i in np.flatnonzero(gaps.any(axis=1)).tolist():
        twins[rows[i].tobytes(), roles[i].tobytes()].append(i)
    seed = draw_seed(rng)

    def fill(group: list[int]) -> int:
        first = group[0]
        posterior = Posterior(
            model, rows[first], roles[first], np.random.default_rng([seed, first])
        )
        rows[group] = posterior.draw(len(group)) if draw else posterior.best_guess()
        return len(group) * (posterior.effective_size < max(draw * len(group), POOR_SIZE))

    if n_poor := sum(workers.map(fill, list(twins.values()))):
        warn_user(
            f"The effective sample size is poor for {n_poor} of {len(rows)} rows, so what was "
            f"filled in there is approximate. {ADVICE}",
            UserWarning,
        )
    return columns.fill(table, rows, gaps)


def column_proba(
    model: Model, table: Table, key: Any, refusal: str | None, workers: Workers
) -> Doubles:
    j = model.columns.position(key)
    column = model.columns.items[j]
    if column.scale:
        raise ValueError(
            f"Column {column.name!r} is {column.kind}; column_proba needs a binary or categorical "
            "one. Use sample(given=...) or impute."
        )
    probabilities: Array = softmax(model.score_outcomes(table, j, workers, refusal), axis=1)
    return probabilities
