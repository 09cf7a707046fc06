"""Further training learns what the first rows did not show."""

import numpy as np
import pandas as pd
import pytest

import nade
from nade import NADE, DeepNADE

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SHIFTS = {"a": 0.0, "b": 4.0, "c": 8.0, "d": 12.0}


def sales(labels, n, seed):
    rng = np.random.default_rng(seed)
    shop = pd.Series(rng.choice(list(labels), n), dtype=object)
    return pd.DataFrame({"shop": shop, "x": shop.map(SHIFTS) + rng.normal(size=n)})


def further(how, first, later, **options):
    model = NADE(16, l1=0.5, tol=0.02, warm_start=True, random_state=0, **options).fit(first)
    if how == "warm":
        return model.fit(later)
    for start in range(0, len(later), 100):
        model.partial_fit(later[start : start + 100])
    return model


@pytest.mark.parametrize(("how", "old"), [("warm", "acd"), ("stream", "acd"), ("stream", "ad")])
def test_a_new_label_is_learnt_with_what_follows_from_it(how, old, tmp_path):
    further(how, sales(old, 300, 0), sales("abcd", 3000, 1)).save(tmp_path / "model")
    drawn = nade.load(tmp_path / "model").sample(3000, 0).groupby("shop")["x"]
    assert (drawn.size() / 3000).to_dict() == pytest.approx(dict.fromkeys("abcd", 0.25), abs=0.07)
    assert drawn.median().to_dict() == pytest.approx(SHIFTS, abs=0.7)


@pytest.mark.parametrize("how", ["warm", "stream"])
def test_columns_become_what_later_rows_show_them_to_be(how):
    rng, n = np.random.default_rng(0), 2000
    first = pd.DataFrame({"x": rng.normal(size=200), "flag": np.arange(200) % 2, "empty": np.nan})
    x = np.where(rng.random(n) < 0.3, np.nan, rng.normal(5, 1, n))
    later = pd.DataFrame({"x": x, "flag": rng.poisson(6, n), "empty": rng.normal(-7, 1, n)})
    drawn = further(how, first, later).sample(2000, 0)
    assert drawn["x"].isna().mean() == pytest.approx(0.3, abs=0.07)
    assert drawn.median().tolist() == pytest.approx([5, 6, -7], abs=1)


@pytest.mark.parametrize("cls", [NADE, DeepNADE])
@pytest.mark.parametrize("context", [None, "shop"])
def test_old_labels_keep_their_weights(cls, context):
    """A batch of next to no weight adds labels before, among and after the old, and no step."""
    X, new = sales("bcd", 400, 0), sales("bcd", 3, 1).assign(shop=["a", "bb", None])
    options = {"columns": {"shop": "categorical"}, "context": context, "ordering": ["shop", "x"]}
    model = cls(8, max_iter=8, random_state=0, **options).fit(X)
    before = model.score_columns(X)[:, 1]
    model.partial_fit(new, sample_weight=1e-9)
    assert model.columns_["shop"].labels == ("a", "b", "bb", "c", "d")
    assert np.abs(model.score_columns(X)[:, 1] - before).mean() < 0.05


def test_a_text_gets_its_own_label_only_once_it_is_no_longer_rare():
    model, labels = NADE(4, random_state=0).partial_fit(sales("abc", 600, 0)), []
    for seed in range(1, 7):
        batch = sales("abc", 50, seed)
        batch.loc[:1, "shop"] = "now and then", f"customer {seed}"
        labels.append(model.partial_fit(batch).columns_["shop"].labels[3:])
    assert labels == [("(other)",)] * 4 + [("now and then", "(other)")] * 2


@pytest.mark.parametrize("fixed", ["handle_unknown", "columns"])
def test_what_the_user_fixed_stays_and_a_refusal_changes_nothing(fixed):
    X = sales("abc", 200, 0)
    value = "error" if fixed == "handle_unknown" else NADE(0, max_iter=1).fit(X).columns_
    model = NADE(4, random_state=0, **{fixed: value}).partial_fit(X)
    before = model.parameters_
    with pytest.raises(ValueError, match=r"'d', which it never did in training\. Fit afresh"):
        model.partial_fit(sales("abcd", 200, 1))
    np.testing.assert_array_equal(model.parameters_, before)


def test_a_declared_kind_outlasts_a_new_scale():
    rng = np.random.default_rng(0)
    model = NADE(0, columns="integer", warm_start=True, max_iter=1, early_stopping=False)
    model.fit(rng.integers(3, size=(200, 1))).fit(rng.integers(50, 53, size=(200, 1)))
    assert model.columns_[0].bounds[1] == 52 and not model.columns_[0].labels
