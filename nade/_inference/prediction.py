"""The distribution of a model's last columns given the others, as predictions."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.special import log_softmax
from scipy.stats import qmc

from nade._columns.kinds.numbers import Number
from nade._columns.schema import Encoded
from nade._core.heads import Role
from nade._data.joined import Joined
from nade._data.tables import Table
from nade._inference import conditional
from nade._inference.model import Model
from nade._inference.posterior import Posterior
from nade._inference.slices import Bins, Slice
from nade._inference.stand_ins import N_STAND_INS
from nade._networks.nodes import Nodes, Rule, nodes_given_context
from nade._networks.protocol import Evidence, members_of
from nade._utils.arrays import Array, Doubles
from nade._utils.threads import SERIAL, Workers, chunk_slices

FOR_MEANS, FOR_QUANTILES = Rule.gauss_hermite(6, 0.01), Rule.midpoints(256, 1e-4)
# Where the quartiles are fewer steps apart than this, rounding shows in a mean of few nodes.
COARSE_GRID, FOR_STEPS = 30, Rule.midpoints(64, 1e-3)
FOR_COUNTS = Rule.gauss_hermite(6, 1e-3)._replace(n_steps=7)
# The marginals of several targets are those of so many Sobol points or, in a mixture, random draws.
N_SOBOL, N_DRAWS = 256, 1024
# Those serve down to the first of these levels. Further out they are multiplied, so that as many
# lie beyond the quantile.
USUAL_TAIL, LEAST_TAIL = 0.04, 1e-4
N_BINS, NODES_AT_ONCE = 48, 2**15


class Prediction:
    """A label or a missing value that training never showed is summed out. No row's answer depends
    on its batch."""

    def __init__(
        self, model: Model, features: Table, on_unknown: str | None, workers: Workers
    ) -> None:
        self.model, self.on_unknown, self.workers = model, on_unknown, workers
        self.features, columns = features, model.columns
        self.targets = range(features.n_columns, len(columns))
        self.known = [j for j in columns.modelled if j not in self.targets]
        # The predictors of format 2 model their features too, so that a row's weights matter.
        self.is_joint = len(columns.scored) > len(self.targets)
        self.is_chain = not members_of(model.network)  # and not a mixture of several
        # Ones are bits in either coding, so a table of bits is still read as one matrix.
        self.table = Joined(features, np.ones((features.n_rows, len(self.targets)), np.uint8))

    def log_probabilities(self) -> Doubles:
        j, model = self.targets[0], self.model
        if self.is_joint:
            width = model.columns.items[j].n_outcomes
            scores = self._answer(lambda encoded: self._slice(encoded).of_outcomes(), width, width)
        else:
            scores = model.score_outcomes(self.table, j, self.workers, self.on_unknown)
        found: Doubles = log_softmax(scores, axis=1)
        return found

    def log_densities(self, targets: Doubles) -> Doubles:
        table, model = Joined(self.features, targets), self.model
        if not self.is_joint:
            return model.score(table, self.workers, self.on_unknown)
        arguments = self.on_unknown, np.random.default_rng(0), self.workers
        return conditional.score_marginal(model, table, self.targets, self.known, *arguments)

    def means(self) -> Doubles:
        """(rows, targets)"""
        if self.is_joint:
            return self._of_bins(lambda bins: bins.means()[:, None], 1)
        if len(self.targets) > 1:
            return self._of_draws(lambda nodes: nodes.means()[:, None], 1)[:, :, 0]
        target = self._number(self.targets[0])
        is_coarse = target.interquartile_range < COARSE_GRID * target.scale.resolution
        rule = (FOR_COUNTS if target.step else FOR_STEPS) if is_coarse else FOR_MEANS
        return self._of_nodes(lambda nodes: nodes.means()[:, None], 1, rule)[:, :, 0]

    def quantiles(self, levels: Doubles) -> Doubles:
        """(rows, targets, levels). Each is a value that its column can hold."""
        if self.is_joint:
            window = self._number(self.targets[0]).window
            found = self._of_bins(lambda bins: bins.quantiles(levels), len(levels))
            held: Doubles = np.clip(window.nearest(found), window.low, window.high)[:, None]
            return held

        def exactly(rows: Array) -> Doubles:
            copies, each = rows.repeat(len(levels), axis=0), np.tile(levels, len(rows))
            return self._at_levels(copies, each[:, None]).reshape(len(rows), -1)

        question = partial(Nodes.quantiles, levels=levels)
        if len(self.targets) == 1:
            exact = exactly if self.is_chain else None
            return self._decoded(self._of_nodes(question, len(levels), FOR_QUANTILES, exact))
        if levels.min() < LEAST_TAIL or levels.max() > 1 - LEAST_TAIL:
            raise ValueError(
                f"With several targets, quantiles come from draws, and must lie from {LEAST_TAIL} "
                f"to {1 - LEAST_TAIL}. For a level further out, fit a regressor to that target."
            )
        tail = min(levels.min(), 1 - levels.max(), USUAL_TAIL)
        effort = 2 ** math.ceil(math.log2(USUAL_TAIL / tail))
        return self._decoded(self._of_draws(question, len(levels), effort))

    def draws(self, n_draws: int, rng: np.random.Generator) -> Doubles:
        """(rows, targets, draws)"""
        out = np.empty((self.table.n_rows, len(self.targets), n_draws))
        for chunk in chunk_slices(len(out), max(1, NODES_AT_ONCE // max(n_draws, 16))):
            encoded = self.model.columns.encode(
                self.table.take(chunk), self.on_unknown, only=self.known
            )
            posterior = Posterior(self.model, self._evidence(encoded), rng, self.workers)
            drawn = posterior.draw(np.arange(len(encoded.rows)).repeat(n_draws))
            out[chunk] = drawn[:, -out.shape[1] :].reshape(-1, n_draws, out.shape[1]).mT
        return self._decoded(out)

    def _number(self, j: int) -> Number:
        column = self.model.columns.items[j]
        assert isinstance(column, Number)
        return column

    def _decoded(self, values: Doubles) -> Doubles:
        """In place, as the user wrote such numbers"""
        for own, j in zip(values.swapaxes(0, 1), self.targets, strict=True):
            own[:] = self._number(j).decode(own.reshape(-1, 1)).reshape(own.shape)
        return values

    def _evidence(self, encoded: Encoded) -> Evidence:
        rows, unseen = encoded
        known = np.ones(rows.shape, bool) if unseen is None else ~unseen
        known[:, -len(self.targets) :] = False
        return Evidence(rows, np.where(known, Role.KNOWN, Role.FREE).astype(np.uint8), None, known)

    def _of_nodes(
        self,
        question: Callable[[Nodes], Doubles],
        width: int,
        rule: Rule,
        exactly: Callable[[Array], Doubles] | None = None,
    ) -> Doubles:
        """(rows, 1, width), for one target. ``exactly`` answers where no feature is unknown."""
        model = self.model

        def in_one_pass(encoded: Encoded) -> Doubles:
            out = np.empty((len(encoded.rows), width))
            for chunk in chunk_slices(len(out), NODES_AT_ONCE // len(rule.levels)):
                rows = encoded.rows[chunk]
                out[chunk] = (
                    exactly(rows)
                    if exactly
                    else question(nodes_given_context(model.network, rows, rule))
                )
            for which, each in model.completions(encoded):
                for row, rows in zip(which, np.split(each.rows, len(which)), strict=True):
                    own = FOR_STEPS if rule is FOR_QUANTILES else rule
                    out[row] = question(nodes_given_context(model.network, rows, own).pooled(1))[0]
            return out

        return self._answer(in_one_pass, width, len(rule.levels) // 2)[:, None]

    def _of_draws(
        self, question: Callable[[Nodes], Doubles], width: int, effort: int = 1
    ) -> Doubles:
        """(rows, targets, width), for several targets. ``effort`` multiplies the draws."""
        n_draws = effort * (N_SOBOL if self.is_chain else N_DRAWS)

        def from_draws(encoded: Encoded) -> Doubles:
            evidence = self._evidence(encoded)
            found = (self._common_draws(evidence, row, n_draws) for row in range(len(encoded.rows)))
            return np.array([question(Nodes(each, np.zeros(each.shape))).ravel() for each in found])

        answers = self._answer(from_draws, len(self.targets) * width, N_DRAWS)
        return answers.reshape(-1, len(self.targets), width)

    def _common_draws(self, evidence: Evidence, row: int, n_draws: int) -> Doubles:
        """(targets, draws), from the same numbers for every row"""
        model, n_targets = self.model, len(self.targets)
        points = _sobol_points(n_targets + 1, n_draws)
        rows, roles, *_ = evidence.take(np.full(len(points), row))
        if model.stand_ins and (unknown := roles != Role.KNOWN)[0, :-n_targets].any():
            cases = (points[:, -1] * N_STAND_INS).astype(np.intp)
            model.stand_ins.fill(model.columns, rows, unknown, cases)
        if self.is_chain:
            return self._at_levels(rows, points[:, :-1]).T
        return model.sample_like(rows, len(rows), 0)[:, -n_targets:].T

    def _at_levels(self, rows: Array, levels: Doubles) -> Doubles:
        """(rows, targets): the inverse Rosenblatt transform of these levels, in place"""
        own = np.s_[:, -len(self.targets) :]
        roles, limits = np.full(rows.shape, Role.KNOWN, np.uint8), np.zeros((*rows.shape, 2))
        roles[own], limits[..., 0][own] = Role.QUANTILE, levels
        self.model.network.complete(Evidence(rows, roles, limits), 0, SERIAL)
        values: Doubles = rows[own]
        return values

    def _slice(self, encoded: Encoded) -> Slice:
        return Slice(self.model, encoded.rows, self.targets[0], encoded.unseen)

    def _of_bins(self, question: Callable[[Bins], Doubles], width: int) -> Doubles:
        return self._answer(lambda own: question(self._slice(own).of_bins(N_BINS)), width, N_BINS)

    def _answer(self, question: Callable[[Encoded], Doubles], width: int, passes: int) -> Doubles:
        out = np.empty((self.table.n_rows, width))
        return self.model.answer(
            question, out, self.table, self.workers, self.on_unknown, self.known, passes
        )


@lru_cache(4)
def _sobol_points(n_dimensions: int, n_points: int) -> Doubles:
    """Each in the middle of its cell"""
    points: Doubles = qmc.Sobol(n_dimensions, scramble=False).random(n_points) + 0.5 / n_points
    return points
