from nade._core.passes import Pass
from nade._networks.deep.layout import Layout
from nade._utils.arrays import Array, Doubles, Reals

class Masked(Pass):
    values: Reals
    def __init__(self, layout: Layout, theta: Reals, rows: Array, weights: Doubles) -> None: ...
    def guess(self, out: Doubles) -> None: ...
