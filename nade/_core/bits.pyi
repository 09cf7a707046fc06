from typing import Any

from nade._utils.arrays import Array

def as_bits(matrix: Array, low: float, binarize: float | None) -> Array | None: ...
def plain_bits(
    X: Any, low: float, binarize: float | None, n_columns: int, most_rows: int
) -> Array | None: ...
