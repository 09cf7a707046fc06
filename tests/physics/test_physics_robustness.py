"""A slice of bench/robustness_physics.py, and the known answers that it goes by."""

import numpy as np
import physics_families as families
import physics_solvable as solvable
import pytest
from physics_sweep import run
from robustness_physics import PROBLEMS


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cold glass", {"n_steps": 300, "batch_size": 256}),
        ("quantum glass", {}),
        ("ordered ring", {"solver": "adam", "n_hidden": 32}),
    ],
)
@pytest.mark.slow
def test_a_problem_with_a_known_answer(name, options):
    outcome = run(PROBLEMS[name], 100, **options)
    assert not outcome.wrong and outcome.silent


@pytest.mark.parametrize("axes", ["XYZ", "ZYX"])
def test_free_fermions_match_diagonalisation(axes):
    xx, yy, z = np.random.default_rng(0).normal(size=(3, 6))
    H, energy, paulis = solvable.free_fermions(xx[1:], yy[1:], z, axes)
    levels, vectors = np.linalg.eigh(H.to_sparse().toarray())
    assert energy == pytest.approx(levels[0])
    for letters, mean in paulis:
        assert mean == pytest.approx(families.mean_of(letters, vectors[:, 0]))
