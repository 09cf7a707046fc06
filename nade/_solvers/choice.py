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
    """The settings to train with. Each comes from ``solver`` if it was given there, or else from
    the one of ``tuned`` that is of the same class, or else from the class's own defaults. A name
    gives none."""
    if not isinstance(solver, SolverSettings):
        check_choice("solver, unless Adam or NaturalGradient,", solver, SOLVERS)
        solver = SOLVERS[solver]
    given: SolverSettings = solver
    return given._over(next((t for t in tuned if isinstance(given, type(t))), given))._completed()


def check_fits_data(settings: SolverSettings, curvatures: tuple[str, ...]) -> None:
    if isinstance(settings, NaturalGradient) and settings.curvature not in curvatures:
        drawn = settings.curvature == "sample"
        raise ValueError(
            f"curvature={settings.curvature!r} is for "
            + ("rows drawn from the model. To fit data" if drawn else "NADE. To fit this model")
            + f", give the solver {' or '.join(map(repr, curvatures))}."
        )
