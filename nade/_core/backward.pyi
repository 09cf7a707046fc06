from nade._core.shares import Summation
from nade._core.weights import Weights

class LogGradient(Summation):
    def __init__(self, weights: Weights, training: bool) -> None: ...
