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

    See Also
    --------
    symmetric_kl : Returns one, as the measurements of ``nade.physics`` do.

    Examples
    --------
    >>> import nade
    >>> estimate = nade.Estimate(-1.2731, 0.0042)
    >>> f"{estimate:.3f}", float(estimate)
    ('-1.273 +- 0.004', -1.2731)
    """

    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.8g} +- {self.error:.2g}"

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} +- {self.error:{spec}}" if spec else str(self)
