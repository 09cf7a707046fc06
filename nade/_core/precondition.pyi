from nade._core.team import Team
from nade._networks.shallow.kronecker import KroneckerInverse
from nade._utils.arrays import Reals

def precondition(
    inverse: KroneckerInverse,
    gradient: Reals,
    direction: Reals,
    longest: float,
    longest_bias: float,
    team: Team,
) -> None: ...
