"""The distribution of some variables of each row, given the others.

A row is split into cases as far as that is cheap. Any other variable is drawn by the network, and
weighted by the probability of the evidence: that is importance sampling, by likelihood weighting.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nade._core.heads import Role
from nade._inference.branches import (
    Branch,
    keep_relations,
    label_branches,
    relation_branches,
    relations_at_stake,
    stand_in_branch,
)
from nade._inference.model import Model
from nade._networks.protocol import Evidence
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.options import draw_seed
from nade._utils.threads import Workers

FIRST_ROUND, CHUNK_CELLS = 128, 2**20
# Candidates are added until their effective number is this many for each draw that is wanted, for
# a best guess, or for a probability. Resampling then inflates a variance by a twentieth, and a
# probability is good to a twentieth.
ENOUGH_PER_DRAW, ENOUGH_FOR_GUESS, ENOUGH_FOR_SCORE = 20, 50, 400
# The most candidates, in multiples of that goal
EFFORT = 40
# The core's log weight for a condition that cannot be met is far below this.
IMPOSSIBLE = -1e20


class Candidates(NamedTuple):
    rows: Array
    owners: Indices  # ascending: the row of the evidence that each completes
    weights: Doubles  # summing to 1 for each owner
    shares: Doubles  # by row of the evidence: these candidates' share of all its weight so far


class Posterior:
    """Answers one question. ``effective_sizes`` then has each row's: infinite if that was exact."""

    def __init__(
        self,
        model: Model,
        evidence: Evidence,
        rng: np.random.Generator,
        workers: Workers,
        branches: Sequence[Branch] = (),
        wanted: Mask | None = None,
    ) -> None:
        """The ``wanted`` variables are those to guess."""
        self.model, self.rng, self.workers, n_rows = model, rng, workers, len(evidence.rows)
        network, columns = model.network, model.columns
        given = evidence.roles == Role.KNOWN if evidence.given is None else evidence.given
        evidence = evidence._replace(given=given | columns.in_context)
        self.evidence, self.branches = evidence, list(branches)
        stand_ins = stand_in_branch(model, evidence.roles)
        self.log_prior = -np.log(stand_ins.sizes)  # of each stand-in
        if stand_ins.applies.any():
            self.branches.append(stand_ins)
        loose = network.confounders(settled := self._first_cases())
        if solved := list(relation_branches(columns, settled, loose)):
            self.branches += solved
            if evidence.limits is None:
                limits = np.tile([-np.inf, np.inf], (*evidence.rows.shape, 1))
                self.evidence = evidence._replace(limits=limits)
        self.at_stake = relations_at_stake(columns, self._first_cases(), loose)
        useful = loose if wanted is None else loose | wanted
        self.branches += label_branches(columns, network.order, settled, useful, self.sizes)

        loose = network.confounders(settled := self._first_cases())
        if wanted is not None:
            loose = loose | (wanted & (settled.roles != Role.KNOWN))
        self.is_exact: Mask = np.asarray(~loose.any(axis=1))
        self.effective_sizes = np.full(n_rows, np.inf)
        self.log_totals = np.full(n_rows, -np.inf)
        self.n_drawn = np.zeros(n_rows, np.intp)
        self.ends = np.cumsum(self.sizes)
        self.odds = np.ones(self.ends[-1])  # of each case, summing to 1 for each row

    @property
    def sizes(self) -> Indices:
        ones = np.ones(len(self.evidence.rows), np.intp)
        sizes: Indices = np.prod([ones, *(branch.sizes for branch in self.branches)], axis=0)
        return sizes

    @property
    def is_impossible(self) -> Mask:
        return self.log_totals < IMPOSSIBLE

    def log_evidence(self) -> Doubles:
        for _ in self._rounds(np.full(len(self.ends), ENOUGH_FOR_SCORE)):
            pass
        log_means: Doubles = self.log_totals - np.log(np.maximum(self.n_drawn, 1))
        return log_means + self.log_prior

    def draw(self, owners: Indices) -> Array:
        """One draw for each of these rows of the evidence"""
        goals = np.maximum(ENOUGH_PER_DRAW * np.bincount(owners), ENOUGH_FOR_GUESS)
        rows = self.evidence.rows[owners]
        for candidates in self._rounds(goals, self.is_exact & (self.sizes == 1)):
            # Each round takes over its share of the draws, so no earlier one need be kept.
            shares = candidates.shares[owners] * ~self.is_exact[owners]
            taken = np.flatnonzero(self.rng.random(len(owners)) < shares)
            ranks = np.searchsorted(np.unique(candidates.owners), owners[taken])
            rows[taken] = candidates.rows[self._pick(candidates.weights, candidates.owners, ranks)]
        exact = np.flatnonzero(self.is_exact[owners])
        for chunk in np.array_split(exact, -(-len(exact) * rows.shape[1] // CHUNK_CELLS) or 1):
            if len(chunk):
                rows[chunk], log_weights = self._complete(owners[chunk], self._cases(owners[chunk]))
                np.maximum.at(self.log_totals, owners[chunk], log_weights)
        return rows

    def best_guess(self, wanted: Mask) -> Array:
        """The likeliest label of each of these (rows, columns), or its mean"""
        columns, n_rows = self.model.columns, len(wanted)
        tallies: dict[int, Doubles] = dict.fromkeys(
            np.flatnonzero(wanted.any(0)).tolist(), np.zeros(1)
        )
        for rows, owners, weights, shares in self._rounds(np.full(n_rows, ENOUGH_FOR_GUESS)):
            for j, tally in tallies.items():
                new = columns.items[j].tally(rows[:, columns.places[j]], owners, weights, n_rows)
                tallies[j] = tally + shares[:, None] * (new - tally)
        guess = self.evidence.rows.copy()
        for j, tally in tallies.items():
            guess[wanted[:, j], columns.places[j]] = columns.items[j].guess(tally[wanted[:, j]])
        return guess

    def _rounds(self, goals: Indices, skipped: Mask | None = None) -> Iterator[Candidates]:
        # Every case once. Where that is not exact it is only a pilot, to find the likely ones.
        sizes = self.sizes
        counts = sizes * ((sizes > 1) | self.is_exact) * (True if skipped is None else ~skipped)
        for owners in self._chunks(counts):
            cases = np.arange(len(owners)) - np.searchsorted(owners, owners)
            rows, log_weights = self._complete(owners, cases)
            weights, log_sums = _normalised(log_weights, owners, len(sizes))
            # The even part keeps every case possible.
            even = np.where(self.is_exact[owners], 0, 0.2)
            at = self.ends[owners] - sizes[owners] + cases
            self.odds[at] = (1 - even) * weights + even / sizes[owners]
            done = self.is_exact & (log_sums > -np.inf)
            self.log_totals[done] = log_sums[done]
            yield Candidates(rows, owners, weights, done.astype(np.float64))

        active, log_squares = ~self.is_exact, np.full(len(sizes), -np.inf)
        # Candidates that all miss a narrow relation weigh alike, and would pass for a good sample.
        have_hit: Mask = np.asarray(~self.at_stake.any(axis=1))
        while active.any():
            most = max(CHUNK_CELLS // self.evidence.rows.shape[1], 16)
            counts = np.clip(np.maximum(goals, self.n_drawn), FIRST_ROUND, most) * active
            for owners in self._chunks(counts):
                cases = self._cases(owners)
                rows, log_weights = self._complete(owners, cases)
                hits = keep_relations(self.model.columns, rows, self.at_stake[owners])
                have_hit[owners[hits & (log_weights > IMPOSSIBLE)]] = True
                log_weights -= np.log(self.odds[self.ends[owners] - sizes[owners] + cases])
                weights, log_sums = _normalised(log_weights, owners, len(sizes))
                self.log_totals = np.logaddexp(self.log_totals, log_sums)
                squares = _normalised(2 * log_weights, owners, len(sizes))[1]
                log_squares = np.logaddexp(log_squares, squares)
                shares = np.zeros(len(sizes))
                shares[owners] = np.exp(log_sums[owners] - self.log_totals[owners])
                yield Candidates(rows, owners, weights, shares)
            self.n_drawn += counts
            found = 2 * self.log_totals[active] - log_squares[active]
            self.effective_sizes[active] = np.exp(found) * (have_hit & ~self.is_impossible)[active]
            active &= (self.effective_sizes < goals) & (self.n_drawn < EFFORT * goals)

    def _chunks(self, counts: Indices) -> Iterator[Indices]:
        """Each row's number, repeated so many times, in chunks that keep a row's repeats
        together"""
        rows = np.flatnonzero(counts)
        chunk = (np.cumsum(counts[rows]) - 1) * self.evidence.rows.shape[1] // CHUNK_CELLS
        for some in np.split(rows, np.flatnonzero(np.diff(chunk)) + 1) if len(rows) else ():
            yield np.repeat(some, counts[some])

    def _cases(self, owners: Indices) -> Indices:
        sizes = self.sizes
        picked = self._pick(self.odds, np.repeat(np.arange(len(sizes)), sizes), owners)
        return picked - (self.ends - sizes)[owners]

    def _pick(self, weights: Doubles, groups: Indices, ranks: Indices) -> Indices:
        """An index within the group of each rank, by weights that sum to 1 in each group"""
        starts = np.flatnonzero(np.diff(groups, prepend=-1, append=groups[-1] + 1))
        picked = np.searchsorted(np.cumsum(weights), ranks + self.rng.random(len(ranks)))
        return np.clip(picked, starts[ranks], starts[ranks + 1] - 1)

    def _first_cases(self) -> Evidence:
        owners = np.arange(len(self.evidence.rows))
        return self._settled(owners, np.zeros_like(owners))

    def _settled(self, owners: Indices, cases: Indices) -> Evidence:
        candidates = self.evidence.take(owners)
        for sizes, applies, settle in self.branches:
            cases, digits = np.divmod(cases, sizes[owners])
            which = np.flatnonzero(applies[owners])
            settle(candidates, which, digits[which])
        return candidates

    def _complete(self, owners: Indices, cases: Indices) -> tuple[Array, Doubles]:
        candidates = self._settled(owners, cases)
        log_weights = self.model.network.complete(candidates, draw_seed(self.rng), self.workers)
        return candidates.rows, log_weights


def _normalised(log_weights: Doubles, owners: Indices, n_owners: int) -> tuple[Doubles, Doubles]:
    """Weights that sum to 1 for each owner, and the log of what they summed to"""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    tops, log_sums = np.zeros(n_owners), np.full(n_owners, -np.inf)
    tops[owners[starts]] = np.maximum.reduceat(log_weights, starts)
    weights = np.exp(log_weights - tops[owners])
    sums = np.bincount(owners, weights, n_owners)
    log_sums[owners[starts]] = tops[owners[starts]] + np.log(sums[owners[starts]])
    return weights / sums[owners], log_sums
