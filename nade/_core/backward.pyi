from nade._core.weights import Gradient, Weights
from nade._utils.arrays import Array, Doubles

def gradient(
    weights: Weights, rows: Array, row_weights: Doubles, training: bool = False
) -> Gradient: ...
