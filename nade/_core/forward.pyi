from nade._arrays import Array, Doubles
from nade._core.weights import Weights

def score(weights: Weights, rows: Array, out: Doubles) -> None: ...
