from nade._core.weights import Weights
from nade._utils.arrays import Array, Doubles

def score(weights: Weights, rows: Array, out: Doubles) -> None: ...
