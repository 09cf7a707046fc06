"""check_samples finds what was planted in samples, and nothing in real rows."""

import numpy as np
import pandas as pd
import pytest

import nade
from nade._checks.fields import read
from nade._checks.rules import broken_rules


def orders(n, seed):
    rng = np.random.default_rng(seed)
    route = rng.integers(12, size=n)
    table = pd.DataFrame(
        {
            "origin": np.array(["Lyon", "Oslo", "Graz"])[route % 3],
            "goal": np.array(["N", "S", "E", "W"])[route // 3],
            "km": 100 + 37 * route,
            "qty": rng.poisson(3, n) + 1,
            "price": rng.lognormal(3, 0.7, n).round(2),
            "pay": rng.choice(["cash", "card", None], n),
            "placed": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(10**6, size=n), "s"),
        }
    )
    table["tip"] = rng.exponential(3, n).round(1) * (table.pay != "cash")
    table["amount"] = (table.qty * table.price).round(2)
    table["total"] = (table.amount + table.tip + 2.99).round(2)
    table["done"] = table.placed + pd.to_timedelta(rng.integers(60, 9000, n), "s")
    return table


TRAIN, TEST = orders(1000, 0), orders(300, 1)


def broken(samples, train=TRAIN, test=TEST):
    fields, _ = read(samples, train, test)
    return {rule.rule: rule.samples for rule in broken_rules(fields, fields)[1]}


@pytest.mark.parametrize("seed", range(2, 7))
def test_real_rows_break_no_rule(seed):
    assert broken(orders(3000, seed)) == {}


@pytest.mark.parametrize(
    ("column", "change", "rule"),
    [
        ("km", lambda t: 100 + (t.km - 63) % 444, "origin and goal fix km"),
        ("km", lambda t: t.km + 1, "km is one of its 12 training values"),
        ("qty", lambda t: t.qty + 0.5, "qty is a whole number"),
        ("price", lambda t: t.price + 0.001, "price has at most 2 decimals"),
        ("price", lambda t: np.nan, "price is never missing"),
        ("amount", lambda t: t.amount + 0.05, "amount = qty * price"),
        ("total", lambda t: t.total + 0.05, "total = tip + amount + 2.99"),
        ("done", lambda t: t.placed - pd.Timedelta(1, "s"), "placed <= done"),
        ("goal", lambda t: "n", "goal is one of its 4 training values"),
    ],
)
def test_a_planted_fault_is_named_with_its_share(column, change, rule):
    samples = orders(500, 2)
    samples[column] = samples[column].where(samples.index >= 50, change(samples))
    assert broken(samples)[rule] == pytest.approx(0.1)


def test_a_rule_for_one_label_and_a_rule_with_an_exception_are_found():
    train, samples = TRAIN.copy(), orders(500, 2)
    train.loc[3, "total"] = 1e4
    found = broken(samples.assign(tip=samples.tip + 1), train)
    assert found["where pay is 'cash', tip is 0"] == (samples.pay == "cash").mean()
    assert found["total = tip + amount + 2.99"] == 1


@pytest.mark.slow
def test_detection_and_differences_point_at_the_fault():
    columns = ["origin", "pay", "qty", "price", "amount"]
    train, test, fresh = (t[columns] for t in (TRAIN, TEST, orders(300, 2)))
    good = nade.check_samples(fresh, train, test)
    assert abs(good.detection_auc - 0.5) < 0.1 and good.copies < 0.1

    faulty = fresh.assign(origin="Lyon", price=fresh.price.to_numpy()[::-1])
    bad = nade.check_samples(faulty[columns[::-1]].sort_values("qty"), train, test)
    assert bad.detection_auc > 0.8  # the origin alone gives 5 / 6
    assert bad.columns[0].columns == ("origin",)
    assert bad.columns[0].samples == pytest.approx((train.origin != "Lyon").mean())
    assert bad.pairs[0].columns == ("price", "amount")


@pytest.mark.slow
def test_copies_are_counted_through_another_library_dtypes_and_keys():
    pl = pytest.importorskip("polars")
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(
        {
            "id": np.arange(300),
            "x": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
            "y": rng.normal(size=300),
            "ok": rng.random(300) < 0.5,
            "note": 1.0,
        }
    )
    rows = whole[190:230].drop(columns="note").assign(id=np.arange(1000, 1040))
    samples = pl.from_pandas(rows).cast({"y": pl.Float32, "ok": pl.Int8})
    report = nade.check_samples(samples, whole[:200], whole[200:])
    assert (report.copies, report.held_out_copies) == (0.25, 0)
    assert np.mean(report.distances == 0) == 0.25
    assert report.left_out == ["note", "id"]


@pytest.mark.slow
def test_rare_labels_are_pooled_and_their_leak_is_reported():
    name = "sur\x1b[2J\nname"
    train, test = (
        pd.DataFrame({name: [*(f"{own}{k}" for k in range(100)), *["007", "NA"] * 50]})
        for own in "ab"
    )
    marked = pd.DataFrame({name: ["(other)"] * 100 + ["007", "NA"] * 50})
    report = nade.check_samples(marked, train, test)
    assert abs(report.detection_auc - 0.5) < 0.1 and report.columns[0].samples == 0
    assert report.rare_labels == 0 and not report.broken_rules
    assert repr(name) in str(report) and "\x1b" not in str(report)
    assert nade.check_samples(train, train, test).rare_labels == 0.5


def test_a_small_table_with_an_empty_column_is_still_judged():
    train, test, samples = np.random.default_rng(0).normal(size=(3, 15, 2))
    train[:, 1] = test[:, 1] = samples[:, 1] = np.nan
    assert nade.check_samples(samples + 10, train, test).detection_auc > 0.9


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (TEST[:9], "samples has 9 rows"),
        (TEST.assign(extra=1), "X_train has no column 'extra'"),
        (TEST.astype({"placed": str}), "'placed' holds dates in X_train, but text in samples"),
        (TEST.assign(tip=np.inf), "'tip' of samples holds infinity"),
        (np.zeros((20, 3)), "samples has 3 columns and X_train has 11"),
    ],
)
def test_tables_that_cannot_be_compared_are_refused(samples, message):
    with pytest.raises(ValueError, match=message):
        nade.check_samples(samples, TRAIN, TEST)
