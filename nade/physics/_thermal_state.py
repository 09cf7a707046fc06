"""A learnt Boltzmann distribution, and what can be estimated from it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nade._utils.arrays import Array, Doubles
from nade._utils.estimate import Estimate
from nade._utils.storage import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user
from nade.physics._hamiltonians import Energy
from nade.physics._spins import Bits, SpinFunction, evaluate
from nade.physics._state import N_SAMPLES, State
from nade.physics._statistics import Importance, mean, with_influence

# Importance weights are too uneven for their error bars if they leave under this share of the
# draws, or under this many of them and under half.
LEAST_EFFECTIVE_SHARE, FEWEST_EFFECTIVE_DRAWS = 0.01, 50


class Draws(NamedTuple):
    log_q: Doubles
    energies: Doubles
    log_weights: Doubles  # log(exp(-beta E) / q)
    values: Doubles  # of an observable


@stored("physics.ThermalState")
@dataclass(frozen=True, eq=False, repr=False)
class ThermalState(State):
    """A distribution q close to exp(-beta E) / Z, as ``thermal_state`` returns it.

    Estimates are totals, not densities. By default they weight each draw by exp(-beta E) / q,
    which removes the error of q wherever q draws at all.

    Attributes
    ----------
    beta : float
    """

    beta: float
    _energy: Energy
    _first_beta: float  # where annealing began

    def free_energy(self, n_samples: int = N_SAMPLES, random_state: Any = None) -> Estimate:
        """The variational bound E_q[E + log q / beta], which is at least -log Z / beta.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
            Minus infinity at beta = 0.
        """
        log_weights = self._draw(n_samples, random_state).log_weights
        return mean(-log_weights / self.beta) if self.beta else Estimate(-math.inf, 0.0)

    def log_partition(self, n_samples: int = N_SAMPLES, random_state: Any = None) -> Estimate:
        """log Z, by importance sampling.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        return _importance(self._draw(n_samples, random_state)).log_normaliser()

    def effective_sample_size(
        self, n_samples: int = N_SAMPLES, random_state: Any = None
    ) -> Estimate:
        """What one weighted draw is worth in exact ones, from 0 to 1: mean(w)^2 / mean(w^2).

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        Estimate
        """
        return Importance(self._draw(n_samples, random_state).log_weights).effective_share()

    def expect(
        self,
        f: SpinFunction,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        reweight: bool = True,
    ) -> Estimate:
        """The thermal mean of an observable.

        Parameters
        ----------
        f : callable
            From spins of shape (n_rows, n_sites) to n_rows numbers.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        reweight : bool, default=True
            With False, the plain mean under q.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, f)
        return _importance(draws).mean(draws.values) if reweight else mean(draws.values)

    def energy(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, reweight: bool = True
    ) -> Estimate:
        """The mean energy.

        Parameters
        ----------
        n_samples, random_state, reweight
            As for ``expect``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state)
        return _importance(draws).mean(draws.energies) if reweight else mean(draws.energies)

    def entropy(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, reweight: bool = True
    ) -> Estimate:
        """The entropy in nats: log Z + beta <E>, or without reweighting, -E_q[log q].

        Parameters
        ----------
        n_samples, random_state, reweight
            As for ``expect``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state)
        if not reweight:
            return mean(-draws.log_q)
        importance = _importance(draws)
        energy = importance.mean(draws.energies).value
        return with_influence(
            importance.log_normaliser().value + self.beta * energy,
            importance.weights * (1 + self.beta * (draws.energies - energy)),
        )

    def _draw(self, n_samples: int, random_state: Any, f: SpinFunction | None = None) -> Draws:
        def measure(bits: Bits, workers: Workers) -> Array:
            log_q, energies = self._distribution.score(bits, workers), self._energy._energies(bits)
            values = energies if f is None else evaluate(f, bits, "f")
            return np.array([log_q, energies, -self.beta * energies - log_q, values])

        return Draws(*self._measure(measure, n_samples, random_state))


def _importance(draws: Draws) -> Importance:
    importance, n_draws = Importance(draws.log_weights), len(draws.log_weights)
    effective = importance.effective_share().value * n_draws
    if effective < max(LEAST_EFFECTIVE_SHARE * n_draws, min(FEWEST_EFFECTIVE_DRAWS, n_draws / 2)):
        warn_user(
            f"The effective sample size is only {effective:.1f} of {n_draws} draws, so neither "
            "this estimate nor its error can be trusted. Train further, or use metropolis.",
        )
    return importance
