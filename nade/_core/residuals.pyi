from collections.abc import Sequence
from typing import Any

from nade._core.sites import Sites
from nade._utils.arrays import Array, Doubles, Mask

N_INPUTS: int

class Residuals:
    linked: Sites
    def __init__(
        self, sites: Sites, regression: Any, warps: Sequence[Any], gains: Doubles, linked: Mask
    ) -> None: ...

def first_inputs(sites: Sites, rows: Array) -> Doubles: ...
