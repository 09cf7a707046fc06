"""What ``solver=`` accepts."""

from typing import Any, cast

from nade._options import check_choice
from nade._solvers.adam import Adam
from nade._solvers.interface import SolverSettings
from nade._solvers.natural import NaturalGradient

SOLVERS: dict[str, SolverSettings] = {
    "auto": NaturalGradient(),
    "natural": NaturalGradient(),
    "adam": Adam(),
}


def solver_settings(solver: Any, *tuned: SolverSettings) -> SolverSettings:
    """A name stands for the settings of its class among ``tuned``, or else for their defaults."""
    if any(isinstance(solver, type(known)) for known in SOLVERS.values()):
        return cast(SolverSettings, solver)
    check_choice("solver, unless Adam or NaturalGradient,", solver, SOLVERS)
    default = SOLVERS[solver]
    return next((settings for settings in tuned if type(settings) is type(default)), default)


def check_fits_data(settings: SolverSettings) -> None:
    if isinstance(settings, NaturalGradient) and settings.curvature == "sample":
        raise ValueError(
            "curvature='sample' is for rows drawn from the model. To fit data, give the solver "
            "'kronecker' or 'cg'."
        )
