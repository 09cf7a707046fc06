from nade._core.weights import Weights
from nade._utils.arrays import Array, Doubles

def sample(
    weights: Weights,
    rows: Array,
    seed: int,
    first_row: int | None,
    roles: Array | None = None,
    limits: Doubles | None = None,
    log_weights: Doubles | None = None,
    first_site: int = 0,
) -> None: ...
