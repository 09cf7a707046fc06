from nade._utils.arrays import Array, Doubles, Indices

def sweep(
    starts: Indices,
    neighbours: Indices,
    couplings: Doubles,
    fields: Doubles,
    bits: Array,
    beta: float,
    n_sweeps: int,
    seed: int,
    first_row: int,
) -> None: ...
