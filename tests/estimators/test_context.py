import numpy as np
import pandas as pd
import pytest
import twin
from scipy import stats

import nade
from nade import NADE, DeepNADE, NADEEnsemble

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"l1": 0.5, "tol": 0.02, "random_state": 0, "context": ["size", "shop"]}
SHIFTS = {"a": 0.0, "b": 6.0, "c": 12.0}


def orders(n, seed):
    """The context stands after the columns that it explains."""
    rng = np.random.default_rng(seed)
    shop, size = rng.choice(list(SHIFTS), n, p=[0.5, 0.3, 0.2]), rng.normal(size=n)
    price = pd.Series(shop).map(SHIFTS) + size + rng.normal(size=n)
    late = rng.random(n) < np.where(shop == "a", 0.2, 0.7)
    return pd.DataFrame({"price": price, "late": late, "shop": shop, "size": size})


def truth(X):
    odds = np.where(X["shop"] == "a", 0.2, 0.7)
    price = stats.norm.logpdf(X["price"] - X["shop"].map(SHIFTS) - X["size"])
    return price + np.log(np.where(X["late"], odds, 1 - odds))


NEW = orders(600, 1)
MODELS = {
    "shallow": NADE(16, **QUICK),
    "ensemble": NADEEnsemble(NADE(16, **QUICK), 2),
    "any order": DeepNADE((24,), n_orderings=2, max_iter=25, **QUICK),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param].fit(orders(1500, 0))


def test_scores_are_conditional_and_survive_a_file(model, tmp_path):
    scores, terms = model.score_samples(NEW), model.score_columns(NEW)
    assert scores.mean() == pytest.approx(truth(NEW).mean(), abs=0.12)
    np.testing.assert_allclose(terms.sum(axis=1), scores, atol=1e-6)
    assert not terms[:, 2:].any()
    assert not model.explain(NEW[:3])[:, 2:].any()
    np.testing.assert_allclose(model.score_marginal(NEW[:20], ["price", "late"]), scores[:20], 1e-4)
    model.save(tmp_path / "model")
    odd = NEW[:20].assign(size=np.nan)
    assert (nade.load(tmp_path / "model").score_samples(odd) == model.score_samples(odd)).all()


def test_given_has_one_context_or_one_for_each_row(model):
    one = model.sample(2000, 0, given={"shop": "b", "size": 1.0})
    assert list(one) == list(NEW)
    assert (one["price"].mean(), one["late"].mean()) == pytest.approx((7, 0.7), abs=0.3)
    assert len(model.sample(5, 0, given=NEW[["shop", "size"]][:1])) == 5
    for given in (NEW[["shop", "size"]], {"shop": NEW["shop"], "size": list(NEW["size"])}):
        each = model.sample(random_state=0, given=given)
        pd.testing.assert_frame_equal(each[["shop", "size"]], NEW[["shop", "size"]])
        assert np.median(truth(each)) == pytest.approx(np.median(truth(NEW)), abs=0.25)
    narrow = model.sample(2, 0, {"shop": ["a", "c"], "size": 0.0, "price": nade.Between(0, 12)})
    assert 0 <= narrow["price"][0] < 6 < narrow["price"][1] <= 12


@pytest.mark.parametrize("shop", ["new", None])
def test_an_unseen_context_is_summed_out_at_no_cost(model, shop):
    odd = NEW[:200].assign(shop=shop)
    each = [model.score_samples(odd.assign(shop=label)) for label in SHIFTS]
    expected = np.log([0.5, 0.3, 0.2] @ np.exp(each))
    scores = model.score_samples(odd)
    np.testing.assert_allclose(scores, expected, atol=0.6)
    assert scores.mean() == pytest.approx(expected.mean(), abs=0.03)
    assert scores[7] == model.score_samples(odd[7:8])[0]
    np.testing.assert_allclose(model.score_columns(odd).sum(axis=1), scores, atol=1e-6)
    np.testing.assert_allclose(model.score_marginal(odd[:9], ["price", "late"]), scores[:9], 1e-4)
    drawn = model.sample(1000, 0, given={"shop": shop, "size": 0.0})
    assert (drawn["shop"] == shop).all() if shop else drawn["shop"].isna().all()
    assert (drawn["price"] < 3).mean() == pytest.approx(0.5, abs=0.08)


def test_impute_reads_the_context_and_leaves_it_alone(model):
    holes = NEW[:40].assign(price=np.nan)
    holes.loc[0, "size"] = np.nan
    filled = model.impute(holes, 0)
    assert filled["size"].isna().sum() == 1
    error = filled["price"] - holes["shop"].map(SHIFTS) - holes["size"].fillna(0)
    assert error.abs().max() < 1


