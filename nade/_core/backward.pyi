from nade._arrays import Array, Doubles
from nade._core.weights import Gradient, Weights

def gradient(weights: Weights, rows: Array, row_weights: Doubles) -> Gradient: ...
