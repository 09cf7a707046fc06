from nade._core.team import Team
from nade._utils.arrays import Array, Doubles, Reals

class Summation:
    def write(
        self, rows: Array, row_weights: Doubles, flat: Reals, adds: bool, team: Team
    ) -> None: ...
