"""The compiled step against the same step in NumPy, and the team of threads that shares it"""

import multiprocessing
import os
import threading

import numpy as np
import pandas as pd
import pytest
import twin

from nade import NADE, NaturalGradient
from nade._core import updates
from nade._networks.protocol import Shrinkage
from nade._networks.shallow.moments import Factors
from nade._networks.whitening import correlation, squares_of
from nade._solvers.batch import Batch
from nade._training.run import Run
from nade._utils import threads
from nade._utils.threads import SERIAL, Workers

ONE_EPOCH = {"max_iter": 1, "early_stopping": False, "random_state": 0}
# Light enough that no factor is cut to its largest eigenvalues
LIGHT = Shrinkage(0.7, 0.5, 0.4, standardised=False)


def mixed_table(n):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 2)) @ rng.normal(size=(2, 6)) + rng.normal(size=(n, 6))
    table = pd.DataFrame(z, columns=list("abcdef"))
    return table.assign(b=pd.qcut(z[:, 1], 70).astype(str), e=z[:, 4] > 0)


@pytest.fixture(scope="module", params=["bits", "tied", "table", "context"])
def problem(request):
    """A float64 network with several strips of units and of outputs, and rows for it"""
    if request.param in ("bits", "tied"):
        tied = request.param == "tied"
        weights = twin.random_weights(90, 70, scale=0.3, tied=tied)
        model = NADE.from_weights(**weights, tied=tied, dtype="float64")
        return model._fitted.network, twin.random_rows(200, 90)
    context = ["a", "b"] if request.param == "context" else None
    table = mixed_table(700)
    model = NADE(70, context=context, dtype="float64", **ONE_EPOCH).fit(table)
    return model._fitted.network, model._weighted_rows(table[:200], None, False)[1].checked()[:]


def even(rows, **options):
    mass = np.full(len(rows), 1 / len(rows))
    return Batch(rows, mass, mass, 500, shrinkage=LIGHT, **options)


def twin_direction(layout, moments, damping, gradient, longest):
    """Each block is S (R x I) S, on features that are centred"""
    m, g, direction = Factors(*moments.arrays), layout.split(gradient), np.zeros_like(gradient)
    of_bias, longest = longest, longest * (0.15 if layout.regression else 1)
    d, s = layout.split(direction), m.curvature

    def solve(squares, shrinkage, matrix):
        blocks = squares_of(squares, len(matrix))
        return np.vstack([np.linalg.solve(correlation(c, shrinkage), matrix[b]) for b, c in blocks])

    mean = m.hidden_sum / s[:, None]
    u_diagonal, w_diagonal = m.hidden_squares - m.hidden_sum * mean, m.w_diagonal + damping
    centred = g.u - g.b[:, None] * mean
    if layout.tied:
        total = w_diagonal + np.vstack([0 * mean[:1], u_diagonal])
        w_scale, u_scale = np.sqrt(w_diagonal) / total, np.sqrt(u_diagonal.clip(0)) / total[1:]
    else:
        w_scale, u_scale = w_diagonal**-0.5, (u_diagonal + damping) ** -0.5
    by_w = np.vstack([g.w[:1], centred]) if layout.tied else g.w
    d.w[:] = (w_scale * solve(m.reach, LIGHT.inputs, by_w * w_scale)).clip(-longest, longest)
    d.u[:] += u_scale * solve(m.hidden, LIGHT.hidden, (centred * u_scale).T).T
    d.u[:] = d.u.clip(-longest, longest)
    d.b[:] = (g.b / (s + damping)).clip(-of_bias, of_bias) - (d.u * mean).sum(axis=1)

    mask = layout.direct_mask()
    by_v, sums, squares, steps = np.zeros((4, *mask.shape))
    by_v[mask], sums[mask], squares[mask] = g.v, m.direct_sum, m.direct_squares
    for block, square in squares_of(m.inputs, len(layout.linked)):
        own = np.arange(max(block.start, 1), block.stop)
        x_mean = m.input_sum[own] / m.input_sum[0]
        covariance = square[-len(own) :, -len(own) :] / m.input_sum[0] - np.outer(x_mean, x_mean)
        covariance += np.diag(1e-4 * x_mean**2)
        shrunk = correlation(covariance, LIGHT.direct)
        for o in range(len(s)):  # each output by itself, over the inputs before it
            j = own[mask[own - 1, o]] - 1
            centre, n = sums[j, o] / s[o], len(j)
            diagonal = 0.9 * (squares[j, o] - centre * sums[j, o]).clip(0)
            diagonal += 0.1 * covariance.diagonal()[:n] * s[o] + LIGHT.direct_damping * damping
            scaled = (by_v[j, o] - g.b[o] * centre) / np.sqrt(diagonal)
            step = np.linalg.solve(shrunk[:n, :n], scaled) / np.sqrt(diagonal)
            steps[j, o] = step.clip(-longest, longest)
            d.b[o] -= centre @ steps[j, o]
    d.v[:] = steps[mask]
    return direction


