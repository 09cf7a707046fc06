from nade._utils.arrays import Doubles

def first_logits(
    w: Doubles, b: Doubles, a: Doubles, n_rounds: int, step: float, tol: float, out: Doubles
) -> None: ...
