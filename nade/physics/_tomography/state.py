"""A state that was learnt from shots, which may be mixed, and whose errors cover their noise."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Doubles
from nade._utils.cached import cached_property
from nade._utils.estimate import Estimate
from nade._utils.options import generator
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._models.spins import Bits, count_states, enumerated
from nade.physics._states.dense import Factored
from nade.physics._states.quantum import N_SHARED_DRAWS, STATES_AT_ONCE, Measurable, QuantumState
from nade.physics._states.state import N_SAMPLES
from nade.physics._states.statistics import Importance, estimate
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
        # The penalty keeps a state just off a certain value, which unanimous shots cannot rule out.
        if gap > DOUBTFUL_ERRORS * error or (abs(total) == n_shots and gap < CONTRADICTION):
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

    @cached_property
    def _replicas(self) -> list[DensityOperator]:
        if self._bootstrap is None:
            return []
        with Workers(self._n_jobs) as workers:
            return self._bootstrap.replicas(self._rho, workers)

    def _estimate(
        self,
        local: Callable[[Measurable, Bits, Workers], Array],
        n_samples: int,
        random_state: Any,
        group: int = 1,
        summands: Callable[[Array, Doubles], Doubles] = lambda values, weights: values.real,
    ) -> Estimate:
        """The variance gains the replicas' mean square distance from this state. They are compared
        on draws from their even mixture, which misses no row of any."""
        rng = generator(random_state)
        found = super()._estimate(local, n_samples, rng, group, summands)
        if not self._replicas:
            return found
        states, n_rows = [self._rho, *self._replicas], group * min(n_samples, N_SHARED_DRAWS)
        figures, each = [], -(-n_rows // len(states))
        with Workers(self._n_jobs) as workers:
            drawn = np.concatenate([rho.q.sample(each, rng, workers) for rho in states])
            bits = rng.permutation(drawn)[:n_rows]
            log_qs = np.array([rho.q.score(bits, workers) for rho in states])
            for rho, log_weights in zip(states, log_qs - np.logaddexp.reduce(log_qs), strict=True):
                importance = Importance(log_weights.reshape(group, -1).sum(axis=0))
                own = summands(local(rho, bits, workers), importance.weights)
                figures.append(importance.mean(own).value)
        variance = np.mean(np.square(np.subtract(figures[1:], figures[0])), axis=0)
        return estimate(found.value, np.sqrt(found.error**2 + variance))
