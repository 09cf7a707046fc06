"""The distribution of some cells of one row, given the others.

Labels are enumerated as far as that is cheap. Any other cell is drawn by the ancestral sampler,
and weighted by the probability of the known cells.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from nade._arrays import Array, Doubles
from nade._core.heads import Role
from nade._model import Model
from nade._options import draw_seed
from nade._threads import SERIAL, Workers

MOST_COMBINATIONS = 256
FIRST_ROUND, LARGEST_ROUND_CELLS = 128, 2**20
# Candidates are added until their effective number is this many for each draw that is wanted,
# or for a best guess. Resampling then inflates a variance by a twentieth.
ENOUGH_PER_DRAW, ENOUGH_FOR_GUESS = 20, 50
# The most candidates, in multiples of that goal
EFFORT = 40


class Posterior:
    def __init__(
        self,
        model: Model,
        row: Array,
        roles: Array,
        rng: np.random.Generator,
        workers: Workers = SERIAL,
    ) -> None:
        self.model, self.row, self.roles, self.rng, self.workers = model, row, roles, rng, workers
        self.effective_size = math.inf  # of the last answer; infinite if that was exact

    def draw(self, n_rows: int) -> Array:
        rows = np.tile(self.row, (n_rows, 1))
        if self._is_ancestral():
            self.model.networks[0].complete(rows, self.roles, draw_seed(self.rng), self.workers)
            return rows
        goal = max(ENOUGH_PER_DRAW * n_rows, ENOUGH_FOR_GUESS)
        for candidates, weights, share in self._rounds(goal):
            # Each round takes over its share of the draws, so no earlier one need be kept.
            taken = self.rng.choice(n_rows, self.rng.binomial(n_rows, share), replace=False)
            rows[taken] = candidates[self.rng.choice(len(weights), len(taken), p=weights)]
        return rows

    def best_guess(self) -> Array:
        """The likeliest label of each PRESENT cell, or its mean within the training range"""
        present = np.flatnonzero(self.roles == Role.PRESENT).tolist()
        wanted = {j: self.model.columns.items[j] for j in present}
        means: dict[int, Doubles] = dict.fromkeys(wanted, np.zeros(1))
        for candidates, weights, share in self._rounds(ENOUGH_FOR_GUESS):
            for j, column in wanted.items():
                if column.scale:
                    new = np.sum(
                        weights * candidates[:, j].clip(min(column.bounds), max(column.bounds)),
                        keepdims=True,
                    )
                else:
                    new = np.bincount(candidates[:, j].astype(np.intp), weights, column.n_outcomes)
                means[j] = means[j] + share * (new - means[j])
        guess = self.row.copy()
        for j, column in wanted.items():
            value = means[j][0] if column.scale else means[j].argmax()
            guess[j] = round(value) if column.kind == "integer" else value
        return guess

    def _is_ancestral(self) -> bool:
        """Whether one pass gives an exact draw"""
        known = self.roles[self.model.networks[0].layout.order] == Role.KNOWN
        present = np.flatnonzero(self.roles == Role.PRESENT)
        return (
            len(self.model.networks) == 1
            and bool(known[: known.sum()].all())
            and not any(self.model.columns.items[j].missing for j in present)
        )

    def _rounds(self, goal: int) -> Iterator[tuple[Array, Doubles, float]]:
        """Candidates, their normalised weights, and their share of all the weight so far"""
        starts, roles = self._combinations()
        proposal = np.ones(1)
        if len(starts) > 1 or (roles == Role.KNOWN).all():
            rows, log_weights = self._complete(starts, roles)
            weights = softmax(log_weights)
            if (roles == Role.KNOWN).all():
                yield rows, weights, 1.0
                return
            # That pass was only a pilot. The even part keeps every combination possible.
            proposal = 0.8 * weights.reshape(-1, len(starts)).sum(axis=0) + 0.2 / len(starts)

        log_total = log_squares = -math.inf
        n_drawn, n_members = 0, len(self.model.networks)
        while n_drawn < EFFORT * goal:
            size = min(max(FIRST_ROUND, goal, n_drawn), max(LARGEST_ROUND_CELLS // len(roles), 16))
            picked = self.rng.choice(len(starts), -(-size // n_members), p=proposal)
            rows, log_weights = self._complete(starts[picked], roles)
            log_weights -= np.tile(np.log(proposal[picked]), n_members)
            top = log_weights.max()
            weights = np.exp(log_weights - top)
            log_round = top + math.log(weights.sum())
            log_total = np.logaddexp(log_total, log_round)
            log_squares = np.logaddexp(log_squares, 2 * top + math.log(np.square(weights).sum()))
            n_drawn += len(rows)
            self.effective_size = math.exp(2 * log_total - log_squares)
            yield rows, weights / weights.sum(), math.exp(log_round - log_total)
            if self.effective_size >= goal:
                return

    def _combinations(self) -> tuple[Array, Array]:
        """The row with every combination of labels in its earliest unknown cells, and the roles
        that then remain"""
        starts, roles = self.row[None], self.roles.copy()
        order = self.model.networks[0].layout.order
        for j in order[roles[order] != Role.KNOWN]:
            column = self.model.columns.items[j]
            size = len(column.labels) if roles[j] == Role.PRESENT else column.n_outcomes
            if not column.scale and len(starts) * size <= MOST_COMBINATIONS:
                starts = np.repeat(starts, size, axis=0)
                starts[:, j], roles[j] = np.arange(len(starts)) % size, Role.KNOWN
        return starts, roles

    def _complete(self, starts: Array, roles: Array) -> tuple[Array, Doubles]:
        """Each member's completion of each of these rows, member by member"""
        rows = np.tile(starts, (len(self.model.networks), 1, 1))
        log_weights = [
            network.complete(own, roles, draw_seed(self.rng), self.workers)
            for network, own in zip(self.model.networks, rows, strict=True)
        ]
        return rows.reshape(-1, len(roles)), np.concatenate(log_weights)
