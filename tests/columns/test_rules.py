"""Samples keep the rules of their training rows, and give away nothing that is a handful's."""

import struct

import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade import NADE, DeepNADE

SHORT = {"max_iter": 4, "early_stopping": False, "l1": 1, "random_state": 0}
N = 1500
rng_of = np.random.default_rng


def drawn(X, model=None):
    return (model or NADE(8, **SHORT)).fit(X).sample(3000, 0)


def test_codes_come_back_in_their_shares_and_a_new_one_is_unlikely():
    codes, shares = np.sort(rng_of(0).choice(10**6, 60)), rng_of(1).dirichlet(np.full(60, 2))
    X = rng_of(2).choice(codes, (6000, 1), p=shares)
    model = NADE(8, **SHORT).fit(X)
    p = np.exp(model.score_samples(codes[:, None]))
    assert np.abs(p - shares).sum() < 0.13 and p.sum() > 0.995
    assert np.isin(model.sample(3000, 0), codes).mean() > 0.995
    assert -30 < model.score([[codes[30] + 1]]) < -12


def test_levels_are_normalised_and_sampled_as_scored():
    X = rng_of(0).choice([0, 1, 5, 6, 40, 41, 90], (300, 1))
    X[:9, 0] = np.arange(20, 29)
    model = NADE(8, **SHORT, dtype="float64").fit(X)
    model = model.with_parameters(rng_of(1).normal(0, 0.5, len(model.parameters_)))
    assert "7 values that repeat" in repr(model.columns_)
    p = np.exp(model.score_samples(np.arange(91)[:, None]))
    assert p.sum() == pytest.approx(1, abs=1e-9)
    twin.assert_follows(np.bincount(model.sample(40_000, 0)[:, 0], minlength=91), p)


