"""Files from every released format open whole. Run this file to add those of a new format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade import meanfield, physics
from nade._utils import storage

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


def models():
    options = {"n_hidden": 2, "max_iter": 2, "early_stopping": False, "random_state": 0}
    short = {"n_hidden": 2, "n_steps": 3, "random_state": 0}
    ring, weights = physics.Ising.lattice(4), twin.random_weights(4, 2)
    return {
        "table": nade.NADE(**options, solver=nade.NaturalGradient()).fit(TABLE, X_val=TABLE),
        "ensemble": nade.NADEEnsemble(nade.NADE(**options, solver=nade.Adam()), 2).fit(BITS[:11]),
        "rbm": meanfield.AutoregressiveRBM(weights["W"], weights["b"], weights["c"]),
        "mixture": meanfield.BernoulliMixture(random_state=0).fit(BITS[:11]),
        "thermal": physics.thermal_state(ring, 0.2, **short),
        "ground": physics.ground_state(physics.TransverseIsing(ring, -2), **short),
        "reconstructed": physics.reconstruct(BITS[:11], ["XZYZ"] * 11, **short),
    }


def answers(name, model):
    if hasattr(model, "amplitudes"):
        return model.amplitudes()
    return model.score_samples({"table": TABLE, "thermal": 1 - 2.0 * BITS}.get(name, BITS))


@pytest.mark.parametrize("version", range(1, storage.VERSION + 1))
def test_released_files_give_the_answers_that_they_gave(version):
    with np.load(FOLDER / f"{version}-answers.npz") as expected:
        assert len(expected) >= 7
        for name in expected:
            model = nade.load(FOLDER / f"{version}-{name}.nade")
            np.testing.assert_allclose(answers(name, model), expected[name], rtol=1e-4)
            assert len(model.sample(3)) == 3


if __name__ == "__main__":
    made = models()
    for name, model in made.items():
        model.save(FOLDER / f"{storage.VERSION}-{name}.nade")
    np.savez(
        FOLDER / f"{storage.VERSION}-answers.npz", **{n: answers(n, m) for n, m in made.items()}
    )
