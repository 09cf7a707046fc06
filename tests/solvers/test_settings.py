"""A solver object changes only the settings that it was given."""

import pickle

import numpy as np
import pytest
import twin
from sklearn.base import clone

import nade
from nade import NADE, Adam, DeepNADE, NaturalGradient, physics
from nade._solvers.choice import solver_settings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = twin.random_rows(60, 4)
RING = physics.Ising.lattice(4)
SHORT = {"n_hidden": 3, "n_steps": 4, "random_state": 0}
DEEP = {"hidden_layer_sizes": (4,), "max_iter": 1, "early_stopping": False, "random_state": 0}
TRAINED_WITH = {
    "deep": lambda solver: DeepNADE(**DEEP, solver=solver).fit(X).parameters_,
    "thermal": lambda solver: physics.thermal_state(
        RING, 0.3, solver=solver, **SHORT
    ).score_samples(1 - 2.0 * X),
    "ground": lambda solver: physics.ground_state(
        physics.TransverseIsing(RING, 1), solver=solver, **SHORT
    ).amplitudes(),
    "reconstruct": lambda solver: physics.reconstruct(X, solver=solver, **SHORT).amplitudes(),
}


@pytest.mark.parametrize("job", TRAINED_WITH)
@pytest.mark.parametrize(("name", "kind"), [("natural", NaturalGradient), ("adam", Adam)])
def test_an_object_with_no_settings_trains_as_its_name_does(job, name, kind):
    by_name = TRAINED_WITH[job](name)
    np.testing.assert_array_equal(TRAINED_WITH[job](kind()), by_name)
    assert not np.array_equal(TRAINED_WITH[job](kind(learning_rate=1e-3)), by_name)


def test_given_settings_win_even_where_they_equal_a_default_and_after_any_copy(tmp_path):
    tuned = NaturalGradient(radius=0.1, damping=1e-4, curvature="sample")
    model = NADE(2, max_iter=1, early_stopping=False, solver=NaturalGradient(radius=2.0)).fit(X)
    model.save(tmp_path / "model")
    for copy in (clone(model), pickle.loads(pickle.dumps(model)), nade.load(tmp_path / "model")):
        assert solver_settings(copy.solver, Adam(1.0), tuned) == NaturalGradient(
            radius=2.0, learning_rate=0.11, momentum=0.65, damping=1e-4, curvature="sample"
        )


def test_a_nested_setting_does_not_freeze_the_defaults_of_earlier_options():
    options = {"image_shape": (2, 2), "solver__learning_rate": 0.02}
    together = DeepNADE(**DEEP).set_params(**options)
    in_turn = DeepNADE(**DEEP).set_params(solver__learning_rate=0.02).set_params(image_shape=(2, 2))
    assert together.solver == in_turn.solver == type(together.solver)(learning_rate=0.02)