@pytest.mark.parametrize("widest, longest", [(256, np.inf), (40, 0.2)])
def test_the_preconditioner_matches_its_twin(problem, widest, longest, monkeypatch):
    monkeypatch.setattr("nade._networks.whitening.WIDEST_BLOCK", widest)
    network, rows = problem
    moments, gradient = even(rows).moments(network, 0), even(rows[:50]).gradient(network)
    actual = network.preconditioner(moments, 1e-3, LIGHT, SERIAL)(gradient, SERIAL, longest)
    twin.assert_close(
        actual, twin_direction(network.layout, moments, 1e-3, gradient, longest), 1e-7
    )
    assert longest == np.inf or np.isin(np.abs(actual), [longest, 0.15 * longest]).any()


def test_whole_steps_match_their_twin(problem):
    """The first measures the curvature, and the second has momentum. The radius is out of reach."""
    network, rows = problem
    settings = NaturalGradient(radius=1e6, learning_rate=1e-3, momentum=0.5, damping=0.01)
    run = Run(network, settings, np.random.default_rng(0), power=2)
    theta, gradients, thetas = network.theta, [], []
    for batch in (even(rows[:100], l1=0.01), even(rows[100:], l1=0.01)):
        run.step(batch)
        gradient = batch.likelihood_gradient(network.with_parameters(theta))
        for group, multiple in network.penalty_groups:
            gradient[group] -= 0.01 * multiple * np.sign(theta[group])
        gradients.append(gradient)
        mean = np.average(gradients, axis=0, weights=[0.5, 1][-len(gradients) :])
        moments = run.solver.curvature.moments
        theta = theta + 1e-3 * twin_direction(network.layout, moments, 0.01, mean, LIGHT.longest)
        thetas.append(theta)
    twin.assert_close(run.network.theta - network.theta, theta - network.theta, 1e-7)
    twin.assert_close(run.average().theta, np.average(thetas, axis=0, weights=[1, 3]), 1e-10)


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)


@pytest.mark.parametrize("solver", ["natural", "adam"])
def test_a_table_is_fitted_alike_by_more_threads_than_cores(solver, many_cores):
    table, before = mixed_table(600), threading.active_count()
    alone, *shared = (
        NADE(96, solver=solver, batch_size=270, max_iter=2, random_state=0, n_jobs=n, tol=1)
        for n in (1, 2, 7)
    )
    with pytest.warns(match="max_iter"):
        for model in shared:
            np.testing.assert_array_equal(
                model.fit(table).parameters_, alone.fit(table).parameters_
            )
    assert threading.active_count() == before


def count_up(workers, n_jobs=300):
    """A task that was lost or done twice would leave part of the vector at another number."""
    total, ones = np.zeros(70_000), np.ones(70_000)
    for _ in range(n_jobs):
        updates.move(total, total, ones, 1, workers.team)
    assert (total == n_jobs).all()


def test_every_task_is_done_once_even_for_callers_at_the_same_time(many_cores):
    with Workers(4) as workers:
        assert workers.team.n_members == 4
        count_up(workers)
        workers.run(lambda _: count_up(workers, 100), range(3))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_without_its_teams_threads(many_cores):
    with Workers(3) as workers:
        count_up(workers, 5)
        child = multiprocessing.get_context("fork").Process(target=count_up, args=(workers,))
        child.start()
        child.join(60)
    child.kill()
    assert child.exitcode == 0
