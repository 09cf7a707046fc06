"""A learnt ground state, whose error bars include the error of training."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Doubles
from nade._utils.estimate import Estimate
from nade._utils.options import generator
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers
from nade.physics._ground.reference import Accuracy
from nade.physics._models.spins import Bits
from nade.physics._states.quantum import N_SHARED_DRAWS, Measurable, QuantumState
from nade.physics._states.state import N_SAMPLES
from nade.physics._states.statistics import Importance, estimate

# A symmetry's eigenvalue is read off so many draws, which agree on it to this much.
N_SECTOR_DRAWS, AGREEMENT = 16, 1e-2
# Relative: of what a network computes, and of a sum of terms
FLOAT32_ERROR, FLOAT64_ERROR = 2e-7, 1e-15


@stored("physics.GroundState")
@dataclass(frozen=True, eq=False, repr=False)
class GroundState(QuantumState):
    """The ``QuantumState`` that ``ground_state`` returns.

    Its error bars are distances from the true ground state's values: they cover the sampling and,
    once training is complete, what the network has not learnt.

    See Also
    --------
    ground_state : Trains one.
    QuantumState : What it shares with a reconstructed state.

    References
    ----------
    Sharir et al., "Deep autoregressive models for the efficient variational simulation of many-body
    quantum systems", Physical Review Letters 124, 2020.

    Examples
    --------
    >>> from nade import physics
    >>> H = physics.Heisenberg.lattice(4, periodic=True)
    >>> state = physics.ground_state(H, magnetization=0, n_steps=100, verbose=False, random_state=0)
    >>> print(f"{state.energy(2000, random_state=0).value:.1f}", state.sector["magnetization"])
    -8.0 0
    """

    _accuracy: Accuracy | None = None

    @property
    def sector(self) -> dict[str, Any]:
        """The state's quantum numbers, of those that training held fixed.

        The keys are ``"magnetization"``, the sum of the spins; ``"parity"``, their product;
        ``"reversal"``, the eigenvalue of reversing all spins; and ``"permutations"``, a dict from
        each permutation g, as a tuple, to the eigenvalue psi(spins[g]) / psi(spins).
        """
        q, numbers = self._distribution, dict[str, Any]()
        if q.sector.n_down is not None:
            numbers["magnetization"] = self.n_sites - 2 * q.sector.n_down
        if q.sector.parity is not None:
            numbers["parity"] = (-1) ** q.sector.parity
        bits = q.sample(N_SECTOR_DRAWS, np.random.default_rng(0), SERIAL)
        logs, turns = self._psi.polar(bits, SERIAL)

        def eigenvalue(moved: Bits) -> complex | None:
            moved_logs, moved_turns = self._psi.polar(np.ascontiguousarray(moved), SERIAL)
            ratios = np.exp(moved_logs - logs) * moved_turns / turns
            unit = np.exp(1j * np.angle(ratios.mean()))
            return complex(np.round(unit, 4)) if np.abs(ratios - unit).max() < AGREEMENT else None

        if q.symmetries.flip and (sign := eigenvalue(bits ^ np.uint8(1))) is not None:
            numbers["reversal"] = round(sign.real)
        values = {tuple(g.tolist()): eigenvalue(bits[:, g]) for g in q.symmetries.permutations[1:]}
        if values := {g: value for g, value in values.items() if value is not None}:
            numbers["permutations"] = values
        return numbers

    def energy(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, H: Any = None
    ) -> Estimate:
        """<H>, an upper bound on the ground-state energy.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        H : TransverseIsing, Heisenberg, PauliSum or operator, optional
            By default, the one that ``ground_state`` was given.

        Returns
        -------
        Estimate
        """
        if H is not None or self._accuracy is None:
            return super().energy(n_samples, random_state, H=H)
        found = self._as_sampled.energy(n_samples, random_state)
        # Much of the variance is in rows that are seldom drawn.
        sampling = max(found.error, math.sqrt(self._accuracy.variance / n_samples))
        return Estimate(found.value, math.hypot(sampling, self._accuracy.excess))

    def energy_variance(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, H: Any = None
    ) -> Estimate:
        """<H^2> - <H>^2 of this state, which is 0 for an eigenstate. Its error is the sampling's.

        Parameters
        ----------
        n_samples, random_state, H
            As for ``energy``.

        Returns
        -------
        Estimate
        """
        return self._as_sampled.energy_variance(n_samples, random_state, H=H)

    def pauli(
        self,
        operator: str | Mapping[int, str],
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
    ) -> Estimate:
        """The mean of a product of Pauli matrices.

        Parameters
        ----------
        operator : str or dict
            One of I, X, Y and Z for each site, as in ``"XIZY"``, or ``{site: letter}``.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
            Its error is at least what one more draw could change, or what excited states could.
        """
        found = super().pauli(operator, n_samples, random_state)
        least = 2 / n_samples
        if (accuracy := self._accuracy) is not None:
            # The local values can all be 0 where the string's own variance, 1 - mean^2, is not.
            variance = accuracy.share_of_variance(self.n_sites) * abs(1 - found.value**2)
            least = max(least, accuracy.unexplained / 2, math.sqrt(variance))
        return Estimate(found.value, max(found.error, least))

    def __repr__(self) -> str:
        q = self._distribution
        where = f", {q.sector}" if q.sector.size < 2**self.n_sites else ""
        return super().__repr__().replace(" sites", f" sites{where}")

    @property
    def _as_sampled(self) -> QuantumState:
        parts = self._distribution, self._history, self._n_jobs, self._phase, self._model
        return QuantumState(*parts)

    def _estimate(
        self,
        local: Callable[[Measurable, Bits, Workers], Array],
        n_samples: int,
        random_state: Any,
        group: int = 1,
        summands: Callable[[Array, Doubles], Doubles] = lambda values, weights: values.real,
    ) -> Estimate:
        """The error gains the distance from the better state's value, on rows that serve both. The
        excited weight that neither state is rid of adds a share of the observable's spread."""
        rng = generator(random_state)
        found = super()._estimate(local, n_samples, rng, group, summands)
        if (accuracy := self._accuracy) is None:
            return found
        figures, n_rows = [], min(n_samples, N_SHARED_DRAWS)
        with Workers(self._n_jobs) as workers:
            bits, log_q = accuracy.shared_draws(self._distribution, group * n_rows, rng, workers)
            for psi in (accuracy.better(self._psi), self._psi):
                log_weights = (psi.q.score(bits, workers) - log_q).reshape(group, -1).sum(axis=0)
                importance = Importance(log_weights)
                values = summands(local(psi, bits, workers), importance.weights)
                figures.append(importance.mean(values).value)
        variance = importance.mean((values - figures[1]) ** 2).value
        sampling = np.maximum(np.square(found.error), variance / n_samples)
        share = accuracy.share_of_variance(self.n_sites)
        training = (figures[0] - figures[1]) ** 2 + share * variance
        rounding = np.square(FLOAT32_ERROR * found.value)
        return estimate(found.value, np.sqrt(sampling + training + rounding))
