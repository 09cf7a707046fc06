from nade._core.team import Team
from nade._utils.arrays import Reals

def penalise(
    gradient: Reals, theta: Reals, l1: float, multiples: Reals | None, team: Team
) -> None: ...
def blend(average: Reals, new: Reals, share: float, team: Team) -> None: ...
def move(out: Reals, theta: Reals, direction: Reals, rate: float, team: Team) -> None: ...
def adam(
    gradient: Reals,
    mean: Reals,
    square: Reals,
    mean_share: float,
    square_share: float,
    epsilon: float,
    team: Team,
) -> None: ...
