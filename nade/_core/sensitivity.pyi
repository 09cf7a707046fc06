from collections.abc import Sequence
from typing import Any

from nade._core.weights import Weights
from nade._utils.arrays import Array, Doubles

def value_gradient(weights: Weights, rows: Array, probes: Sequence[Any], out: Doubles) -> None: ...
