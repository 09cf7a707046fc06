"""The one rule, for all data, behind each "auto" option of training."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.batch import SolverSettings
from nade._solvers.choice import solver_settings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import is_auto

# A head with many outputs can always be made a little sharper, at ever more cost. So ``tol`` counts
# in a unit of at least so many nats for each number after the first and for each column of labels,
# up to the last.
NUMBER_NATS, LABEL_NATS, LARGEST_UNIT = 3.0, 0.25, 30.0
# Fewer rows cost less to go through again, so they take that share of the unit.
FULL_UNIT_ROWS = 4000
# A smaller table has too few steps in an epoch to spare any.
FEWEST_HURRIED = 1000
# A long epoch is validated after every so many steps, up to so many times.
ROUND_STEPS, MOST_ROUNDS = 100, 4


@dataclass(frozen=True)
class TrainingDefaults:
    """The values behind "auto" for one kind of network. The defaults suit the shallow one."""

    solvers: tuple[SolverSettings, ...] = (NaturalGradient(), Adam())  # the first is "auto"
    curvatures: tuple[str, ...] = ("kronecker", "cg")
    batch_factor: float = 2.5  # of the root of the number of rows
    largest_batch: int = 1024
    searches_l1: bool = True
    l1_factor: float = 1 / 140  # of the root of the number of rows
    largest_l1: float = 1.5
    idle_steps: int = 100  # without a gain, before training counts as stalled
    idle_epochs: tuple[int, int] = (2, 15)  # the least and the most of that
    tol: float = 1e-3
    least_unit: float = 1.0  # in nats, of ``tol``
    # What differs if numbers are modelled: the network overfits sooner, and its steps cost more.
    with_numbers: tuple[tuple[str, float], ...] = (
        ("batch_factor", 3.5),
        ("l1_factor", 1 / 40),
        ("largest_l1", 2.0),
        ("idle_steps", 50),
    )
    # Later weights are kept if their score is within tol, and this over the rows, of the best.
    slack: float = 0.0

    def for_table(self, n_rows: float, n_numbers: int, n_labelled: int) -> Self:
        """For a network that models so many variables of each kind, beside its bits"""
        unit = min(NUMBER_NATS * max(n_numbers - 1, 0) + LABEL_NATS * n_labelled, LARGEST_UNIT)
        is_hurried = n_numbers and n_rows >= FEWEST_HURRIED
        changes: dict[str, Any] = dict(self.with_numbers if is_hurried else ())
        return replace(self, least_unit=max(unit * min(n_rows / FULL_UNIT_ROWS, 1), 1), **changes)

    def settings(self, solver: Any) -> SolverSettings:
        return solver_settings(self.solvers[0] if is_auto(solver) else solver, *self.solvers)

    def l1(self, n_rows: float) -> float:
        """Where the search starts. On few rows a weak penalty is cheap to leave, as it overfits
        within a few epochs where a strong one crawls."""
        return min(max(self.l1_factor * math.sqrt(n_rows), 0.4), self.largest_l1)

    def batch_size(self, n_rows: float) -> int:
        size = 2 ** round(math.log2(self.batch_factor * math.sqrt(n_rows)))
        return int(np.clip(size, 16, self.largest_batch))

    def rounds(self, steps_per_epoch: int) -> int:
        """In an epoch"""
        return int(np.clip(steps_per_epoch // ROUND_STEPS, 1, MOST_ROUNDS))

    def patience(self, steps_per_epoch: int) -> int:
        """In rounds"""
        return int(np.clip(math.ceil(self.idle_steps / steps_per_epoch), *self.idle_epochs))
