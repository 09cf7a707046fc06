from nade._arrays import Array, Doubles
from nade._core.weights import Weights

def sample(
    weights: Weights,
    rows: Array,
    seed: int,
    first_row: int,
    roles: Array | None = None,
    log_weights: Doubles | None = None,
) -> None: ...
