"""A slice of bench/robustness_physics.py, with default options."""

import pytest
from physics_sweep import run
from robustness_physics import PROBLEMS


@pytest.mark.parametrize(
    ("name", "solver"),
    [("cold glass", "natural"), ("quantum glass", "natural"), ("ordered ring", "adam")],
)
def test_a_problem_with_a_known_answer(name, solver):
    outcome = run(PROBLEMS[name], 100, solver=solver)
    assert not outcome.wrong and outcome.silent
