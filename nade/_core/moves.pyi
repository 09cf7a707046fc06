from nade._core.local import Tables
from nade._utils.arrays import Array, Indices, Reals

def score_moves(
    tables: Tables, images: Array, columns: Indices, starts: Indices, flips: Indices, out: Reals
) -> None: ...
