"""Collective coordinates, along which imaginary time is slowest and a state is most often wrong.

A level that is low and has weight on phi psi has a large structure factor for the rate at which H
changes phi (Feynman's single-mode approximation). So the coordinates are functions of such sums of
spins: an order parameter, or a long wave of a conserved density. An error along them costs next to
no energy, and yet it shifts long-range correlations.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from nade._utils.arrays import Array, Doubles
from nade._utils.registry import stored
from nade.physics._ground.sampler import Sample
from nade.physics._models.spins import Bits
from nade.physics._symmetry.symmetries import Symmetries

N_MODES = 4
# Added to the Dirichlet form, as a share of its diagonal, since a conserved sum has none
CONSERVED = 1e-6
# A mode's mean square counts as at least this share of one spin's.
FAINTEST = 1e-2
# tanh(this * a mode in units of its spread) tells two ordered states apart, and little else.
STEEPNESS = 4
# A combination of coordinates whose variance is less than this is constant.
CONSTANT = 1e-9


class Relaxation(NamedTuple):
    """A Newton step: log psi gains coefficients . phi"""

    coefficients: Doubles
    changes: Doubles  # of log psi at the rows, with a mean of 0
    gain: float  # in the energy
    gap: float  # the lowest excitation along the modes, by the single-mode approximation


@stored("physics.SlowModes")
@dataclass(frozen=True, eq=False)
class SlowModes:
    """phi(v) = m, m^2 and tanh(STEEPNESS m) for each mode m = u . spins, averaged over copies"""

    weights: Doubles  # (sites, modes): u, such that m has a mean square of 1
    symmetries: Symmetries

    @classmethod
    def of(cls, sample: Sample, symmetries: Symmetries) -> Self:
        """Those with the most <m^2> for their Dirichlet form, and so the lowest excitations"""
        bits, mass, found, flows = sample.bits, sample.mass, sample.found, sample.flows
        orders, n_sites = symmetries.permutations[:8], bits.shape[1]
        spins = np.sqrt(mass / len(orders))[:, None] * (1 - 2.0 * bits)
        spins = np.concatenate([spins[:, order] for order in orders])
        moments = linalg.blas.dsyrk(1.0, spins.T, lower=True)
        steps = found.steps(bits) * np.sqrt(mass[found.owners] * flows)[:, None]
        moves, places = np.nonzero(steps)
        entries = steps[moves, places], (moves, found.flips[moves, places])
        jumps = sparse.csr_array(entries, shape=(len(steps), n_sites))
        own = (jumps.T @ jumps).toarray()
        form = np.sum([own[np.ix_(order, order)] for order in orders], axis=0)
        form = form / (form.diagonal().mean() or 1.0) + CONSERVED * np.eye(n_sites)
        leading = max(0, n_sites - N_MODES), n_sites - 1
        squares, modes = linalg.eigh(moments, form, subset_by_index=leading)
        squares = np.maximum(squares, FAINTEST * np.sum(modes**2, axis=0))
        return cls(modes / np.sqrt(squares), symmetries)

    def at(self, bits: Bits) -> Doubles:
        return self._coordinates(self._modes(bits))

    def relaxation(self, sample: Sample, local: Array, damping: float | None = None) -> Relaxation:
        """Minimises 2 c . g + c^T (D + mu S) c.

        g is the covariance of phi with the local energy and S is phi's own. D is <phi (H - E) phi>:
        the Dirichlet form, sum over moves of flow (phi' - phi)^2 / 2 with flow = |element psi' /
        psi|, plus <phi^2 (E_local - E)>. That is exact if the signs are known, and a bound
        otherwise. A damping takes the place of the second term, so that steps empty a sector of
        little weight faster. mu = |S^-1/2 g| + damping keeps the step's spread under 1 where there
        is no curvature, as between two ordered states.
        """
        bits, mass, found, flows = sample.bits, sample.mass, sample.found, sample.flows
        modes = self._modes(bits)
        phi, moved = self._coordinates(modes), modes[found.owners]
        for sites, steps in zip(found.flips.T, found.steps(bits).T, strict=True):
            moved -= (2 * steps)[:, None, None] * self._by_copy[sites]
        jumps = self._coordinates(moved) - phi[found.owners]
        jumps *= np.sqrt(mass[found.owners] * flows / 2)[:, None]
        phi -= np.einsum("n,nk->k", mass, phi)
        variances, axes = linalg.eigh(np.einsum("n,nk,nl->kl", mass, phi, phi))
        whiten = axes[:, variances > CONSTANT] / np.sqrt(variances[variances > CONSTANT])
        slope = np.einsum("n,nk->k", mass * local.real, phi) @ whiten
        if not len(slope):
            return Relaxation(np.zeros(len(axes)), np.zeros(len(bits)), 0.0, math.inf)
        form = np.einsum("mk,ml->kl", jumps, jumps)
        if damping is None:
            form += np.einsum("n,nk,nl->kl", mass * local.real, phi, phi)
        levels, turns = linalg.eigh(whiten.T @ form @ whiten)
        curvatures = np.abs(levels) + np.sqrt(slope @ slope) + (damping or np.finfo(float).tiny)
        step = -turns @ (slope @ turns / curvatures)
        coefficients, gap = whiten @ step, float(np.abs(levels).min())
        return Relaxation(coefficients, np.einsum("nk,k->n", phi, coefficients), -slope @ step, gap)

    @property
    def _by_copy(self) -> Array:
        """(sites, permutations, modes)"""
        places = np.argsort(self.symmetries.permutations).T
        return self.weights[places].astype(np.float32)

    def _modes(self, bits: Bits) -> Array:
        modes: Array = np.einsum("ni,igk->ngk", 1 - 2 * bits.astype(np.float32), self._by_copy)
        return modes

    def _coordinates(self, modes: Array) -> Doubles:
        """Under the reversal of all spins the odd ones vanish, and |m| takes their place."""
        steep = np.tanh(STEEPNESS * modes)
        odd = [np.abs(modes)] if self.symmetries.flip else [modes, steep]
        sums = [np.einsum("ngk->nk", part) for part in (modes**2, *odd)]
        phi: Doubles = np.hstack(sums).astype(np.float64) / modes.shape[1]
        return phi