def test_a_missing_context_is_read_from_the_columns_that_go_with_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1)) + rng.normal(0, 0.1, (1500, 2))
    X = np.c_[np.exp(x[:, 0]), x[:, 1], x[:, 1] + rng.normal(0, 0.3, 1500)]
    model = NADE(16, l1=0.5, tol=0.02, context=[0, 1], random_state=0).fit(X)
    assert model.score(np.where([0, 1, 0], np.nan, X[:300])) > model.score(X[:300]) - 0.3


def test_bits_sum_to_one_for_each_context_and_its_weights_are_gone():
    X, rows = twin.random_rows(200, 5), twin.all_rows(5)
    model = NADE(8, direct=False, context=[3, 1], max_iter=2, random_state=0).fit(X)
    totals = np.bincount(
        (2 * rows[:, 1] + rows[:, 3]).astype(int), np.exp(model.score_samples(rows))
    )
    np.testing.assert_allclose(totals, 1, 1e-5)
    assert model.ordering_.tolist() == [1, 3, 0, 2, 4]
    assert len(model.parameters_) == 6 * 8 + 3 * (8 + 1)
    assert (model.sample(given=rows[:, [1, 3]])[:, [1, 3]] == rows[:, [1, 3]]).all()


@pytest.mark.parametrize(
    ("cls", "ordering"), [(NADE, ["late", "price"]), (DeepNADE, "any"), (DeepNADE, "random")]
)
def test_gradient_matches_finite_differences(cls, ordering):
    options = {"context": ["size", "shop"], "dtype": "float64", "max_iter": 1, "random_state": 0}
    model = cls(4, ordering=ordering, **options).fit(NEW[:100])
    step = 1e-6 * np.random.default_rng(0).normal(size=len(model.parameters_))
    up, down = (model.with_parameters(model.parameters_ + s).score(NEW[:30]) for s in (step, -step))
    assert model.gradient(NEW[:30]) @ step == pytest.approx((up - down) / 2, rel=1e-4)


def test_a_deep_network_reads_a_long_context():
    X, rows = twin.random_rows(100, 11), twin.all_rows(11)[::41]
    model = DeepNADE((4, 4), context=range(9), max_iter=1, random_state=0).fit(X)
    marginal = model.score_marginal(rows, [9, 10])  # by drawing, and not by the scoring pass
    np.testing.assert_allclose(model.score_samples(rows), marginal, 1e-5)


def test_a_missing_truth_comes_back_missing_and_orderings_are_not_repeated():
    model = DeepNADE(4, context=["late", "shop"], max_iter=1, random_state=0).fit(NEW[:50])
    assert model.sample(2, given={"late": None, "shop": "a"})["late"].isna().all()
    assert model.orderings_[:, 2:].tolist() == [["price", "size"], ["size", "price"]]


def test_a_stream_keeps_its_context_from_a_fit():
    model = NADE(16, max_iter=1, **QUICK).fit(orders(200, 0))
    for seed in range(2, 25):
        model.partial_fit(orders(200, seed))
    assert model.score(NEW) == pytest.approx(truth(NEW).mean(), abs=0.15)
    assert model.score(NEW.assign(shop="new")) > truth(NEW).mean() - 1.2
    with pytest.raises(ValueError, match="context differs"):
        model.set_params(context="shop").partial_fit(NEW)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.sample(), r"lacks \['shop', 'size'\]"),
        (lambda m: m.sample(given=NEW[["shop"]]), r"lacks \['size'\]"),
        (lambda m: m.sample(given={"shop": {"a", "b"}, "size": 0}), "one value"),
        (lambda m: m.sample(3, given={"shop": ["a", "b"], "size": 0}), "2 values"),
        (lambda m: m.column_proba(NEW, "shop"), "is context"),
        (lambda m: m.score_marginal(NEW, "size"), "is context"),
        (lambda m: nade.symmetric_kl(m, m), "no context"),
        (lambda m: m.sample(given={"shop": "new", "size": 0}), "never did in training"),
        (lambda m: m.set_params(context=list(NEW)).fit(NEW), "no column to model"),
        (lambda m: m.set_params(context="cost").fit(NEW), "no column 'cost'"),
        (lambda m: m.set_params(context=[True, False]).fit(NEW), "must list columns"),
    ],
)
def test_refusals(ask, message):
    model = NADE(0, max_iter=1, handle_unknown="error", **QUICK).fit(NEW[:50])
    with pytest.raises(ValueError, match=message):
        ask(model)
