"""A learnt Boltzmann distribution, and what can be estimated from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.cached import cached_property
from nade._utils.estimate import Estimate
from nade._utils.options import check_number, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user
from nade.physics._models.classical import Energy
from nade.physics._models.spins import Bits, SpinFunction, observe
from nade.physics._states.state import N_SAMPLES, State
from nade.physics._states.statistics import Importance, mean
from nade.physics._thermal import weighted
from nade.physics._thermal.excitations import Excitations, excitations
from nade.physics._thermal.weighted import Draws, Statistic

# The check of a reweighting to another temperature
N_CHAINS, N_SWEEPS, MOST_UNSEEN = 256, 8, 0.02


@stored("physics.ThermalState")
@dataclass(frozen=True, eq=False, repr=False)
class ThermalState(State):
    """A distribution q close to exp(-beta E) / Z, as ``thermal_state`` returns it.

    Estimates are totals, not densities. By default they weight each draw by exp(-beta E) / q,
    which removes the error of q wherever q draws at all. Given another ``beta``, they weight the
    same draws to that temperature, and warn if it is too far. Their errors are jackknife errors,
    widened for excitations that are too rare to be drawn.

    Attributes
    ----------
    beta : float

    See Also
    --------
    thermal_state : Trains one.
    metropolis : Takes its draws as proposals, which removes their error.

    References
    ----------
    Wu, Wang and Zhang, "Solving statistical mechanics using variational autoregressive networks",
    Physical Review Letters 122, 2019.

    Examples
    --------
    >>> from nade import physics
    >>> H = physics.Ising([[0, 1], [1, 0]])
    >>> state = physics.thermal_state(H, 0.5, n_steps=100, verbose=False, random_state=0)
    >>> print(f"{state.log_partition(2000, random_state=0).value:.1f}")  # log(4 cosh 0.5)
    1.5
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

    def log_partition(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, beta: float | None = None
    ) -> Estimate:
        """log Z, by importance sampling.

        Parameters
        ----------
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        beta : float, optional
            By default, the state's own.

        Returns
        -------
        Estimate
        """
        return self._weighted(weighted.LOG_PARTITION, self._draw(n_samples, random_state, beta))

    def effective_sample_size(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, beta: float | None = None
    ) -> Estimate:
        """What one weighted draw is worth in exact ones, from 0 to 1: mean(w)^2 / mean(w^2).

        Parameters
        ----------
        n_samples, random_state, beta
            As for ``log_partition``.

        Returns
        -------
        Estimate
        """
        return Importance(self._draw(n_samples, random_state, beta).log_weights).effective_share()

    def expect(
        self,
        f: SpinFunction,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        reweight: bool = True,
        beta: float | None = None,
    ) -> Estimate:
        """The thermal mean of an observable.

        Parameters
        ----------
        f : callable
            From spins of shape (n_rows, n_sites) to n_rows numbers, or to an array for each row.
        n_samples : int, default=50000
        random_state : int, Generator or RandomState, optional
        reweight : bool, default=True
            With False, the plain mean under q.
        beta : float, optional
            By default, the state's own.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta, reweight, f)
        return self._weighted(weighted.OBSERVABLE, draws, f) if reweight else mean(draws.values)

    def energy(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        reweight: bool = True,
        beta: float | None = None,
    ) -> Estimate:
        """The mean energy.

        Parameters
        ----------
        n_samples, random_state, reweight, beta
            As for ``expect``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta, reweight)
        return self._weighted(weighted.ENERGY, draws) if reweight else mean(draws.energies)

    def entropy(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        reweight: bool = True,
        beta: float | None = None,
    ) -> Estimate:
        """The entropy in nats: log Z + beta <E>, or without reweighting, -E_q[log q].

        Parameters
        ----------
        n_samples, random_state, reweight, beta
            As for ``expect``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta, reweight)
        if not reweight:
            return mean(-draws.log_q)
        return self._weighted(weighted.entropy(draws.beta), draws)

    def specific_heat(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, beta: float | None = None
    ) -> Estimate:
        """The heat capacity of the whole system, beta^2 (<E^2> - <E>^2).

        Parameters
        ----------
        n_samples, random_state, beta
            As for ``log_partition``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta)
        return self._weighted(weighted.variance(lambda energies, _: energies, draws.beta**2), draws)

    def susceptibility(
        self,
        n_samples: int = N_SAMPLES,
        random_state: Any = None,
        *,
        absolute: bool = False,
        beta: float | None = None,
    ) -> Estimate:
        """d<M>/dh = beta (<M^2> - <M>^2), where M is the sum of the spins.

        Without a field <M> is 0, so in an ordered phase this grows as the square of n_sites. With
        ``absolute=True``, |M| takes the place of M, as is usual in finite-size scaling.

        Parameters
        ----------
        n_samples, random_state
            As for ``log_partition``.
        absolute : bool, default=False
        beta : float, optional
            By default, the state's own.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta)
        statistic = weighted.variance(lambda _, m: np.abs(m) if absolute else m, draws.beta)
        return self._weighted(statistic, draws)

    def binder(
        self, n_samples: int = N_SAMPLES, random_state: Any = None, *, beta: float | None = None
    ) -> Estimate:
        """Binder's cumulant 1 - <M^4> / (3 <M^2>^2), where M is the sum of the spins.

        Parameters
        ----------
        n_samples, random_state, beta
            As for ``log_partition``.

        Returns
        -------
        Estimate
        """
        draws = self._draw(n_samples, random_state, beta)
        if np.count_nonzero(draws.values) < 2:
            warn_user(
                "Binder's cumulant divides by <M^2>, but M is 0 in every draw, or all but one. For "
                "an antiferromagnet, take the moments of the staggered magnetisation with expect."
            )
            return Estimate(math.nan, math.nan)
        return self._weighted(weighted.BINDER, draws)

    @cached_property
    def _excitations(self) -> Excitations:
        with Workers(self._n_jobs) as workers:
            return excitations(self._distribution, self._energy, self.beta, workers)

    def _weighted(
        self, statistic: Statistic, draws: Draws, f: SpinFunction | None = None
    ) -> Estimate:
        """Frozen draws have no spread, so the error gains what unseen excitations could change."""
        rows, n_draws = self._excitations, len(draws.log_q)
        unseen = Draws(rows.log_q, rows.energies, _values(f, rows.bits), draws.beta)
        return statistic.estimate(
            draws, unseen, lambda log_z: rows.unseen_mass(draws.beta, log_z, n_draws)
        )

    def _draw(
        self,
        n_samples: int,
        random_state: Any,
        beta: float | None = None,
        reweight: bool = True,
        f: SpinFunction | None = None,
    ) -> Draws:
        beta = self.beta if beta is None else beta
        check_number("beta", beta, least=0)
        if beta != self.beta and not reweight:
            raise ValueError("Another beta is reached by reweighting, so it needs reweight=True.")

        def measure(bits: Bits, workers: Workers) -> tuple[Doubles, Doubles, Doubles]:
            values = _values(f, bits)
            return self._distribution.score(bits, workers), self._energy._energies(bits), values

        rng = generator(random_state)
        parts = self._measure(measure, n_samples, rng)
        log_q, energies, values = map(np.concatenate, zip(*parts, strict=True))
        draws = Draws(log_q, energies, values, float(beta))
        if beta != self.beta:
            self._check_reach(draws, rng)
        return draws

    def _check_reach(self, draws: Draws, rng: np.random.Generator) -> None:
        """A frozen state's weights are even at any beta. So Markov chains go to the other
        temperature, to look for rows that would outweigh every draw."""
        q, energy = self._distribution, self._energy
        with Workers(self._n_jobs) as workers:
            bits = q.sample(N_CHAINS, rng, workers)
            energy._sweep(bits, draws.beta, N_SWEEPS, rng, workers)
            log_weights = -draws.beta * energy._energies(bits) - q.score(bits, workers)
        if (unseen := np.mean(log_weights > draws.log_weights.max() + 1)) > MOST_UNSEEN:
            warn_user(
                f"About {unseen:.0%} of the weight at beta={draws.beta:g} lies where this state "
                "hardly draws, so the estimate cannot be trusted. Stay nearer the state's own "
                "beta, or raise n_samples."
            )


def _values(f: SpinFunction | None, bits: Bits) -> Doubles:
    return bits.shape[1] - 2.0 * bits.sum(axis=1) if f is None else observe(f, bits)
