"""Weights, the time limit, and what a fit encodes."""

import itertools

import numpy as np
import pytest
import twin

from nade import NADE, NADEEnsemble
from nade._columns.schema import Columns
from nade._training.data import Data

RNG = np.random.default_rng(0)
HEAVY = np.where(np.arange(80) < 16, 25.0, 1.0)
TABLES = {
    "bits": twin.random_rows(80, 30),
    "rounded": RNG.normal(size=(80, 4)).round(2),
    "one real": RNG.normal(size=(80, 1)),
    "panel": np.c_[np.arange(80) // 4, np.arange(80) % 4, RNG.poisson(2, 80)],
    "repeats": RNG.integers(3, size=(80, 2)),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_weighted_row_lies_on_one_side_of_the_split(name):
    rest, held = Data.weighted(TABLES[name], HEAVY).split(0.25, np.random.default_rng(0))
    assert sorted([*rest.index, *held.index]) == list(range(80))
    assert np.count_nonzero(held.index < 16) == 4
    assert rest.epoch_length == 60 > rest.size


@pytest.mark.parametrize("rows", [np.arange(6.0)[:, None], np.indices((3, 4)).reshape(2, -1).T])
def test_the_observations_of_a_tally_are_dealt_out_one_by_one(rows):
    counts = 1000.0 * np.arange(1, len(rows) + 1) + 1
    rest, held = Data.weighted(rows, counts).split(0.25, np.random.default_rng(0))
    np.testing.assert_array_equal(rest.counts + held.counts, counts)
    np.testing.assert_allclose(held.counts / counts, 0.25, atol=0.05)


def test_heavy_rows_are_not_copied():
    X = TABLES["bits"]
    drawn = NADE(32, random_state=0).fit(X, sample_weight=HEAVY).sample(2000, 0)
    assert (drawn[:, None] == X).all(axis=2).any(axis=1).mean() < 0.002


def test_a_tally_gives_back_its_frequencies():
    rows, counts = twin.all_rows(3), np.array([900, 40, 3000, 700, 150, 2500, 60, 1650])
    model = NADE(16, random_state=0).fit(rows, sample_weight=counts)
    np.testing.assert_allclose(np.exp(model.score_samples(rows)), counts / 9000, atol=0.03)


@pytest.mark.parametrize(("every", "heavy", "unit"), [(2, 3.0, 1e-30), (8, 500.0, 1e305)])
@pytest.mark.parametrize("solver", ["natural", "adam"])
def test_weights_count_between_batches(every, heavy, unit, solver):
    rng, model = np.random.default_rng(0), NADE(4, solver=solver, random_state=0)
    for k in range(160):
        share, weight = (0.8, heavy) if k % every == 1 else (0.2, 1.0)
        model.partial_fit(rng.random((64, 3)) < share, sample_weight=weight * unit)
    expected = np.average([0.8, 0.2], weights=[heavy, every - 1])
    assert model.sample(4000, 0).mean() == pytest.approx(expected, abs=0.08)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("early_stopping", [True, False])
def test_max_time_ends_a_fit_within_an_epoch(bits, monkeypatch, early_stopping):
    """The clock goes on by a second each time that it is read, which is once a step."""
    clock = itertools.count()
    monkeypatch.setattr("nade._training.budget.monotonic", lambda: next(clock))
    options = {"batch_size": len(bits) // 30, "early_stopping": early_stopping}
    model = NADE(8, max_time=50, random_state=0, **options).fit(bits, X_val=bits)
    assert 45 <= next(clock) <= 52
    assert (model.n_iter_, model.converged_) == (2, False)
    kept = model.validation_scores_.max() if early_stopping else model.validation_scores_[-1]
    assert model.score(bits) == pytest.approx(kept)


@pytest.mark.parametrize("seconds", [0, -1, "long", np.nan])
def test_max_time_must_be_positive(bits, seconds):
    with pytest.raises(ValueError, match="max_time"):
        NADE(max_time=seconds).fit(bits)


def test_an_ensemble_encodes_its_rows_and_validation_rows_once(bits, monkeypatch):
    sizes, encode = [], Columns.encode

    def counted(self, table, *arguments, **options):
        sizes.append(table.n_rows)
        return encode(self, table, *arguments, **options)

    monkeypatch.setattr(Columns, "encode", counted)
    NADEEnsemble(NADE(4, tol=1, l1=1), 3).fit(bits[:300], X_val=bits[300:400])
    assert sorted(sizes) == [100, 300]
