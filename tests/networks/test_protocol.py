"""A network in plain NumPy goes through fitting, both solvers and inference."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import twin
from scipy.special import expit

import nade
from nade._core.heads import Role
from nade._networks.protocol import Evidence, Moments

D = 4


@dataclass(frozen=True)
class Chain:
    """Bit i depends on bit i - 1 alone: its logit is theta[2 i + that bit]."""

    theta: np.ndarray
    heads, order, chunk_rows, penalty_groups = {}, np.arange(D), 1000, ()

    def _places(self, rows):
        return 2 * np.arange(D) + np.pad(rows[:, :-1], ((0, 0), (1, 0)))

    def _sum(self, rows, values):
        return np.bincount(self._places(rows).ravel(), values.ravel(), 2 * D)

    def score_variables(self, rows, skipped=None):
        terms = -np.logaddexp(0, (1 - 2.0 * rows) * self.theta[self._places(rows)])
        return terms if skipped is None else terms * ~skipped

    def score(self, rows, workers=None):
        return self.score_variables(rows[:]).sum(axis=1)

    def sample(self, n_rows, seed, workers=None):
        rows = np.zeros((n_rows, D), np.uint8)
        self.complete(Evidence(rows, np.full(rows.shape, Role.FREE)), seed, workers)
        return rows

    def complete(self, evidence, seed, workers):
        rows, roles, rng = evidence.rows, evidence.roles, np.random.default_rng(seed)
        for i in range(D):
            drawn = rng.logistic(size=len(rows)) < self.theta[self._places(rows)[:, i]]
            rows[:, i] = np.where(roles[:, i] == Role.KNOWN, rows[:, i], drawn)
        return (self.score_variables(rows) * (roles == Role.KNOWN)).sum(axis=1)

    def validation_proxy(self):
        return self

    def guess(self, evidence, wanted, workers):
        return np.zeros_like(wanted)

    def confounders(self, evidence):
        roles = evidence.roles
        known = roles == Role.KNOWN
        return ~known & np.pad(known[:, 1:], ((0, 0), (0, 1))).cumsum(1)[:, -1:].astype(bool)

    def with_parameters(self, theta):
        return replace(self, theta=theta)

    def gradient(self, rows, weights, seed, workers):
        return self._sum(rows, weights[:, None] * (rows - expit(self.theta[self._places(rows)])))

    def moments(self, rows, mass, seed, workers):
        p = expit(self.theta[self._places(rows)])
        return Moments(self._sum(rows, mass[:, None] * p * (1 - p)), [])

    def fisher_product(self, vector, rows, weights, seed, workers):
        return self.moments(rows, weights, seed, workers).curvature * vector

    def divergences(self, other, rows, seed, workers):
        z, moved = (network.theta[self._places(rows)] for network in (self, other))
        return ((expit(z) - expit(moved)) * (z - moved)).sum(axis=1)

    def preconditioner(self, moments, damping, shrinkage, workers):
        return Diagonal(moments.curvature + damping)

    def centring(self):
        return None


@dataclass
class Diagonal:
    diagonal: np.ndarray

    def __call__(self, gradient, workers, longest):
        return (gradient / self.diagonal).clip(-longest, longest)

    def roots(self):
        return np.sqrt(self.diagonal)


class ChainArchitecture:
    def check_width(self, n_columns):
        assert n_columns == D

    def start(self, variables, preview, n_rows, rng):
        return Chain(np.zeros(2 * D))

    def changed(self, network):
        return []


class ChainEstimator(nade.NADE):
    def _architecture(self):
        return ChainArchitecture()


TRUTH = Chain(np.array([0.5, 0, -2, 1, 1.5, -1.5, -1, 2]))
STATES, X = twin.all_rows(D), TRUTH.sample(20_000, 0)


@pytest.mark.parametrize("solver", ["natural", "adam", nade.NaturalGradient(curvature="cg")])
def test_it_is_fitted_by_every_solver(solver):
    model = (
        ChainEstimator(solver=solver, l1=0, tol=1e-4, random_state=0).fit(X).partial_fit(X[:500])
    )
    np.testing.assert_allclose(model.score_samples(STATES), TRUTH.score(STATES), atol=0.15)


def test_it_imputes_and_draws_given_values():
    model = ChainEstimator(l1=0, random_state=0).fit(X)
    p = np.exp(model.score_samples(STATES)) * (STATES[:, 2] == 1)
    counts = twin.count_rows(model.sample(5000, 0, given={2: 1}))
    twin.assert_follows(counts[p > 0], p[p > 0] / p.sum())
    assert counts[p == 0].sum() == 0
    assert model.impute([[np.nan, np.nan, 1, np.nan]]).tolist() == [list(p @ STATES > p.sum() / 2)]
