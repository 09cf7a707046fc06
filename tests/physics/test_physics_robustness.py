"""A slice of bench/robustness_physics.py, with default options."""

import pytest
import robustness_physics


@pytest.mark.parametrize(
    ("name", "solver"),
    [("cold glass", "natural"), ("quantum glass", "natural"), ("ordered ring", "adam")],
)
def test_a_problem_with_a_known_answer(name, solver):
    outcome = robustness_physics.run(name, solver, seed=100)
    assert not outcome.wrong and outcome.silent
