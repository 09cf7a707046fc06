"""Validation within a long epoch, and when the search gives a trial up"""

import numpy as np
import pytest
import twin

from nade import NADE
from nade._training.budget import Budget
from nade._training.data import Data, Validation
from nade._training.rounds import Rounds
from nade._training.search import L1Search
from nade._utils.threads import SERIAL


class Recorder:
    """In place of a Run"""

    def __init__(self):
        self.rounds = []

    def follow(self, batches, l1, lr_scale, budget):
        self.rounds.append(np.concatenate([batch.rows for batch in batches]).ravel())

    def fork(self):
        return self

    average = fork


def test_the_rounds_of_an_epoch_take_each_row_once():
    data, run, bar = Data.weighted(np.arange(1003)[:, None], None), Recorder(), []
    rounds = Rounds(data, 10, 3, np.random.default_rng(0), SERIAL, Budget(), lambda: bar.append(0))
    for _ in range(7):
        rounds.train(run, 1, 1)
    for epoch in (run.rounds[:3], run.rounds[3:6]):
        assert sorted(np.concatenate(epoch)) == list(range(1003))
        assert np.ptp([len(rows) for rows in epoch]) < 30
    assert (rounds.n_epochs, len(bar), rounds.by_epoch(range(7))) == (3, 3, (2, 5, 6))


def test_a_long_epoch_is_still_what_the_options_and_attributes_count():
    X, seen = twin.random_rows(2000, 5), []
    with pytest.MonkeyPatch.context() as patch, pytest.warns(match="max_iter=1 "):
        validate = Data.validate
        patch.setattr(Data, "validate", lambda *args: seen.append(0) or validate(*args))
        model = NADE(4, batch_size=8, max_iter=1, tol=0, random_state=0).fit(X)
    assert model.n_iter_ == len(model.validation_scores_) == 1
    assert model._fitted.history.n_steps > 100 and len(seen) == 3  # the last is of the baseline


def test_a_narrow_integer_serves_as_max_iter():
    model = NADE(4, batch_size=8, max_iter=np.uint8(128), tol=1, random_state=0)
    assert model.fit(twin.random_rows(2000, 5)).converged_


def test_a_trial_that_is_not_on_course_gets_half_the_patience():
    scores, tried = iter([1, 2, 2, 2, 2, 2] + [2.01] * 100), []
    search = L1Search(
        lambda run, l1, scale: tried.append((l1, scale)),
        lambda _: Validation(score := next(scores), score, 1),
        *(1000, 4, 0.1, 1, Budget()),
    )
    search(Recorder(), 1, True)
    assert tried == [(1, 1)] * 6 + [(2.5, 1)] * 2 + [(1, 1)] * 2 + [(2.5, 0.3)] * 2
