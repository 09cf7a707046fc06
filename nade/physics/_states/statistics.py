"""Standard errors for independent draws, importance weights and Markov chains.

Draws run along the first axis. Any further axes are those of an observable's values.
"""

import math
from typing import Any

import numpy as np
from scipy import fft

from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate


class ArrayEstimate(Estimate):
    """Its value and its error are arrays of one shape."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Estimate) and np.array_equal(
            [self.value, self.error], [other.value, other.error]
        )

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        pairs = zip(np.ravel(self.value), np.ravel(self.error), strict=True)
        texts = np.array([format(Estimate(*pair), spec) for pair in pairs])
        shaped = texts.reshape(np.shape(self.value))
        return np.array2string(shaped, separator=", ", formatter={"all": str})


def estimate(value: Any, error: Any) -> Estimate:
    return ArrayEstimate(value, error) if np.ndim(value) else Estimate(float(value), float(error))


def mean(values: Doubles) -> Estimate:
    return with_influence(values.mean(axis=0), values)


def with_influence(value: Any, influence: Doubles) -> Estimate:
    """By the delta method: to first order, the value's error is that of the mean of influence."""
    return estimate(value, influence.std(axis=0, ddof=1) / math.sqrt(len(influence)))


class Importance:
    """Draws from q, weighted by an unnormalised target over q"""

    def __init__(self, log_weights: Doubles) -> None:
        weights = np.exp(log_weights - log_weights.max())
        self._log_mean = float(log_weights.max() + np.log(weights.mean()))
        self.weights: Doubles = weights / weights.mean()

    def log_normaliser(self) -> Estimate:
        return with_influence(self._log_mean, self.weights)

    def mean(self, values: Doubles) -> Estimate:
        weights = self.weights.reshape(-1, *[1] * (values.ndim - 1))
        average = np.mean(weights * values, axis=0)
        return with_influence(average, weights * (values - average))

    def effective_share(self) -> Estimate:
        """mean(w)^2 / mean(w^2)"""
        share = 1 / np.mean(self.weights**2)
        return with_influence(share, share * self.weights * (2 - share * self.weights))


def autocorrelation_time(series: Doubles) -> Estimate:
    """1 + 2 sum_t rho(t) of a (steps, chains) series, up to the first pair of lags with a negative
    sum (Geyer's rule). All chains share one mean, so chains that disagree count as correlated."""
    if series.ndim > 2:
        times = [autocorrelation_time(part) for part in np.moveaxis(series, 2, 0)]
        return estimate(np.array([t.value for t in times]), np.array([t.error for t in times]))
    n_steps = len(series)
    if np.ptp(series) == 0:
        return Estimate(1.0, 0.0)
    length = fft.next_fast_len(2 * n_steps, real=True)
    power = np.abs(fft.rfft(series - series.mean(), length, axis=0)) ** 2
    covariance = fft.irfft(power.sum(axis=1), length)[: n_steps + n_steps % 2]
    pairs = (covariance[0::2] + covariance[1::2]) / covariance[0]
    n_pairs = 1 + int(np.argmin(np.append(pairs[1:] > 0, False)))
    # Anticorrelation can push the truncated sum below zero, so it is given no credit.
    time = max(2 * float(pairs[:n_pairs].sum()) - 1, 1.0)
    # A sum over the lags from -M to M has a relative variance of 2 (2 M + 1) / N.
    return Estimate(time, time * math.sqrt(2 * (4 * n_pairs - 1) / series.size))


def chain_mean(series: Doubles) -> Estimate:
    variance = series.var(axis=(0, 1), ddof=1) * autocorrelation_time(series).value
    return estimate(series.mean(axis=(0, 1)), np.sqrt(variance / math.prod(series.shape[:2])))
