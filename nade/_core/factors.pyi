from nade._core.team import Team
from nade._networks.whitening import Whitening
from nade._utils.arrays import Reals

def whiten(whitening: Whitening, matrix: Reals, team: Team) -> None: ...
