"""A state that was learnt from shots, which may be mixed, and whose errors cover their noise."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.cached import cached_property
from nade._utils.estimate import Estimate
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._models.spins import Bits, count_states, enumerated
from nade.physics._states.dense import Factored
from nade.physics._states.quantum import STATES_AT_ONCE, Measurable, QuantumState
from nade.physics._states.state import N_SAMPLES
from nade.physics._tomography.bootstrap import Bootstrap
from nade.physics._tomography.density import DensityOperator

# A Pauli string's error gains its distance from the shots' own mean if that is so many of that
# mean's errors. It warns past the second number, if the distance passes the third.
DOUBTFUL_ERRORS, CONTRADICTING_ERRORS, CONTRADICTION = 3, 5, 0.05


@stored("physics.ReconstructedState")
@dataclass(frozen=True, eq=False, repr=False)
class ReconstructedState(QuantumState):
    """A ``QuantumState`` as ``reconstruct`` returns it: mixed, if the shots say so.

    Error bars cover the sampling of this state, the noise of the shots, and what the bases leave
    open. Shots in the Z basis alone are taken to be of a pure state with positive amplitudes.
    """

    _bootstrap: Bootstrap | None = None  # once training is finished

    def pauli(
        self,
        operator: str | Mapping[int, str],
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
    ) -> Estimate:
        """The mean of a product of Pauli matrices. If some of the shots measured it, and disagree,
        the error grows to cover them.

        Parameters
        ----------
        operator : str or dict
            One of I, X, Y and Z for each site, as in ``"XIZY"``, or ``{site: letter}``.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        found = super().pauli(operator, n_samples, random_state)
        if self._bootstrap is None:
            return found
        total, n_shots = self._bootstrap.shots.pauli_sum(self._letters(operator))
        if not n_shots:
            return found
        # Binomial, and no less than one shot's worth
        error = math.sqrt(max(1 - found.value**2, 0) / n_shots + 4 / n_shots**2)
        gap = abs(total / n_shots - found.value)
        if gap > max(CONTRADICTING_ERRORS * math.hypot(error, found.error), CONTRADICTION):
            warn_user(
                f"The state contradicts its shots: it gives {found}, where the {n_shots} that "
                f"measured this operator give {total / n_shots:.3g}. Raise n_steps, or check them."
            )
        if gap > DOUBTFUL_ERRORS * error:
            return Estimate(found.value, math.hypot(found.error, gap))
        return found

    @cached_property
    def _rho(self) -> DensityOperator:
        return DensityOperator.of(self._distribution, self._phase)

    @property
    def _measurable(self) -> Measurable:
        return self._rho

    @property
    def _is_pure(self) -> bool:
        return self._rho.is_pure

    def _factored(self) -> Factored:
        parts, rho = [], self._rho
        with Workers(self._n_jobs) as workers:
            for chunk in chunk_slices(count_states(self.n_sites), STATES_AT_ONCE):
                log_p, factors = rho.table(enumerated(chunk, self.n_sites), workers)
                parts.append(np.exp(log_p / 2) * factors)
        factor = np.concatenate(parts)
        scale = math.sqrt((1 - rho.noise) / np.sum(np.abs(factor) ** 2))
        return Factored(scale * factor, rho.noise)

    def _shared_draws(
        self, n_rows: int, rng: np.random.Generator, workers: Workers
    ) -> tuple[Bits, Doubles]:
        """From the even mixture of the state and its replicas, which misses no row of any"""
        qs = [rho.q for rho in (self._rho, *self._replicas)]
        drawn = np.concatenate([q.sample(-(-n_rows // len(qs)), rng, workers) for q in qs])
        bits = rng.permutation(drawn)[:n_rows]
        return bits, np.logaddexp.reduce([q.score(bits, workers) for q in qs])
