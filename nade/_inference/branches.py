"""Ways to split a partly known row into cases, each of which leaves less to chance."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._core.heads import Role
from nade._inference.model import Model
from nade._inference.stand_ins import N_STAND_INS
from nade._networks.protocol import Evidence
from nade._utils.arrays import Array, Doubles, Indices, Mask

# Labels are enumerated in full if they have so many combinations, and else in part. The labels of
# one column alone always are.
MOST_COMBINATIONS, MOST_PARTIAL = 1024, 64


class Branch(NamedTuple):
    sizes: Indices  # each row's number of cases, or 1 where it does not apply
    applies: Mask
    # Narrows some of the candidates, given their places and the number of each one's case
    settle: Callable[[Evidence, Indices, Indices], None]


def alternatives(n_rows: int, place: slice, variables: Array) -> Branch:
    def settle(candidates: Evidence, which: Indices, cases: Indices) -> None:
        candidates.rows[which, place], candidates.roles[which, place] = variables[cases], Role.KNOWN

    return Branch(np.full(n_rows, len(variables)), np.ones(n_rows, bool), settle)


def stand_in_branch(model: Model, roles: Array) -> Branch:
    """Sums out whatever of the context is not KNOWN."""
    in_context = model.columns.in_context

    def settle(candidates: Evidence, which: Indices, cases: Indices) -> None:
        assert model.stand_ins is not None
        rows, unknown = candidates.rows[which], candidates.roles[which] != Role.KNOWN
        model.stand_ins.fill(model.columns, rows, unknown, cases)
        candidates.rows[which], candidates.roles[np.ix_(which, in_context)] = rows, Role.KNOWN

    applies: Mask = np.asarray((roles[:, in_context] != Role.KNOWN).any(axis=1))
    return Branch(np.where(applies, N_STAND_INS, 1), applies, settle)


def label_branches(
    columns: Columns, order: Indices, evidence: Evidence, useful: Mask, n_cases: Indices
) -> Iterator[Branch]:
    """For the useful variables, earliest first. The rows have ``n_cases`` already."""
    sizes = {}
    states: dict[int, Doubles] = {}
    if evidence.limits is not None:
        useful = useful & ~np.isfinite(evidence.limits).any(axis=2)
    for variable in order[useful[:, order].any(axis=0)].tolist():
        column = columns.items[columns.owners[variable]]
        if len(states.setdefault(variable, column.states)):
            present = evidence.roles[:, variable] == Role.PRESENT
            own = len(states[variable]) - (present & column.missing)
            sizes[variable] = np.where(useful[:, variable], np.maximum(own, 1), 1)
    logs = np.log([*sizes.values(), n_cases])
    whole = (logs.sum(axis=0) <= np.log(MOST_COMBINATIONS + 0.5)) | ((logs > 0).sum(axis=0) <= 1)
    for variable, own in sizes.items():
        applies = useful[:, variable] & (whole | (n_cases * own <= MOST_PARTIAL))
        n_cases = n_cases * np.where(applies, own, 1)
        yield Branch(
            np.where(applies, own, 1), applies, partial(_settle_label, variable, states[variable])
        )


def _settle_label(
    variable: int, states: Doubles, candidates: Evidence, which: Indices, cases: Indices
) -> None:
    candidates.rows[which, variable], candidates.roles[which, variable] = states[cases], Role.KNOWN


def relation_branches(columns: Columns, evidence: Evidence, confounders: Mask) -> Iterator[Branch]:
    """A known total leaves its one unknown term so little room that draws would all miss it. So
    that term's range is cut at the values that the total's usual residuals imply."""
    rows, roles = evidence[:2]
    known, taken = roles == Role.KNOWN, np.zeros(roles.shape, bool)
    for total, parents, residuals in columns.sums:
        variables = [variable for variable, _ in parents]
        usable = known & ~np.isnan(rows)
        solvable = usable[:, total] & (usable[:, variables].sum(axis=1) == len(variables) - 1)
        for variable in variables:
            applies = solvable & confounders[:, variable] & ~taken[:, variable]
            if applies.any() and columns.items[columns.owners[variable]].is_numeric:
                taken[:, variable] |= applies
                missing = columns.items[columns.owners[variable]].missing & (
                    roles[:, variable] == Role.FREE
                )
                settle = partial(_settle_term, columns, total, parents, residuals, variable)
                yield Branch(np.where(applies, len(residuals) + 1 + missing, 1), applies, settle)


def relations_at_stake(columns: Columns, evidence: Evidence, confounders: Mask) -> Mask:
    """(rows, sums): those with a condition on the total, and a term that is drawn before it.
    A row has none if ``relation_branches`` has solved them all."""
    rows, roles, limits = evidence[:3]
    known = roles == Role.KNOWN
    missing = known & np.isnan(rows)
    held = known if limits is None else known | np.isfinite(limits).any(axis=2)
    at_stake, aimed = np.zeros((2, len(rows), len(columns.sums)), bool)
    for k, (total, parents, _) in enumerate(columns.sums):
        variables = [variable for variable, _ in parents]
        applies = held[:, total] & ~missing[:, [total, *variables]].any(axis=1)
        at_stake[:, k] = applies & confounders[:, variables].any(axis=1)
        aimed[:, k] = known[:, total] & ((~known[:, variables]).sum(axis=1) == 1)
    return at_stake & (at_stake & ~aimed).any(axis=1, keepdims=True)


def keep_relations(columns: Columns, rows: Array, at_stake: Mask) -> Mask:
    kept = np.ones(len(rows), bool)
    for k in np.flatnonzero(at_stake.any(axis=0)).tolist():
        total, parents, _ = columns.sums[k]
        column = columns.items[columns.owners[total]]
        assert isinstance(column, Number)
        residuals = rows[:, total] - sum(c * rows[:, variable] for variable, c in parents)
        kept &= column.is_usual(residuals) | ~at_stake[:, k]
    return kept


def implied_values(
    rows: Array, terms: tuple[tuple[int, float], ...], variable: int, residuals: Doubles
) -> Doubles:
    """(rows, residuals): the variable's values at which the weighted terms and a residual sum to
    0"""
    rest = sum(c * rows[:, [other]] for other, c in terms if other != variable)
    values: Doubles = -(rest + residuals) / dict(terms)[variable]
    return values


def _settle_term(
    columns: Columns,
    total: int,
    parents: tuple[tuple[int, float], ...],
    residuals: Doubles,
    variable: int,
    candidates: Evidence,
    which: Indices,
    cases: Indices,
) -> None:
    rows, roles, limits = candidates[:3]
    column, place = (
        columns.items[columns.owners[variable]],
        columns.places[columns.owners[variable]],
    )
    assert isinstance(column, Number) and limits is not None
    missing = cases > len(residuals)  # the last case, where a missing value is possible
    rows[which[missing], place], roles[which[missing], place] = np.nan, Role.KNOWN
    which, cases = which[~missing], cases[~missing]
    edges = np.concatenate([[-np.inf], residuals, [np.inf]])[np.column_stack([cases, cases + 1])]
    low, high = np.sort(implied_values(rows[which], ((total, -1.0), *parents), variable, edges)).T
    window = column.window
    low, high = window.ceiling(low), window.ceiling(high) - column.step
    low = np.maximum(np.maximum(low, window.low), limits[which, variable, 0])
    high = np.minimum(np.minimum(high, window.high), limits[which, variable, 1])
    roles[which, place] = Role.PRESENT
    limits[which, place] = np.stack([column.variables_of(low), column.variables_of(high)], axis=2)
