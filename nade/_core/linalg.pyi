from enum import IntEnum

from nade._utils.arrays import Reals

PIECE: int

class Shape(IntEnum):
    FULL = 0
    LOWER = 1
    UPPER = 2

def add_product(
    a: Reals,
    b: Reals,
    out: Reals,
    a_shape: Shape = ...,
    b_shape: Shape = ...,
    out_shape: Shape = ...,
    first_row: int = 0,
) -> None: ...
def invert_cholesky_piece(a: Reals) -> bool: ...
