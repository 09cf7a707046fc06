"""Stochastic variational inference: where the posterior starts, and its steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nade._training.data import Data
from nade._utils.options import check_count, check_number, is_auto
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.meanfield._posterior import CHUNK_CELLS, Concentrations, Prior

# A component starts as the posterior of this many rows near the column means...
START_ROWS = 100
# ...moved towards one row, by as much in all as this many whole columns. Much more, and rows stay
# with the component that first took them. Much less, and the components are slow to part.
SEED_COLUMNS = 10
# The start weighs on the first steps like this many rows for each component, so that a small
# first batch does not empty the components that it misses.
START_INERTIA = 10
# Steps that fall as t^-0.6 have an infinite sum and a finite sum of squares, as convergence needs
# (the Robbins-Monro conditions).
DECAY = 0.6


def check_step_size(step_size: Any) -> None:
    """Past 1 a step overshoots a factor's optimum, and may lower the ELBO."""
    check_number("step_size", step_size, above=0)
    if step_size > 1:
        raise ValueError(f"step_size must be at most 1; got {step_size!r}.")


@stored("meanfield.Progress")
@dataclass(frozen=True)
class Progress:
    posterior: Concentrations
    n_rows: float  # in the data that it is the posterior of
    n_visits: float  # the rows in all steps so far
    n_iter: int = 0
    lower_bounds: tuple[float, ...] = ()  # of fit alone, so that a stream's state does not grow
    converged: bool = False


@dataclass(frozen=True)
class Ascent:
    """BernoulliMixture's training options, checked"""

    n_components: int
    weight_prior: float
    mean_prior: float
    step_size: Any
    batch_size: int
    total_samples: float | None
    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        for name in ("n_components", "batch_size", "max_iter"):
            check_count(name, getattr(self, name))
        for name in ("weight_prior", "mean_prior"):
            # digamma(x) is about -1 / x. Beyond these bounds it or gammaln swamps the data's terms.
            check_number(name, getattr(self, name), least=1e-6, below=1e9)
        check_number("tol", self.tol, least=0)
        if self.total_samples is not None:
            check_number("total_samples", self.total_samples, least=1)
        if not is_auto(self.step_size):
            check_step_size(self.step_size)

    def start(self, data: Data, rng: np.random.Generator) -> Progress:
        """The same for any order of the rows, and for weights as for repetitions."""
        n_columns = data[:1].shape[1]
        salt = rng.integers(2**64, size=n_columns, dtype=np.uint64)
        ones, hashes = np.zeros(n_columns), np.empty(len(data), np.uint64)
        for chunk in chunk_slices(len(data), max(1, CHUNK_CELLS // n_columns)):
            rows = data[chunk]
            ones += np.einsum("r,rc->c", data.counts[chunk], rows)
            hashes[chunk] = rows @ salt
        order = np.argsort(hashes)
        seeds = Data(data.rows, data.index[order], data.counts[order]).draw(self.n_components, rng)
        # Unequal pulls tell apart the components that drew the same row.
        pulls = min(0.5, SEED_COLUMNS / n_columns) * rng.uniform(0.8, 1.2, (self.n_components, 1))
        means = (1 - pulls) * (ones + 1) / (data.size + 2) + pulls * data.rows[seeds]
        posterior = Concentrations(
            np.full(self.n_components, self.weight_prior + START_ROWS, np.float64),
            self.mean_prior + START_ROWS * np.stack([1 - means, means]),
        )
        return Progress(posterior, 0.0, START_INERTIA * float(self.n_components))

    def fit(self, data: Data, rng: np.random.Generator, workers: Workers) -> Progress:
        progress = replace(self.start(data, rng), n_rows=data.size)
        exact = len(data) <= self.batch_size and is_auto(self.step_size)
        ascent = replace(self, step_size=1.0) if exact else self
        bounds: list[float] = []
        converged = False
        while len(bounds) < self.max_iter and not converged:
            progress, bound = ascent.epoch(progress, data, rng, workers)
            converged = bool(bounds) and abs(bound - bounds[-1]) < self.tol
            bounds.append(bound)
        return replace(progress, lower_bounds=tuple(bounds), converged=bool(converged))

    def extend(
        self, progress: Progress, data: Data, rng: np.random.Generator, workers: Workers
    ) -> Progress:
        """One epoch on the next rows of a stream"""
        n_rows = float(self.total_samples or progress.n_rows + data.size)
        return self.epoch(replace(progress, n_rows=n_rows), data, rng, workers)[0]

    def epoch(
        self, progress: Progress, data: Data, rng: np.random.Generator, workers: Workers
    ) -> tuple[Progress, float]:
        """(where it ends, the mean ELBO per row before its steps).

        Each batch stands in for all ``progress.n_rows`` rows, so its E_q[eta] is unbiased.
        """
        prior = Prior(float(self.weight_prior), float(self.mean_prior))
        posterior, n_rows, n_visits = progress.posterior, progress.n_rows, progress.n_visits
        n_batches = -(-len(data) // self.batch_size)
        order = rng.permutation(len(data)) if n_batches > 1 else np.arange(len(data))
        batch_rows, bound = data.size / n_batches, 0.0
        for which in np.array_split(order, n_batches):
            batch = Data(data.rows, data.index[which], data.counts[which] * (n_rows / batch_rows))
            optimum, fit = posterior.optimum(batch, prior, workers)
            bound += (fit - posterior.divergence(prior)) / (n_rows * n_batches)
            n_visits += batch_rows
            step = (batch_rows / n_visits) ** DECAY if is_auto(self.step_size) else self.step_size
            posterior = posterior.towards(optimum, float(step))
        return Progress(
            posterior, n_rows, n_visits, progress.n_iter + 1, progress.lower_bounds
        ), bound
