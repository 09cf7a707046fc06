"""Markov chains that run beside training, and show the state the modes that it does not draw.

The variational free energy hardly minds a missing mode, and its gradient there vanishes with q.
So a mode that is light at one temperature and heavy at a lower one would be lost for good.
"""

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.threads import SERIAL, Workers, chunk_slices
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.classical import Energy
from nade.physics._models.spins import MOST_ENUMERATED_SITES, Bits, distinct, enumerated
from nade.physics._training.annealing import N_CHAINS, calls_per_sweep, uniform

HEATED_SHARE = 0.25  # of the scouts
# Scouts report in shifts, and a step makes about this many calls of an energy function to move
# each of the two groups.
SHIFTS, CALLS_PER_STEP = 4, 4
# A row is missed if log q is short by this much, plus this many deviations of the draws' own error.
SLACK, SLACK_DEVIATIONS, STRONGEST_PULL = 1.0, 3.0, 1.0

# A quench takes every step down, however small: a p-spin model's slope can be 1e-30.
QUENCH_BETA, QUENCH_SWEEPS = 1e100, 8
ROWS_AT_ONCE = 2**14


class Scouts:
    """Wherever a scout stands on a row that q makes far too rare, that row joins the batch and
    pulls q up.

    One group starts from random rows and cools down with the state. Past a first-order transition
    it would stay supercooled, so the other starts from ordered rows, at the final temperature.
    """

    def __init__(
        self, energy: Energy, beta: float, n_scouts: int, heated: Bits, rng: np.random.Generator
    ) -> None:
        self.energy, self.final_beta, self.rng, self.n_steps = energy, beta, rng, 0
        n_heated = round(HEATED_SHARE * n_scouts)
        self.n_cooled = n_scouts - n_heated
        cooled = uniform(self.n_cooled, energy.n_sites, rng)
        self.bits = np.concatenate([cooled, heated[:: len(heated) // n_heated]])

    def missed(
        self, q: Distribution, beta: float, losses: Doubles, workers: Workers
    ) -> tuple[Bits, Doubles]:
        """Those rows and their weights in the gradient, given log q + beta E of a batch from q.

        A row weighs about as much as one draw, plus its own Boltzmann probability. The second
        term is maximum likelihood's, which has no barrier between one phase and another.
        """
        if self.n_steps % -(-calls_per_sweep(self.energy) // CALLS_PER_STEP) == 0:
            self.energy._sweep(self.bits[: self.n_cooled], beta, 1, self.rng, workers)
            self.energy._sweep(self.bits[self.n_cooled :], self.final_beta, 1, self.rng, workers)
        self.n_steps += 1
        bits = self.bits[self.n_steps % SHIFTS :: SHIFTS]
        log_p = losses.mean() - beta * self.energy._energies(bits)
        deficits = log_p - q.score(bits, workers) - (SLACK + SLACK_DEVIATIONS * losses.std())
        if not (missed := deficits > 0).any():
            return bits[missed], deficits[missed]
        rows, log_p = bits[missed], log_p[missed]
        pulls, first = np.minimum(deficits[missed], STRONGEST_PULL) / len(losses), distinct(rows)[0]
        pulls[first] += np.exp(log_p[first] - np.logaddexp.reduce(log_p[first], initial=0.0))
        return q.as_drawn(rows, self.rng, workers), pulls


def ordered_rows(energy: Energy, most_rows: int, rng: np.random.Generator) -> Bits:
    """Starts for chains: local minima of the energy, with the k-th lowest repeated about as 1 / k.

    They are quenched from periodic patterns, from random rows and, if the system has at most
    ``most_rows`` rows, from the lowest of them all.
    """
    n_sites = energy.n_sites
    pool = [_periodic_rows(n_sites), uniform(N_CHAINS, n_sites, rng)]
    if n_sites <= MOST_ENUMERATED_SITES and 1 << n_sites <= most_rows:
        parts = (enumerated(chunk, n_sites) for chunk in chunk_slices(1 << n_sites, ROWS_AT_ONCE))
        pool.append(_lowest(energy, np.concatenate([_lowest(energy, part) for part in parts])))
    bits = np.concatenate(pool)
    energy._sweep(bits, QUENCH_BETA, QUENCH_SWEEPS, rng, SERIAL)
    minima = _lowest(energy, bits[distinct(bits)[0]])
    ranks = np.geomspace(1, len(minima) + 1, N_CHAINS, endpoint=False).astype(np.intp) - 1
    return minima[ranks]


def _lowest(energy: Energy, bits: Bits) -> Bits:
    return bits[np.argsort(energy._energies(bits), kind="stable")[:N_CHAINS]]


def _periodic_rows(n_sites: int) -> Bits:
    """Every word of period 1 to 4, and the stripes and checkerboards of every grid that the sites
    could form in row-major order, each with its reversal"""
    sites = np.arange(n_sites)
    rows = [word >> sites % period for period in (3, 4) for word in range(1 << period)]
    lengths = [length for length in range(1, n_sites) if n_sites % length == 0]
    for length in lengths:
        row, column = np.divmod(sites, length)
        rows += [row, row + column, row + column + row // length * (length + 1)]
    bits = (np.array(rows) & 1).astype(np.uint8)
    return np.concatenate([bits, bits ^ 1])
