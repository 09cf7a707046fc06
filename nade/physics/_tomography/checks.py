"""Whether a reconstructed state contradicts its shots."""

import math

import numpy as np
from scipy import special

from nade._utils.arrays import Array, Doubles
from nade._utils.threads import Workers
from nade.physics._models.spins import distinct
from nade.physics._tomography.density import DensityOperator
from nade.physics._tomography.measurements import Measurements, Outcomes
from nade.physics._tomography.shot_fit import likelihood_of
from nade.physics._tomography.shots import Shots

# Nats for each shot by which a fit may fall short of coin tosses
SHORTFALL = 0.02
# The G-test pools a basis's outcomes that are expected less often than this. It objects at this
# p-value, after forgiving this much of G for each shot: probabilities that are off by 3%.
LEAST_EXPECTED, FALSE_ALARMS, FORGIVEN = 5, 1e-5, 1e-3


def convergence_warning(
    rho: DensityOperator, shots: Shots, data: Measurements, judged: Outcomes, workers: Workers
) -> str | None:
    """What is wrong with the state, if anything. ``judged`` is a large batch of the data."""
    own = likelihood_of(rho, judged, workers).value
    # Full dephasing makes a coin toss of every rotated site.
    trivial = max(likelihood_of(rho, judged, workers, 1.0).value, -data.n_sites * math.log(2))
    if own < trivial - SHORTFALL:
        return (
            f"The state has not converged: its mean log-likelihood is {own:.4g}, where coin tosses "
            f"get {trivial:.4g}. Raise n_steps."
        )
    log_p = np.concatenate([likelihood_of(rho, part, workers).log_p for part in data.chunks()])
    if (basis := _contradicted_basis(shots, log_p)) is not None:
        return (
            f"The state contradicts its shots, most of all those in the basis {basis}. Raise "
            "n_steps. If that fails, no state of low rank gives these shots: check the order of "
            "the sites and the bases, and whether the device drifted."
        )
    return None


def _contradicted_basis(shots: Shots, log_p: Doubles) -> str | None:
    """The worst basis, if a G-test fails on it or on all together. No degree of freedom is taken
    off for the fit, so false alarms are rarer than the test's level."""
    first, basis = distinct(shots.axes)
    totals = np.bincount(basis, shots.counts)
    expected = totals[basis] * np.exp(log_p)
    alone = expected >= LEAST_EXPECTED

    def by_basis(values: Array) -> Doubles:
        return np.bincount(basis[alone], values[alone], len(totals)).astype(np.float64)

    # The pooled cell holds the outcomes that were never seen too. Rounding could leave it empty.
    rest, expected_rest = totals - by_basis(shots.counts), totals - by_basis(expected)
    g = 2 * by_basis(special.rel_entr(shots.counts, expected))
    g += 2 * special.rel_entr(rest, np.maximum(expected_rest, 1e-6 * totals)) - FORGIVEN * totals
    freedom = by_basis(np.ones(len(basis)))
    if not (tested := freedom > 0).any():
        return None
    g, freedom = g[tested], freedom[tested]
    each = special.chdtrc(freedom, np.maximum(g, 0))
    if min(each.min() * len(g), special.chdtrc(freedom.sum(), max(g.sum(), 0))) > FALSE_ALARMS:
        return None
    worst = first[tested][np.argmax((g - freedom) / np.sqrt(freedom))]
    return "".join("ZXY"[axis] for axis in shots.axes[worst])
