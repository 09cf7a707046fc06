"""Files from every released format open whole. Run this file to add those of a new format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade import meanfield, physics
from nade._io import file as storage

FOLDER = Path(__file__).parents[1] / "released"
BITS = twin.all_rows(4)
TABLE = pd.DataFrame(
    {
        "label": np.resize(np.array(["é", "字", "字", None]), 60),
        "count": np.arange(60) ** 2,
        "amount": np.maximum(np.sin(np.arange(60)), 0),
        "flag": np.arange(60) % 3 == 0,
    }
)


START = pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(np.arange(60) ** 3, "s")
FARE, TIP = np.arange(60) * 37 % 101 / 2, np.arange(60) ** 2 % 499 / 100
TRIPS = pd.DataFrame(
    {
        "start": START,
        "end": START + pd.to_timedelta(60 + np.arange(60) * 7 % 50, "s"),
        "fare": FARE,
        "tip": TIP,
        "total": (FARE + TIP).round(2),
    }
)
QUESTIONS = {"thermal": 1 - 2.0 * BITS, "lattice": 1 - 2.0 * np.eye(4, 257)}
QUESTIONS |= dict.fromkeys(["trips", "deep"], TRIPS) | {"detector": TRIPS[["fare"]]}
QUESTIONS |= dict.fromkeys(["table", "classifier", "regressor"], TABLE)
QUESTIONS["imputer"] = np.where(np.eye(4), np.nan, BITS[3:7])


def models():
    options = {"n_hidden": 2, "max_iter": 2, "early_stopping": False, "random_state": 0}
    short = {"n_hidden": 2, "n_steps": 3, "random_state": 0}
    deep = {"hidden_layer_sizes": (2, 2), "max_iter": 1, "early_stopping": False, "random_state": 0}
    shallow, frustrated = nade.NADE(**options), physics.Heisenberg(np.ones((4, 4)))
    ring, weights = physics.Ising.lattice(4), twin.random_weights(4, 2)
    return {
        "table": nade.NADE(**options, solver=nade.NaturalGradient()).fit(TABLE, X_val=TABLE),
        "ensemble": nade.NADEEnsemble(nade.NADE(**options, solver=nade.Adam()), 2).fit(BITS[:11]),
        "rbm": meanfield.AutoregressiveRBM(weights["W"], weights["b"], weights["c"]),
        "mixture": meanfield.BernoulliMixture(random_state=0).fit(BITS[:11]),
        "thermal": physics.thermal_state(ring, 0.2, **short),
        "ground": physics.ground_state(physics.TransverseIsing(ring, -2), **short),
        "reconstructed": physics.reconstruct(BITS[:11], ["XZYZ"] * 11, **short),
        "trips": nade.NADE(**options, bounds={"tip": (0, 9)}).fit(TRIPS),
        "deep": nade.DeepNADE(**deep, n_orderings=2).fit(TRIPS),
        "images": nade.DeepNADE(**deep, image_shape=(2, 2)).fit(BITS[:11]),
        "detector": nade.NADEOutlierDetector(shallow).fit(TRIPS[["fare"]]),
        "imputer": nade.NADEImputer(shallow).fit(BITS[:11]),
        "classifier": nade.NADEClassifier(shallow).fit(TABLE, np.resize(["a", "b", "c"], 60)),
        "regressor": nade.NADERegressor(shallow).fit(TABLE, FARE),
        "lattice": physics.thermal_state(physics.Ising.lattice(257), 0.2, **short),
        "sector": physics.ground_state(physics.Heisenberg.lattice(6), 2, **short),
        "phase": physics.ground_state(frustrated, 0, **short),
    }


def answers(name, model):
    if hasattr(model, "amplitudes"):
        return model.amplitudes()
    methods = "score_samples", "predict_proba", "predict", "transform"
    method = next(getattr(model, method) for method in methods if hasattr(model, method))
    return method(QUESTIONS.get(name, BITS))


@pytest.mark.parametrize("version", range(1, storage.VERSION + 1))
def test_released_files_give_the_answers_that_they_gave(version):
    if version == storage.VERSION and not any(FOLDER.glob(f"{version}-*")):
        pytest.skip("this format has not been released")
    with np.load(FOLDER / f"{version}-answers.npz") as expected:
        assert len(expected) >= 7
        for name in expected:
            model = nade.load(FOLDER / f"{version}-{name}.nade")
            np.testing.assert_allclose(answers(name, model), expected[name], 1e-4, 1e-7)
            assert not hasattr(model, "sample") or len(model.sample(3)) == 3


if __name__ == "__main__":
    made = models()
    for name, model in made.items():
        model.save(FOLDER / f"{storage.VERSION}-{name}.nade")
    np.savez(
        FOLDER / f"{storage.VERSION}-answers.npz", **{n: answers(n, m) for n, m in made.items()}
    )
