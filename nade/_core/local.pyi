from nade._utils.arrays import Array, Doubles, Indices, Reals

PANEL_WIDTH: int

class Wiring:
    def __init__(
        self,
        order: Indices,
        sources: Indices,
        slots: Indices,
        kinds: Indices,
        n_slots: int,
        width: int,
        n_down: int,
        parity: int,
    ) -> None: ...

class Tables:
    def __init__(self, wiring: Wiring, theta: Reals) -> None: ...

def sample(tables: Tables, rows: Array, seed: int, first_row: int) -> None: ...
def score(tables: Tables, rows: Array, out: Doubles, logits: Reals | None = None) -> None: ...
def add_gradients(
    tables: Tables, rows: Array, weights: Doubles, out: Reals, tangent: Tables | None = None
) -> None: ...
def add_site_blocks(tables: Tables, rows: Array, mass: Doubles, out: Reals) -> None: ...
def factor_blocks(blocks: Reals) -> bool: ...
def solve_blocks(factors: Reals, vectors: Reals) -> None: ...
