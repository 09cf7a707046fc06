from nade._arrays import Array, Doubles
from nade._core.weights import Weights

ROWS_AT_ONCE: int

def score_flips(weights: Weights, rows: Array, out: Doubles) -> None: ...
