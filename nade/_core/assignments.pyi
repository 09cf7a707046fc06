from nade._utils.arrays import Array, Doubles

def assign(
    biases: Doubles, slopes: Doubles, rows: Array, scores: Doubles, shares: Doubles | None = None
) -> None: ...
def count(
    biases: Doubles, slopes: Doubles, rows: Array, weights: Doubles, sizes: Doubles, ones: Doubles
) -> float: ...
