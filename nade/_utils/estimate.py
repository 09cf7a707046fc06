"""A Monte Carlo figure with its error bar."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A number with its standard error.

    Attributes
    ----------
    value : float
    error : float
        One standard error, or 0 if the value is exact.
    """

    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.8g} +- {self.error:.2g}"

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} +- {self.error:{spec}}" if spec else str(self)
