"""Ways to split a partly known row into cases, each of which leaves less to chance."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from nade._columns.equations import Equation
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
    """A condition on a total leaves its one unknown term so little room that draws would all miss
    it. So that term's range is cut at the values that the total's usual residuals imply. A time is
    so bound by a later one whatever other terms are unknown, as their ranges are short."""
    rows, roles, limits = evidence[:3]
    known, taken = (roles == Role.KNOWN) & ~np.isnan(rows), np.zeros(roles.shape, bool)
    held = known if limits is None else known | np.isfinite(limits).any(axis=2)
    for equation in columns.equations:
        total, factor = equation.total, equation.factor
        terms = {variable: columns.items[columns.owners[variable]] for variable in equation.terms}
        for variable, column in terms.items():
            others = [other for other in terms if other != variable]
            is_time = [other for other in terms if terms[other].kind == "datetime"] == [variable]
            has_rest = known[:, others].all(axis=1)
            free = confounders[:, variable] & ~taken[:, variable] & column.is_numeric
            sharp = free & known[:, total] & has_rest
            if factor:  # a factor of 0 hides the others
                sharp &= (rows[:, [total, *others]] != 0).all(axis=1)
            rough = free & ~sharp & held[:, total] & (has_rest | is_time) & (not factor)
            taken[:, variable] |= sharp | rough
            missing = column.missing & (roles[:, variable] == Role.FREE)
            for applies, find, n_cuts in (
                (sharp, partial(_sharp_cuts, equation, variable), len(equation.cuts)),
                (rough, partial(_rough_cuts, columns, equation, variable), 2),
            ):
                if applies.any():
                    settle = partial(_settle_term, columns, variable, find)
                    yield Branch(np.where(applies, n_cuts + 1 + missing, 1), applies, settle)


def relations_at_stake(columns: Columns, evidence: Evidence, confounders: Mask) -> Mask:
    """(rows, relations): those with a condition on the total, and a term that is drawn before it.
    A row has none if ``relation_branches`` has solved them all."""
    rows, roles, limits = evidence[:3]
    known = roles == Role.KNOWN
    missing = known & np.isnan(rows)
    held = known if limits is None else known | np.isfinite(limits).any(axis=2)
    at_stake, aimed = np.zeros((2, len(rows), len(columns.equations)), bool)
    for k, equation in enumerate(columns.equations):
        total, variables = equation.total, list(equation.terms)
        applies = held[:, total] & ~missing[:, [total, *variables]].any(axis=1)
        at_stake[:, k] = applies & confounders[:, variables].any(axis=1)
        aimed[:, k] = known[:, total] & ((~known[:, variables]).sum(axis=1) == 1)
    return at_stake & (at_stake & ~aimed).any(axis=1, keepdims=True)


def keep_relations(columns: Columns, rows: Array, at_stake: Mask) -> Mask:
    kept = np.ones(len(rows), bool)
    for k in np.flatnonzero(at_stake.any(axis=0)).tolist():
        equation = columns.equations[k]
        column = columns.items[columns.owners[equation.total]]
        assert isinstance(column, Number)
        kept &= column.is_usual(equation.residuals(rows)) | ~at_stake[:, k]
    return kept


def _sharp_cuts(equation: Equation, variable: int, own: Evidence) -> Doubles:
    return np.sort(equation.solved_for(variable, own.rows))


def _rough_cuts(columns: Columns, equation: Equation, variable: int, own: Evidence) -> Doubles:
    """The least and the greatest value that a usual residual allows"""
    assert own.limits is not None
    total, sums = equation.total, np.tile(equation.cuts[[0, -1]], (len(own.rows), 1))
    for other, coefficient in ((total, -1.0), *equation.terms.items()):
        if other != variable:
            column, value = columns.items[columns.owners[other]], own.rows[:, [other]]
            usual = column.bounds or (0, column.n_outcomes - 1)
            is_known = (own.roles[:, [other]] == Role.KNOWN) & ~np.isnan(value)
            ends = np.where(is_known, value, own.limits[:, other] if other == total else usual)
            sums += np.sort(coefficient * ends)
    return np.sort(-sums / equation.terms[variable])


def _settle_term(
    columns: Columns,
    variable: int,
    find_cuts: Callable[[Evidence], Doubles],
    candidates: Evidence,
    which: Indices,
    cases: Indices,
) -> None:
    rows, roles, limits = candidates[:3]
    column, place = columns.items[j := columns.owners[variable]], columns.places[j]
    assert isinstance(column, Number) and limits is not None
    cuts = find_cuts(candidates.take(which))
    missing = cases > cuts.shape[1]  # the last case, where a missing value is possible
    rows[which[missing], place], roles[which[missing], place] = np.nan, Role.KNOWN
    which, cases, cuts = which[~missing], cases[~missing], cuts[~missing]
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    low, high = np.take_along_axis(edges, np.column_stack([cases, cases + 1]), 1).T
    # Where the total implies a value that is only new, the rows have moved on and the relation
    # holds. The far tails of two guesses are no ground for thinking that it broke.
    least, most = np.clip(cuts[:, [0, -1]].T, *limits[which, variable].T)
    nearest = np.clip(column.typical, least, most)
    is_new = (least < most) & ((nearest < column.scale.low) | (nearest > column.scale.high))
    is_new &= ~column.forbids(nearest[:, None])
    low[is_new & (cases % cuts.shape[1] == 0)] = np.inf
    high[is_new & (cases % cuts.shape[1] == 0)] = -np.inf
    window = column.window
    low, high = window.ceiling(low), window.ceiling(high) - column.step
    low = np.maximum(np.maximum(low, window.low), limits[which, variable, 0])
    high = np.minimum(np.minimum(high, window.high), limits[which, variable, 1])
    roles[which, place] = Role.PRESENT
    limits[which, place] = np.stack([column.variables_of(low), column.variables_of(high)], axis=2)
