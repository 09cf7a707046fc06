"""A learnt Boltzmann distribution, and what can be estimated from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate
from nade._utils.options import check_number, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user
from nade.physics._models.classical import Energy
from nade.physics._models.spins import Bits, SpinFunction, observe
from nade.physics._states.state import N_SAMPLES, State
from nade.physics._states.statistics import Importance, estimate, jackknife, mean, with_influence

# Importance weights are too uneven for their error bars if they leave under this share of the
# draws, or under this many of them and under half.
LEAST_EFFECTIVE_SHARE, FEWEST_EFFECTIVE_DRAWS = 0.01, 50
# The check of a reweighting to another temperature
N_CHAINS, N_SWEEPS, MOST_UNSEEN = 256, 8, 0.02
N_FLIPS = 256  # that look for excitations which no draw shows


class Draws(NamedTuple):
    log_q: Doubles
    energies: Doubles
    values: Doubles  # of an observable, or else the sum of the spins
    beta: float

    @property
    def log_weights(self) -> Doubles:
        """log(exp(-beta E) / q)"""
        return -self.beta * self.energies - self.log_q


@stored("physics.ThermalState")
@dataclass(frozen=True, eq=False, repr=False)
class ThermalState(State):
    """A distribution q close to exp(-beta E) / Z, as ``thermal_state`` returns it.

    Estimates are totals, not densities. By default they weight each draw by exp(-beta E) / q,
    which removes the error of q wherever q draws at all. Given another ``beta``, they weight the
    same draws to that temperature, and warn if it is too far.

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
        return self._weighted(lambda _, w: w.log_normaliser(), n_samples, random_state, beta)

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
        if not reweight:
            return mean(self._draw(n_samples, random_state, beta, reweight, f).values)
        return self._weighted(lambda d, w: w.mean(d.values), n_samples, random_state, beta, f)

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
        if not reweight:
            return mean(self._draw(n_samples, random_state, beta, reweight).energies)
        return self._weighted(lambda d, w: w.mean(d.energies), n_samples, random_state, beta)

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
        if not reweight:
            return mean(-self._draw(n_samples, random_state, beta, reweight).log_q)
        return self._weighted(_entropy, n_samples, random_state, beta)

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
            With a jackknife error.
        """
        return self._weighted(
            lambda d, w: _variance(w, d.energies, d.beta**2), n_samples, random_state, beta
        )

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
            With a jackknife error.
        """

        def figure(draws: Draws, importance: Importance) -> Estimate:
            spins = np.abs(draws.values) if absolute else draws.values
            return _variance(importance, spins, draws.beta)

        return self._weighted(figure, n_samples, random_state, beta)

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
            With a jackknife error.
        """
        return self._weighted(_binder, n_samples, random_state, beta)

    def _weighted(
        self,
        figure: Callable[[Draws, Importance], Estimate],
        n_samples: int,
        random_state: Any,
        beta: float | None,
        f: SpinFunction | None = None,
    ) -> Estimate:
        """Frozen draws have no spread, so the error gains what unseen excitations could change."""
        rng = generator(random_state)
        draws = self._draw(n_samples, rng, beta, f=f)
        found = figure(draws, _importance(draws))
        if (more := self._with_unseen(draws, rng, f)) is None or np.isnan(found.value).any():
            return found
        change = figure(more, Importance(more.log_weights)).value - found.value
        return estimate(found.value, np.hypot(found.error, change))

    def _with_unseen(
        self, draws: Draws, rng: np.random.Generator, f: SpinFunction | None
    ) -> Draws | None:
        """Adds rows that are one flip from q's and higher in energy than every draw. Together they
        count as one draw, or as less if their Boltzmann weight is less."""
        q, n_draws = self._distribution, len(draws.log_q)
        with Workers(self._n_jobs) as workers:
            origins = q.sample(N_FLIPS, rng, workers)
            bits = origins.copy()
            bits[np.arange(N_FLIPS), rng.integers(self.n_sites, size=N_FLIPS)] ^= 1
            energies = self._energy._energies(bits)
            if not (higher := energies > draws.energies.max()).any():
                return None
            own, before = (q.score(rows[higher], workers) for rows in (bits, origins))
        log_q = np.maximum(
            own + math.log(higher.sum()), before + math.log(N_FLIPS / (self.n_sites * n_draws))
        )
        # The mean weight is to divide by what the rows count for, not by their number.
        shift = math.log((n_draws + np.exp(own - log_q).sum()) / (n_draws + len(log_q)))
        return Draws(
            np.append(draws.log_q, log_q) + shift,
            np.append(draws.energies, energies[higher]),
            np.concatenate([draws.values, _values(f, bits[higher])]),
            draws.beta,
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


def _entropy(draws: Draws, importance: Importance) -> Estimate:
    energy = importance.mean(draws.energies).value
    return with_influence(
        importance.log_normaliser().value + draws.beta * energy,
        importance.weights * (1 + draws.beta * (draws.energies - energy)),
    )


def _binder(draws: Draws, importance: Importance) -> Estimate:
    if np.count_nonzero(squares := draws.values**2) < 2:
        warn_user(
            "Binder's cumulant divides by <M^2>, but M is 0 in every draw, or all but one. For an "
            "antiferromagnet, take the moments of the staggered magnetisation with expect."
        )
        return Estimate(math.nan, math.nan)
    return jackknife(lambda m2, m4: 1 - m4 / (3 * m2**2), importance.weights, squares, squares**2)


def _variance(importance: Importance, values: Doubles, factor: float) -> Estimate:
    centred, weights = values - values.mean(), importance.weights
    return jackknife(lambda x, squares: factor * (squares - x**2), weights, centred, centred**2)


def _importance(draws: Draws) -> Importance:
    importance, n_draws = Importance(draws.log_weights), len(draws.log_weights)
    effective = importance.effective_share().value * n_draws
    if effective < max(LEAST_EFFECTIVE_SHARE * n_draws, min(FEWEST_EFFECTIVE_DRAWS, n_draws / 2)):
        warn_user(
            f"The effective sample size is only {effective:.1f} of {n_draws} draws, so neither "
            "this estimate nor its error can be trusted. Train further, stay nearer the "
            "state's own beta, or use metropolis.",
        )
    return importance
