"""score_gradient, to_uniform and from_uniform"""

import numpy as np
import pandas as pd
import pytest
import twin
from scipy.integrate import cumulative_simpson
from scipy.stats import kstest

import nade

BRIEFLY = {"max_iter": 2, "early_stopping": False, "random_state": 0}


def reals(n, seed=0):
    """Heavy tails that are linearly related, skews that are related in logs, and a near sum"""
    rng = np.random.default_rng(seed)
    z, heavy = rng.normal(size=(6, n)), rng.standard_t(3, n)
    amount, paired = np.exp(z[0]), heavy + 0.3 * z[1]
    scaled, total = amount * np.exp(0.3 * z[2]), amount + paired + 0.01 * z[3]
    return np.column_stack(
        [heavy, amount, paired, scaled, total, 1e6 + 1e-3 * np.sin(heavy + z[4])]
    )


def differences(model, X, steps):
    shifts = np.diag(steps)
    rises = [model.score_samples(X + s) - model.score_samples(X - s) for s in shifts]
    return np.column_stack(rises) / ((X + steps) - (X - steps))


@pytest.fixture(scope="module")
def model():
    return nade.NADE(24, dtype="float64", **BRIEFLY).fit(reals(2000))


@pytest.mark.usefixtures("instruction_set")
def test_the_gradient_matches_differences_of_the_score(model):
    X, fresh = reals(37, 1), model.with_parameters(model.parameters_)
    # Short steps, as the score has a kink at each of the near sum's closely set knots
    expected = differences(fresh, X, np.array([3e-8] * 5 + [1e-8]))
    for found, wanted in zip(fresh.score_gradient(X).T, expected.T, strict=True):
        twin.assert_close(found, wanted, 1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        nade.NADEEnsemble(nade.NADE(8, dtype="float64", **BRIEFLY), n_orderings=2),
        nade.DeepNADE((8, 8), n_orderings=2, dtype="float64", **BRIEFLY),
        nade.NADE(8, context=[0, 1], dtype="float64", **BRIEFLY),
        nade.NADE(8, direct=False, ordering=[2, 0, 3, 1], dtype="float64", **BRIEFLY),
    ],
    ids=["ensemble", "deep", "context", "reordered"],
)
def test_other_models_give_the_gradient_of_their_own_score(estimator):
    model, X = estimator.fit(reals(300)[:, :4]), reals(20, 1)[:, :4]
    twin.assert_close(model.score_gradient(X), differences(model, X, np.full(4, 1e-6)), 1e-4)


def test_float32_weights_give_the_same_gradient(model):
    single = nade.NADE(24, **BRIEFLY).fit(reals(2000)).with_parameters(model.parameters_)
    X = reals(20, 1)
    twin.assert_close(single.score_gradient(X)[:, :5], model.score_gradient(X)[:, :5], 1e-4)


def test_only_real_values_that_are_present_have_a_gradient(people, people_model):
    gradient = pd.DataFrame(people_model.score_gradient(people[:50]), columns=people.columns)
    assert (gradient.drop(columns=["income", "gain"]) == 0).all(axis=None)
    scores = [
        people_model.score_samples(people[:50].assign(income=people.income * factor))
        for factor in (0.999, 1.001)
    ]
    slopes = gradient.income * people.income[:50]
    assert np.median(np.abs(slopes - (scores[1] - scores[0]) / 0.002)) < 0.01 * slopes.abs().mean()
    X = reals(300)[:, :3]
    X[::3, 0] = np.nan
    gradient = nade.NADE(4, **BRIEFLY).fit(X).score_gradient(X)
    assert np.array_equal(gradient == 0, np.isnan(X))


def test_one_column_gives_its_distribution_function_and_quantiles():
    model = nade.NADE(2, **BRIEFLY).fit(reals(500)[:, [1]])
    x = np.linspace(0.2, 5, 2001)
    levels = model.to_uniform(x[:, None])[:, 0]
    integral = cumulative_simpson(np.exp(model.score_samples(x[:, None])), x=x, initial=0)
    np.testing.assert_allclose(levels - levels[0], integral, atol=1e-5)
    np.testing.assert_allclose(model.from_uniform(levels[:, None])[:, 0], x, rtol=1e-9)
    ends = model.columns_[0].scale
    assert model.from_uniform([[0.0], [1.0]])[:, 0].tolist() == [ends.low, ends.high]
    assert model.to_uniform([[ends.low - 1], [ends.high + 1]])[:, 0] == pytest.approx([0, 1])


def test_real_rows_come_back(model):
    X = model.sample(200, 0)
    assert (np.abs(model.from_uniform(model.to_uniform(X)) - X) < 1e-6 * X.std(axis=0)).all()
    U = np.random.default_rng(0).random(X.shape)
    np.testing.assert_allclose(model.to_uniform(model.from_uniform(U)), U, atol=1e-5)


@pytest.mark.parametrize("name", ["people_model", "trips_model", "teacher"])
def test_draws_of_every_kind_become_independent_uniforms_and_come_back(name, request):
    model = request.getfixturevalue(name)
    X = model.sample(3000, 0)
    U = model.to_uniform(X, 0)
    assert min(kstest(column, "uniform").pvalue for column in U.T) > 1e-4
    assert np.abs(np.corrcoef(U.T) - np.eye(U.shape[1])).max() < 0.08
    assert np.array_equal(U, model.to_uniform(X, 0))
    back = model.from_uniform(U[:100])
    pd.testing.assert_frame_equal(pd.DataFrame(back), pd.DataFrame(X[:100]), rtol=1e-3)


def test_a_frame_of_levels_goes_by_its_names(people, people_model):
    U = pd.DataFrame(np.random.default_rng(0).random((5, people.shape[1])))
    named = U.set_axis(people.columns, axis=1)
    for same in (U, named.iloc[:, ::-1]):
        assert people_model.from_uniform(same).equals(people_model.from_uniform(U.to_numpy()))


def test_a_deep_network_of_one_ordering_has_the_transform():
    model = nade.DeepNADE((8, 8), ordering="auto", **BRIEFLY).fit(reals(300)[:, :3])
    U = np.random.default_rng(0).random((50, 3))
    np.testing.assert_allclose(model.to_uniform(model.from_uniform(U)), U, atol=1e-5)


def test_what_cannot_be_given_is_refused_by_name(model, people, people_model):
    X = reals(100)[:, :2]
    mixture = nade.NADEEnsemble(nade.NADE(2, **BRIEFLY), n_orderings=2).fit(X)
    with pytest.raises(ValueError, match="to_uniform needs one chain"):
        mixture.to_uniform(X)
    conditional = nade.NADE(2, context=[0], **BRIEFLY).fit(X)
    assert np.isnan(conditional.to_uniform(X)).all(axis=0).tolist() == [True, False]
    with pytest.raises(ValueError, match="from_uniform cannot give column 0"):
        conditional.from_uniform(np.full((1, 2), 0.5))
    for U, message in [(np.full((1, 6), 1.1), "from 0 to 1"), (np.zeros(6), "shape")]:
        with pytest.raises(ValueError, match=message):
            model.from_uniform(U)
    with pytest.raises(ValueError, match=r"'income'.*score_gradient"):
        people_model.score_gradient(people[:3].assign(income=np.nan))
