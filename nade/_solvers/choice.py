"""What ``solver=`` accepts."""

from typing import Any

from nade._solvers.adam import Adam
from nade._solvers.batch import SolverSettings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import check_choice

SOLVERS: dict[str, SolverSettings] = {
    "auto": NaturalGradient(),
    "natural": NaturalGradient(),
    "adam": Adam(),
}


def solver_settings(solver: Any, *tuned: SolverSettings) -> SolverSettings:
    """A name stands for the settings of its class among ``tuned``, or else for their defaults."""
    if isinstance(solver, SolverSettings):
        return solver
    check_choice("solver, unless Adam or NaturalGradient,", solver, SOLVERS)
    default = SOLVERS[solver]
    return next((settings for settings in tuned if type(settings) is type(default)), default)


def check_fits_data(settings: SolverSettings, curvatures: tuple[str, ...]) -> None:
    if isinstance(settings, NaturalGradient) and settings.curvature not in curvatures:
        drawn = settings.curvature == "sample"
        raise ValueError(
            f"curvature={settings.curvature!r} is for "
            + ("rows drawn from the model. To fit data" if drawn else "NADE. To fit this model")
            + f", give the solver {' or '.join(map(repr, curvatures))}."
        )