@pytest.mark.parametrize("value", [lambda k: 7 * k**2 % 991, lambda k: np.sqrt(2 + 7 * k % 31)])
@pytest.mark.parametrize("keys", [["route"], ["source", "sink"], ["code"]])
def test_a_lookup_holds(keys, value):
    def table(route):
        names = {"route": route, "source": route // 6, "sink": route % 6}
        columns = {name: [f"n{k}" for k in own] for name, own in names.items()}
        return pd.DataFrame(columns | {"code": route**3})[keys].assign(miles=value(route))

    rows = drawn(table(rng_of(0).integers(36, size=N)))
    assert len(rows.merge(table(np.arange(36)))) > 0.995 * len(rows)


@pytest.mark.parametrize("names", [["land", "town"], ["town", "land"]])
def test_a_label_that_fixes_another_holds_in_either_order_but_may_be_broken(names):
    town = rng_of(0).integers(60, size=N)
    X = pd.DataFrame({"land": [f"L{k % 12}" for k in town], "town": [f"T{k}" for k in town]})[names]
    model = NADE(8, **SHORT).fit(X)
    assert len(model.sample(3000, 0).merge(X.drop_duplicates())) > 2990
    assert -30 < model.score(pd.DataFrame({"land": ["L1"], "town": ["T2"]})[names]) < -12
    pairs = X[[names[0]]].drop_duplicates().merge(X[[names[1]]].drop_duplicates(), how="cross")
    assert np.exp(model.score_samples(pairs)).sum() == pytest.approx(1, abs=1e-5)


PRODUCTS = {
    "product": lambda a, b: (a * b).round(2),
    "with tax": lambda a, b: (1.2 * a * b).round(2),
    "unrounded ratio": lambda a, b: a / b,
    "body mass index": lambda a, b: (1e4 * a / b**2).round(1),
}


@pytest.mark.parametrize("rule", PRODUCTS.values(), ids=PRODUCTS)
def test_products_and_ratios_hold(rule):
    a, b = rng_of(0).lognormal(3, 0.4, (2, N)).round(1)
    rows = drawn(np.c_[a, rng_of(1).gamma(3, size=N), b, rule(a, b)])
    assert np.isclose(rows[:, 3], rule(rows[:, 0], rows[:, 2]), 1e-9, 0.011).mean() > 0.99


@pytest.mark.parametrize("model", [NADE(8, **SHORT), DeepNADE((16,), **SHORT)], ids=["one", "any"])
@pytest.mark.parametrize("digits", [0, 2, 15])
def test_an_order_among_numbers_holds(digits, model):
    X = np.sort(rng_of(0).normal(0, 5, (N, 3)).round(digits), axis=1)[:, [1, 2, 0]]
    rows = drawn(X, model)
    assert ((rows[:, 2] <= rows[:, 0]) & (rows[:, 0] <= rows[:, 1])).mean() > 0.995
    assert (rows[:, 0] == rows[:, 1]).any() == (X[:, 0] == X[:, 1]).any()
    assert np.isfinite(model.score(X[:, ::-1]))


def test_no_rule_is_found_by_chance():
    rng = rng_of(0)
    x = rng.gamma(5, size=N)
    X = pd.DataFrame({"x": x, "far": 90 + 5 * x + rng.normal(0, 9, N), "n": rng.poisson(2, N)})
    X = X.assign(a=rng.choice(list("abc"), N), b=rng.choice(list("xyz"), N, p=[0.98, 0.01, 0.01]))
    assert not any(NADE(8, **SHORT).fit(X).columns_.needs)


@pytest.fixture(scope="module")
def staff():
    pay = rng_of(0).lognormal(10, 0.3, 1000).round(2)
    pay[[3, 4]] = 987_654.32, 1234.56
    team = [f"Solo{k}x" for k in range(200)] + ["Pair"] * 4 + ["red", "blue"] * 398
    return pd.DataFrame({"team": team, "pay": pay})


def test_rare_labels_and_extremes_are_neither_drawn_nor_stored(staff, tmp_path):
    model = NADE(8, **SHORT).fit(staff)
    model.save(tmp_path / "model")
    saved = (tmp_path / "model").read_bytes() + repr(model.columns_).encode()
    for secret in ("Solo", "Pair", "987654", "1234.56"):
        assert secret.encode() not in saved
    assert struct.pack("<d", 987_654.32) not in saved
    shares = nade.load(tmp_path / "model").sample(4000, 0).team.value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({"red": 0.4, "blue": 0.4, "(other)": 0.2}, abs=0.04)
    rare, new = model.score_columns(staff[:2].assign(team=["Solo0x", "unmet"]))[:, 0]
    assert rare == new == pytest.approx(np.log(0.204), abs=0.15)
    assert model.impute(staff[:3].assign(pay=np.nan), 0).team.equals(staff.team[:3])


def test_a_declared_or_categorical_column_keeps_its_labels(staff):
    for X, columns in [
        (staff, {"team": "categorical"}),
        (staff.astype({"team": "category"}), "auto"),
    ]:
        assert len(NADE(8, **SHORT, columns=columns).fit(X).columns_["team"].labels) == 203


def test_an_unknown_factor_is_solved_for():
    quantity, price = rng_of(0).poisson(3, 600) + 1, rng_of(1).lognormal(3, 0.5, 600).round(2)
    X = np.c_[quantity, price, (quantity * price).round(2)]
    model = NADE(8, **SHORT).fit(X)
    for hidden in ([1, np.nan, 1], [np.nan, 1, 1]):
        assert np.isclose(model.impute(X[:50] * hidden, 0), X[:50], atol=0.05).all(1).mean() > 0.9
    assert np.median(model.sample(99, 0, given={0: 3, 2: 150.0})[:, 1]) == 50


@pytest.mark.parametrize("n_present", [1, 2, 9, 14])
def test_a_column_that_is_nearly_all_missing_gives_no_extreme_away(n_present, tmp_path):
    present = np.arange(600) < n_present
    bonus = np.where(present, rng_of(0).lognormal(11, 0.4, 600).round(), np.nan)
    bonus[0] = 4_873_211
    died = pd.Timestamp("2020-05-17 03:14:15") - pd.to_timedelta(
        np.r_[0, rng_of(1).integers(10**6, 10**8, 599)], "s"
    )
    X = pd.DataFrame({"bonus": bonus, "died": died.where(present)})
    model = NADE(8, **SHORT).fit(X)
    model.save(tmp_path / "model")
    for secret in (4_873_211, died[0].value // 1000):
        assert str(secret).encode() not in (tmp_path / "model").read_bytes()
    rows = model.sample(5000, 0)
    assert not (rows.bonus == bonus[0]).any() and not (rows.died == died[0]).any()
    assert np.isfinite(model.score(X)) and not (rows.bonus < 0).any()
