import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade import NADE, NADEEnsemble

MEMBER = NADE(8, max_iter=2, early_stopping=False)


@pytest.fixture(scope="module")
def ensemble(bits):
    return NADEEnsemble(MEMBER, 4, random_state=0).fit(bits[:300])


def test_is_the_exact_mixture_of_different_orderings(ensemble):
    rows = twin.all_rows(10)
    members = np.exp([member.score_samples(rows) for member in ensemble.estimators_])
    assert len({tuple(member.ordering_) for member in ensemble.estimators_}) == 4
    np.testing.assert_allclose(np.exp(ensemble.score_samples(rows)), members.mean(axis=0))
    np.testing.assert_allclose(
        ensemble.score_columns(rows).sum(axis=1), ensemble.score_samples(rows)
    )
    twin.assert_follows(twin.count_rows(ensemble.sample(200_000, 0)), members.mean(axis=0))


def test_each_sample_comes_whole_from_one_member_picked_afresh():
    def certain(bit):
        return NADE.from_weights(np.zeros((0, 5)), np.zeros((5, 0)), np.full(5, 60 * bit - 30), [])

    pair = NADEEnsemble()
    pair._fitted = certain(0), certain(1)
    for rows in (pair.sample(400, 0), np.vstack([pair.sample(1, seed) for seed in range(400)])):
        assert set(rows.sum(axis=1)) == {0, 5}
        assert 150 < np.count_nonzero(np.diff(rows[:, 0])) < 250


def test_does_not_depend_on_n_jobs(ensemble, bits):
    parallel = NADEEnsemble(MEMBER, 4, n_jobs=2, random_state=0).fit(bits[:300])
    np.testing.assert_array_equal(parallel.score_samples(bits), ensemble.score_samples(bits))


def test_of_a_table_saves_and_loads(people, tmp_path):
    ensemble = NADEEnsemble(MEMBER, 2, random_state=0).fit(people)
    ensemble.save(tmp_path / "model")
    loaded = nade.load(tmp_path / "model")
    assert loaded.estimators_[1].columns_ == ensemble.columns_
    np.testing.assert_array_equal(loaded.score_samples(people), ensemble.score_samples(people))
    pd.testing.assert_frame_equal(loaded.sample(20, 0), ensemble.sample(20, 0))


@pytest.mark.parametrize("name, value", [("n_orderings", 0), ("estimator", "nade")])
def test_a_bad_option_is_named(bits, name, value):
    with pytest.raises(ValueError, match=name):
        NADEEnsemble(**{name: value}).fit(bits)
