from nade._core.weights import Weights
from nade._utils.arrays import Array, Doubles

ROWS_AT_ONCE: int

def score_flips(weights: Weights, rows: Array, out: Doubles) -> None: ...
