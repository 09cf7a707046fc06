"""Conditional questions in the user's terms: given values, missing values to fill, marginals."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from nade._columns.base import Column
from nade._columns.schema import Columns
from nade._core.heads import Role
from nade._data.tables import Table
from nade._data.values import missing_in
from nade._inference.branches import Branch
from nade._inference.conditions import (
    context_of,
    evidence_of,
    impose_context,
    is_pooled,
    rare_options,
    require_context,
)
from nade._inference.model import Model
from nade._inference.posterior import Posterior
from nade._networks.protocol import Evidence
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user

# An answer is poor if it rests on fewer effective candidates than this, or than it has draws.
POOR_SIZE, POOR_SIZE_FOR_SCORE = 10, 30
ADVICE = "Fitting with the known columns first in ordering=, or a DeepNADE, makes it exact."
ROWS_AT_ONCE = 2048


def sample_given(
    model: Model,
    n_rows: int,
    given: Mapping[Any, Any],
    on_unknown: str | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Any:
    columns = model.columns
    context, conditions = context_of(columns, given, n_rows)
    evidence, branches = evidence_of(columns, conditions)
    n_contexts = max(map(len, context.values()), default=1)
    n_rows, first = max(n_rows, n_contexts), np.zeros(n_contexts, np.intp)
    evidence = evidence.take(first)
    branches = [Branch(sizes[first], applies[first], settle) for sizes, applies, settle in branches]
    impose_context(columns, context, evidence, on_unknown)
    posterior = Posterior(model, evidence, rng, workers, branches)
    rows = posterior.draw(np.arange(n_rows) % n_contexts)
    if posterior.is_impossible.any():
        raise ValueError(f"No row meets all of {conditions}, as far as the model can find.")
    if (size := posterior.effective_sizes.min()) < max(n_rows // n_contexts, POOR_SIZE):
        warn_user(
            f"The effective sample size is only {size:.0f} for {n_rows} rows, so they are "
            f"approximate and may repeat. {ADVICE}",
            UserWarning,
        )
    own = {j: np.resize(values, n_rows) for j, values in context.items()}
    for key, condition in conditions.items():
        column = columns.items[j := columns.position(key)]
        if len(rare := rare_options(column, condition)):
            own[j] = _unpooled(column, rows[:, columns.places[j]], rng.choice(rare, n_rows))
    return columns.decode(rows, own, rng)


def _unpooled(column: Column, variables: Array, cells: Array) -> Array:
    """Its labels, with the user's own cell, if there is one, for the marker of the rare ones"""
    is_rare = (variables[:, 0] == len(column.labels) - 1) & ~missing_in(cells)
    return np.where(is_rare, cells.astype(object), column.decode(variables))


