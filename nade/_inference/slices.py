"""One column's distribution given the rest of each row, with no random error between rows.

Labels are enumerated. A number's range is cut into bins, which are then cut again where the mass
lies. A bin's mass is exact if no other variable is drawn after it, and else rests on one draw in
it.
"""

from typing import NamedTuple, Protocol, TypeGuard

import numpy as np
from scipy.special import expit, logsumexp

from nade._columns.kinds.numbers import Number
from nade._core.heads import Role
from nade._inference.model import Model
from nade._networks.protocol import Evidence, Network, members_of
from nade._utils.arrays import Array, Doubles, Mask
from nade._utils.threads import SERIAL, Workers, chunk_slices

# With the two outside the training range, each of the first rounds is one block of rows.
FIRST_BINS, MIDDLE_BINS, CHUNK_CELLS = 14, 16, 2**18
# A row in which another variable is unknown, and matters, is averaged over so many draws of it.
N_DRAWS = 64


class Resuming(Network, Protocol):
    def complete_from(self, site: int, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        """As ``complete``, for rows that are known before that place in its order. The weights
        leave those variables out."""


def _resumes(network: Network) -> TypeGuard[Resuming]:
    return hasattr(network, "complete_from")


class Bins(NamedTuple):
    edges: Doubles  # (rows, bins + 1), ascending, and on a grid midway between its values
    log_masses: Doubles  # (rows, bins), up to a term for each row

    def shares(self) -> Doubles:
        shares: Doubles = np.exp(self.log_masses - logsumexp(self.log_masses, 1, keepdims=True))
        return shares

    def means(self) -> Doubles:
        means: Doubles = (self.shares() * (self.edges[:, 1:] + self.edges[:, :-1])).sum(axis=1) / 2
        return means

    def quantiles(self, levels: Doubles) -> Doubles:
        """(rows, levels), as if each bin's mass were spread evenly"""
        shares = self.shares()
        ends = np.cumsum(shares, axis=1)
        at = np.minimum((ends[:, None] < levels[:, None]).sum(axis=2), shares.shape[1] - 1)
        share, end, low, high = (
            np.take_along_axis(each, at, 1)
            for each in (shares, ends, self.edges, self.edges[:, 1:])
        )
        found: Doubles = high - (high - low) * np.clip((end - levels) / (share + 1e-300), 0, 1)
        return found


class Slice:
    """Through column j of some rows. All their other variables are given, but for the
    ``unknown``."""

    def __init__(self, model: Model, rows: Array, j: int, unknown: Mask | None = None) -> None:
        self.model, self.rows, self.j = model, rows, j
        self.column, self.place = model.columns.items[j], model.columns.places[j]
        self.given = np.ones(rows.shape, bool) if unknown is None else ~unknown
        self.given[:, self.place] = False
        self.chains = _chains(model, rows, j) if unknown is None else []

    def at(self, variables: Array) -> Doubles:
        """(rows, values): the log weight of each of these (rows, values, variables)"""
        return self._log_weights(variables, None)

    def of_outcomes(self) -> Doubles:
        outcomes = np.arange(self.column.n_outcomes)[:, None]
        return self.at(np.broadcast_to(outcomes, (len(self.rows), *outcomes.shape)))

    def of_bins(self, n_bins: int, cuts: Doubles | None = None) -> Bins:
        """Of a number that is present. The last round cuts at the (rows, n) ``cuts`` too."""
        column, n_rows = self.column, len(self.rows)
        assert isinstance(column, Number)
        marks = [np.tile(column.landmarks(), (n_rows, 1)), *([] if cuts is None else [cuts])]
        for equation in self.model.columns.equations:
            if (variable := self.place.stop - 1) in (equation.total, *equation.terms):
                marks.append(equation.solved_for(variable, self.rows))
        bins = self._binned(column, np.tile(column.spread(FIRST_BINS), (n_rows, 1)))
        bins = self._binned(column, bins.quantiles(_levels(MIDDLE_BINS)))
        return self._binned(column, np.hstack([bins.quantiles(_levels(n_bins)), *marks]))

    def _binned(self, column: Number, cuts: Doubles) -> Bins:
        window, (least, most) = column.window, column.reach
        edges = np.pad(np.nan_to_num(cuts, nan=least).clip(least, most), ((0, 0), (1, 1)))
        edges[:, 0], edges[:, -1] = least, np.nextafter(most + column.step, np.inf)
        starts = np.sort(edges, axis=1)
        if column.step:
            starts[:, -1] = most + column.step
            starts = window.nearest(window.ceiling(starts))
        lows = starts[:, :-1]
        highs = np.maximum(
            np.nextafter(starts[:, 1:], -np.inf)
            if not column.step
            else starts[:, 1:] - column.step,
            lows,
        )
        limits = np.stack([column.variables_of(end.ravel()) for end in (lows, highs)], axis=-1)
        limits = limits.reshape(*lows.shape, -1, 2)
        log_masses = self._log_weights(limits[..., 0], limits, starts[:, 1:] > lows)
        return Bins(starts - column.step / 2, log_masses)

    def _log_weights(
        self, variables: Array, limits: Doubles | None, wanted: Mask | None = None
    ) -> Doubles:
        out = np.full(variables.shape[:2], -np.inf)
        pairs = np.nonzero(np.ones(out.shape, bool) if wanted is None else wanted)
        for chunk in chunk_slices(len(pairs[0]), max(CHUNK_CELLS // self.rows.shape[1], 16)):
            which = pairs[0][chunk], pairs[1][chunk]
            rows, given, ranges = self.rows[which[0]], self.given[which[0]], None
            roles = np.where(given, np.uint8(Role.KNOWN), np.uint8(Role.FREE))
            rows[:, self.place] = variables[which]
            roles[:, self.place] = Role.KNOWN if limits is None else Role.PRESENT
            if limits is not None:
                ranges = np.zeros((*rows.shape, 2))
                ranges[:, self.place] = limits[which]
            evidence = Evidence(rows, roles, ranges, given, alike=True)
            each = [
                chain.complete_from(site, evidence, 0, SERIAL) + before[which[0]]
                for chain, site, before in self.chains
            ]
            out[which] = np.logaddexp.reduce(each) if each else self._weighed(evidence)
        return out

    def _weighed(self, evidence: Evidence) -> Doubles:
        network = self.model.network
        log_weights = network.complete(evidence, 0, SERIAL)
        if (free := evidence.roles == Role.FREE).any():
            loose = np.flatnonzero((network.confounders(evidence) & free).any(axis=1))
            for seed in range(1, N_DRAWS if len(loose) else 0):
                more = network.complete(evidence.take(loose), seed, SERIAL)
                log_weights[loose] = np.logaddexp(log_weights[loose], more)
        return log_weights


def _chains(model: Model, rows: Array, j: int) -> list[tuple[Resuming, int, Doubles]]:
    """For each of the network's orderings: where column j begins, and each row's score up to there.
    That is the same for all of the column's values, so it matters only between orderings."""
    members = members_of(model.network) or [model.network]
    chains = []
    for member in members:
        if not _resumes(member):
            return []
        site, before = int((model.columns.owners[member.order] == j).argmax()), np.zeros(len(rows))
        if len(members) > 1 and site:
            before = member.score_variables(rows)[:, member.order].cumsum(axis=1)[:, site - 1]
        chains.append((member, site, before))
    return chains


def _levels(n_bins: int) -> Doubles:
    """Between so many bins, and closer in the tails"""
    return expit(np.sinh(np.linspace(-1, 1, n_bins - 1) * 2.3) * 2)
