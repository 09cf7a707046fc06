"""The one rule, for all data, behind each "auto" option of training."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.batch import SolverSettings
from nade._solvers.choice import solver_settings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import is_auto


@dataclass(frozen=True)
class TrainingDefaults:
    """The values behind "auto" for one kind of network. The defaults suit the shallow one."""

    solvers: tuple[SolverSettings, ...] = (NaturalGradient(), Adam())  # the first is "auto"
    curvatures: tuple[str, ...] = ("kronecker", "cg")
    batch_factor: float = 2.5  # of the root of the number of rows
    largest_batch: int = 1024
    searches_l1: bool = True
    idle_steps: int = 100  # without a gain, before training counts as stalled
    idle_epochs: tuple[int, int] = (2, 15)  # the least and the most of that
    tol: float = 1e-3
    # Later weights are kept if their score is within tol, and this over the rows, of the best.
    slack: float = 0.0

    def settings(self, solver: Any) -> SolverSettings:
        return solver_settings(self.solvers[0] if is_auto(solver) else solver, *self.solvers)

    def l1(self, n_rows: float) -> float:
        """Where the search starts. On few rows a weak penalty is cheap to leave, as it overfits
        within a few epochs where a strong one crawls."""
        return min(max(math.sqrt(n_rows) / 140, 0.4), 1.5)

    def batch_size(self, n_rows: float) -> int:
        size = 2 ** round(math.log2(self.batch_factor * math.sqrt(n_rows)))
        return int(np.clip(size, 16, self.largest_batch))

    def patience(self, steps_per_epoch: int) -> int:
        return int(np.clip(math.ceil(self.idle_steps / steps_per_epoch), *self.idle_epochs))
