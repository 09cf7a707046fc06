"""The weight that tunnels from an ordered state to its reversal.

With a and b for the two distributions and q = (1 - w) a + w b, the energy is
E_a + w bias - gain(w). Neither term has the noise of the local energy: the bias is measured on
pairs of opposite rows, and the gain on the barrier, where a and b meet.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate
from nade._utils.linalg import dot
from nade._utils.threads import Workers
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ansatz.reversal import LONGEST_ODDS, WithReversal, with_reversal
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._ground.sampler import thinned
from nade.physics._models.spins import Bits, distinct
from nade.physics._states.statistics import mean

# The barrier is looked for among so many drawn spins, of which so many rows are kept. Where that
# leaves w in doubt by over this much, so many times as many are drawn.
BARRIER_SPINS, N_ROWS, TOLERANCE, EFFORT = 2**20, 256, 1e-3, 16
MOST_OVERLAP = 0.5  # of an ordered state with its reversal
# A network's barrier costs too little for training to mind, and is good to this factor.
LARGEST_DOUBT = 3.0
FLIP = np.uint8(1)


class Odds(NamedTuple):
    """log(w / (1 - w)): the best, and what one standard error makes of that"""

    best: float
    least: float
    most: float

    def farthest_from(self, log_odds: float) -> float:
        return max(self, key=lambda own: abs(expit(own) - expit(log_odds)))


NO_TUNNELLING = Odds(-math.inf, -math.inf, -math.inf)


def tunnelling(
    psi: Wavefunction,
    H: Balanced,
    rng: np.random.Generator,
    workers: Workers,
    excess: float,
) -> Odds:
    """For the network of ``psi``, whatever weight its reversal has now. ``excess`` is the energy
    that training has left, of which any part may lie on the barrier."""
    if isinstance(q := psi.q, ProjectedState) or q.symmetries.flip or not q.sector.survives_flip:
        return NO_TUNNELLING
    odds = _odds(psi, H, 1, excess, rng, workers)
    if expit(odds.most) - expit(odds.least) > TOLERANCE:
        return _odds(psi, H, EFFORT, excess, rng, workers)
    return odds


def _odds(
    psi: Wavefunction,
    H: Balanced,
    effort: int,
    excess: float,
    rng: np.random.Generator,
    workers: Workers,
) -> Odds:
    """A reversal is let in only on evidence. Once it is in, the network has adapted to it, and
    only the energy decides."""
    is_new = not isinstance(psi.q, WithReversal)
    psi = psi._replace(q=with_reversal(psi.q, -math.inf))
    bits = psi.q.sample(effort * N_ROWS, rng, workers)
    here, there = (_Sides(psi, H, rows, workers) for rows in (bits, bits ^ FLIP))
    bias = mean(there.local_energies(1) - here.local_energies(0))
    # A large bias leaves no weight, since tunnelling is far slower than one site's moves.
    too_high = bias.value > here.flows(0).sum() / bits.size
    if is_new and (too_high or _closeness(here.gaps).mean() > MOST_OVERLAP):
        return NO_TUNNELLING
    barrier = _Barrier(psi, H, effort, rng, workers)
    odds = barrier.odds(bias, excess)
    # A barrier that training has yet to thin would pass for tunnelling, and then stay.
    unproven = is_new and bias.value > 0 and barrier.splitting < excess
    return odds._replace(best=-math.inf) if unproven else odds


class _Barrier:
    """Weighted draws from a and their reversals, picked by how close a and b are"""

    def __init__(
        self,
        psi: Wavefunction,
        H: Balanced,
        effort: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        n_draws, network = effort * max(N_ROWS, BARRIER_SPINS // H.n_sites), psi.q.network
        drawn = psi.q.sample_orbits(n_draws, rng, workers)
        first, inverse = distinct(np.packbits(drawn, axis=1))
        bits, counts = drawn[first], np.bincount(inverse)
        gaps = network.score(bits ^ FLIP, workers) - network.score(bits, workers)
        worth = (counts * _closeness(gaps)) ** 2 + np.finfo(float).tiny
        kept, raised = thinned(worth, N_ROWS * math.isqrt(effort), rng)
        self.counts, self.weights = counts[kept], counts[kept] / n_draws * raised / worth[kept]
        self.sides = _Sides(psi, H, np.concatenate([bits[kept], bits[kept] ^ FLIP]), workers)

    def gains(self, log_odds: float) -> Doubles:
        gains: Doubles = self.weights * self.sides.gains(log_odds).reshape(2, -1).sum(axis=0)
        return gains

    @property
    def splitting(self) -> float:
        """Between the two levels that there would be without a bias"""
        return 2 * float(self.gains(0.0).sum())

    def odds(self, bias: Estimate, excess: float) -> Odds:
        even = self.gains(0.0)
        error = math.hypot(math.sqrt(dot(even, even / self.counts)), excess)
        doubt = min(1 + error / (even.sum() + np.finfo(float).tiny), LARGEST_DOUBT)
        ends = [
            self._least_energy((bias.value + sign * bias.error) * factor)
            for sign in (-1, 1)
            for factor in (doubt, 1 / doubt)
        ]
        return Odds(self._least_energy(bias.value), min(ends), max(ends))

    def _least_energy(self, bias: float) -> float:
        """The energy is convex in w."""
        found = minimize_scalar(
            lambda log_odds: expit(log_odds) * bias - self.gains(log_odds).sum(),
            bounds=(-LONGEST_ODDS - 1, LONGEST_ODDS + 1),
            options={"xatol": 1e-3},
        )
        return float(found.x)


class _Sides:
    """Some rows, as a state (side 0) and its reversal (side 1) see them. Signs are known, so every
    move lowers the energy."""

    def __init__(self, psi: Wavefunction, H: Balanced, bits: Bits, workers: Workers) -> None:
        self.found = found = H._connections(bits)
        self.gaps = psi.q.score(bits ^ FLIP, workers) - psi.q.score(bits, workers)  # log b - log a
        self.ratios = cache(lambda side: np.abs(psi.ratios(bits ^ side, found, workers)))

    def flows(self, side: int) -> Doubles:
        flows: Doubles = np.abs(self.found.elements) * self.ratios(side)
        return flows

    def local_energies(self, side: int) -> Doubles:
        energies: Doubles = self.found.diagonal - self.found.by_row(self.flows(side))
        return energies

    def gains(self, log_odds: float) -> Doubles:
        """By row, over a + b: the sum over moves of |element| times what sqrt(q q') has over
        (1 - w) sqrt(a a') + w sqrt(b b'). It is never negative, and is 0 where one side rules."""
        gaps, near, far = self.gaps[self.found.owners], self.ratios(0), self.ratios(1)
        a, b = expit(-log_odds) * expit(-gaps), expit(log_odds) * expit(gaps)
        mixed, apart = np.sqrt((a + b) * (a * near**2 + b * far**2)), a * near + b * far
        gains = a * b * (near - far) ** 2 / (mixed + apart + np.finfo(float).tiny)
        return self.found.by_row(np.abs(self.found.elements) * gains)


def _closeness(gaps: Doubles) -> Doubles:
    """2 sqrt(a b) / (a + b), from log b - log a. Its mean under a is the overlap."""
    smaller = np.exp(-np.abs(gaps) / 2)
    closeness: Doubles = 2 * smaller / (1 + smaller**2)
    return closeness
