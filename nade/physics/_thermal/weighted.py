"""Thermal averages from importance-weighted draws, and their errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate
from nade._utils.warnings import warn_user
from nade.physics._states.statistics import Importance, estimate

# Importance weights are too uneven for their error bars if they leave under this share of the
# draws, or under this many of them and under half.
LEAST_EFFECTIVE_SHARE, FEWEST_EFFECTIVE_DRAWS = 0.01, 50
# The relative rounding errors of log q, which is computed in float32, and of a sum in float64
LOG_Q_ROUNDING, SUM_ROUNDING = 1e-7, 1e-14


class Draws(NamedTuple):
    log_q: Doubles
    energies: Doubles
    values: Doubles  # of an observable, or else the sum of the spins
    beta: float

    @property
    def log_weights(self) -> Doubles:
        """log(exp(-beta E) / q)"""
        return -self.beta * self.energies - self.log_q


class Statistic(NamedTuple):
    """``function(log Z, *means)``, for the thermal means of ``columns(energies, values)``"""

    columns: Callable[[Doubles, Doubles], tuple[Doubles, ...]]
    function: Callable[..., Any] = lambda log_z, mean: mean

    def estimate(
        self, draws: Draws, unseen: Draws, unseen_mass: Callable[[float], Doubles]
    ) -> Estimate:
        """The variance is the jackknife's, plus the square of the largest change that adding one
        of the ``unseen`` rows would make, with the mass that it has at this log Z."""
        importance, n_draws = _importance(draws), len(draws.log_q)
        log_z, shares = importance.log_normaliser().value, importance.weights / n_draws
        both = self.columns(
            np.append(draws.energies, unseen.energies),
            np.concatenate([draws.values, unseen.values]),
        )
        columns, others = [c[:n_draws] for c in both], [c[n_draws:] for c in both]
        means = [np.einsum("n,n...->...", shares, column) for column in columns]

        def changes(masses: Doubles, rows: list[Doubles]) -> Doubles:
            """If each row in turn gains this share of Z, or loses it"""
            steps = (masses / (1 + masses)).reshape(-1, *[1] * (draws.values.ndim - 1))
            moved = (mean + steps * (row - mean) for mean, row in zip(means, rows, strict=True))
            found: Doubles = self.function(log_z + np.log1p(masses), *moved) - value
            return found

        with np.errstate(all="ignore"):
            value = self.function(log_z, *means)
            left_out = changes(-np.minimum(shares, 1 - 1e-12), columns)
            missed = np.abs(changes(unseen_mass(log_z), others)).max(axis=0)
            # q may waste one draw's worth on rows of no weight, which would lower Z by as much.
            shift = LOG_Q_ROUNDING * np.abs(draws.log_q).mean() + 1 / n_draws
            floor = np.abs(self.function(log_z - shift, *means) - value) + SUM_ROUNDING * np.abs(
                value
            )
            return estimate(
                value, np.sqrt((n_draws - 1) * left_out.var(axis=0) + missed**2 + floor**2)
            )


LOG_PARTITION = Statistic(lambda energies, values: (), lambda log_z: log_z)
ENERGY = Statistic(lambda energies, values: (energies,))
OBSERVABLE = Statistic(lambda energies, values: (values,))


def entropy(beta: float) -> Statistic:
    return Statistic(ENERGY.columns, lambda log_z, energy: log_z + beta * energy)


def variance(of: Callable[[Doubles, Doubles], Doubles], factor: float) -> Statistic:
    """``factor`` times the variance of ``of(energies, values)``"""

    def moments(energies: Doubles, values: Doubles) -> tuple[Doubles, Doubles]:
        column = of(energies, values)
        centred = column - np.median(column)
        return centred, centred**2

    return Statistic(moments, lambda log_z, mean, square: factor * (square - mean**2))


BINDER = Statistic(
    lambda energies, values: (values**2, values**4), lambda log_z, m2, m4: 1 - m4 / (3 * m2**2)
)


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
