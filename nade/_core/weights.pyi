from nade._core.residuals import Residuals
from nade._core.sites import Sites
from nade._core.team import Team
from nade._utils.arrays import Reals

class Weights:
    n_hidden: int
    def __init__(
        self,
        sites: Sites,
        n_hidden: int,
        tied: bool,
        direct: bool,
        theta: Reals,
        residuals: Residuals | None,
        team: Team,
    ) -> None: ...
