from nade._utils.arrays import Reals

def penalise(gradient: Reals, theta: Reals, l1: float, multiples: Reals | None = None) -> None: ...
def blend(average: Reals, new: Reals, share: float) -> None: ...
def adam(
    gradient: Reals,
    mean: Reals,
    square: Reals,
    mean_share: float,
    square_share: float,
    rate: float,
    epsilon: float,
) -> None: ...
