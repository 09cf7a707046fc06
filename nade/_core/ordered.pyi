from nade._core.passes import Pass
from nade._networks.deep.layout import Layout
from nade._utils.arrays import Array, Doubles, Indices, Reals

class OrderedPass(Pass):
    values: Reals
    def __init__(
        self, layout: Layout, theta: Reals, rows: Array, order: Indices, keeps: bool = False
    ) -> None: ...
    def complete(
        self,
        seed: int,
        first_row: int | None,
        roles: Array | None,
        limits: Doubles | None,
        given: Array | None,
        log_weights: Doubles,
    ) -> None: ...