def sample_for_rows(
    model: Model,
    table: Table,
    held: Collection[int],
    on_unknown: str | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Any:
    """One draw for each row. A missing value among the ``held`` columns says nothing, and is drawn
    too."""
    columns, dense = model.columns, table.take(slice(None))
    require_context(columns, held)
    held = [j for j in held if j not in columns.context]
    advice = "A draw cannot be conditioned on it."
    rows = columns.encode(dense, advice, allow_missing=True, only=held).rows.copy()
    known = np.zeros((len(rows), len(columns)), bool)
    for j in held:
        known[:, j] = ~missing_in(dense.column(j))
    roles = np.where(known[:, columns.owners], Role.KNOWN, Role.FREE).astype(np.uint8)
    if own := columns.context:
        context, unseen = columns.encode(dense, on_unknown, only=own)
        np.copyto(rows, context, where=columns.in_context)
        roles[:, columns.in_context] = Role.KNOWN
        if unseen is not None:
            roles[unseen] = Role.FREE
    _complete(model, rows, roles, np.arange(len(rows)), None, rng, workers)
    keys = [j for j in columns.key_columns if not missing_in(dense.column(j)).all()]
    cells = {j: columns.items[j].read(dense, j) for j in (*own, *keys)}
    for j in filter(lambda j: is_pooled(columns.items[j]), held):
        cells[j] = _unpooled(columns.items[j], rows[:, columns.places[j]], dense.column(j))
    return columns.decode(rows, cells, rng)


def impute(
    model: Model,
    table: Table,
    draw: bool,
    on_unknown: str | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Any:
    columns, dense = model.columns, table.take(slice(None))
    rows, unseen = columns.encode(dense, on_unknown, allow_missing=True)
    rows, missing = rows.copy(), np.zeros((len(rows), len(columns)), bool)
    # An unseen label says nothing.
    roles = np.full(rows.shape, Role.KNOWN, np.uint8)
    if unseen is not None:
        roles[unseen] = Role.FREE
    for j in columns.scored:
        if (column := columns.items[j]).labels or column.is_numeric:
            missing[:, j] = missing_in(dense.column(j))
            roles[missing[:, j], columns.places[j]] = Role.FREE
            roles[missing[:, j], columns.places[j].start] = (
                Role.PRESENT if column.missing else Role.FREE
            )
        elif missing_in(dense.column(j)).any():
            warn_user(
                f"Column {column.name!r} had no value in training, so its missing cells stay "
                "missing. Drop it, or fit on rows that have it.",
                UserWarning,
            )
    left = missing if draw else _guess_directly(model, rows, roles, missing, workers)
    which = np.flatnonzero(left.any(axis=1))
    _complete(model, rows, roles, which, None if draw else left, rng, workers)
    return columns.fill(table, rows, missing)


def _guess_directly(
    model: Model, rows: Array, roles: Array, missing: Mask, workers: Workers
) -> Mask:
    """Fill in the guesses that the network knows without sampling. Returns the missing values that
    are left."""
    columns = model.columns
    has_context = (roles[:, columns.in_context] == Role.KNOWN).all(axis=1)
    which = np.flatnonzero(missing.any(axis=1) & has_context)
    evidence, left = Evidence(rows[which], roles[which]), missing.copy()
    done = model.network.guess(evidence, missing[which][:, columns.owners], workers)
    for variable in np.flatnonzero(done.any(axis=0)).tolist():
        j, found = columns.owners[variable], done[:, variable]
        rows[which[found], variable] = columns.items[j].rounded(evidence.rows[found, variable])
        left[which[found], j] = False
    return left


def _complete(
    model: Model,
    rows: Array,
    roles: Array,
    which: Indices,
    guessed: Mask | None,
    rng: np.random.Generator,
    workers: Workers,
) -> None:
    """In place, with a draw or else with a guess at these (rows, columns). Equal rows share the
    work."""
    n_poor, rows_of = 0, model.columns.owners
    known = np.where(roles[which] == Role.KNOWN, rows[which], 0)
    parts = [
        known.view(np.uint8),
        roles[which],
        *([] if guessed is None else [guessed[which]]),
    ]
    keys = np.ascontiguousarray(np.hstack(parts), np.uint8)
    _, first, twins = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], True, True)
    for group in chunk_slices(len(first), ROWS_AT_ONCE):
        members = (group.start <= twins) & (twins < group.stop)
        own, owners = which[first[group]], twins[members] - group.start
        evidence = Evidence(rows[own], roles[own])
        if guessed is None:
            posterior = Posterior(model, evidence, rng, workers)
            rows[which[members]] = posterior.draw(owners)
        else:
            posterior = Posterior(model, evidence, rng, workers, (), guessed[own][:, rows_of])
            rows[which[members]] = posterior.best_guess(guessed[own])[owners]
        least = np.maximum(np.bincount(owners) * (guessed is None), POOR_SIZE)
        n_poor += int(np.count_nonzero((posterior.effective_sizes < least)[owners]))
    if n_poor:
        warn_user(
            f"The effective sample size is poor for {n_poor} of {len(rows)} rows, so what was "
            f"filled in there is approximate. {ADVICE}",
            UserWarning,
        )


def score_marginal(
    model: Model,
    table: Table,
    asked: Collection[int],
    given: Collection[int],
    on_unknown: str | None,
    rng: np.random.Generator,
    workers: Workers,
) -> Doubles:
    """A cell that was never seen is summed out, and gets its low score if it is asked about."""
    columns, scores, poor = model.columns, np.zeros(table.n_rows), np.zeros(table.n_rows, bool)
    for group in chunk_slices(table.n_rows, ROWS_AT_ONCE):
        rows, unseen = columns.encode(table.take(group), on_unknown, only=[*asked, *given])
        seen = np.ones(rows.shape, bool) if unseen is None else ~unseen
        scores[group] = np.where(
            _variables_of(columns, asked) & ~seen, columns.unseen_scores, 0
        ).sum(1)
        for sign, known in ((1, [*asked, *given]), (-1, given)) if given else ((1, asked),):
            roles = np.where(_variables_of(columns, known) & seen, Role.KNOWN, Role.FREE)
            evidence = Evidence(
                rows, roles.astype(np.uint8), None, _variables_of(columns, given) & seen
            )
            posterior = Posterior(model, evidence, rng, workers)
            scores[group] += sign * posterior.log_evidence()
            poor[group] |= posterior.effective_sizes < POOR_SIZE_FOR_SCORE
    if poor.any():
        warn_user(
            f"The effective sample size is poor for {poor.sum()} of {len(poor)} rows, so their "
            f"scores are rough, and more often too low than too high. {ADVICE}",
            UserWarning,
        )
    return scores


def _variables_of(columns: Columns, which: Collection[int]) -> Mask:
    return np.isin(columns.owners, list(which))


def column_proba(
    model: Model, table: Table, j: int, on_unknown: str | None, workers: Workers
) -> Doubles:
    column = model.columns.items[j]
    if j in model.columns.context:
        raise ValueError(f"Column {column.name!r} is context, so it has no probability.")
    if (column.is_numeric and not column.labels) or not column.n_variables:
        raise ValueError(
            f"Column {column.name!r} is {column.kind}; column_proba needs one with labels, or "
            "with only a few numbers. Use sample(given=...) or impute."
        )
    probabilities: Array = softmax(model.score_outcomes(table, j, workers, on_unknown), axis=1)
    return probabilities
