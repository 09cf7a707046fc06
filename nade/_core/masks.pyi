from nade._networks.deep.layout import Layout
from nade._utils.arrays import Array, Doubles

MASKS: int
KNOWN: float

def masked(layout: Layout, rows: Array, seed: int, first_row: int) -> tuple[Array, Doubles]: ...
