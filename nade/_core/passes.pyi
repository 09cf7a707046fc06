from typing import Self

from nade._core.stack import Stack
from nade._utils.arrays import Doubles, Reals

class Pass:
    stack: Stack
    def score(self, out: Doubles) -> None: ...
    def gradient(
        self, row_weights: Doubles, training: bool, probe_seed: int | None = None
    ) -> Reals: ...
    def divergences(self, other: Self, out: Doubles) -> None: ...
