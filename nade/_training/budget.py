"""The time that ``max_time`` gives a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

# Before a validation has been timed, this share of the time is kept back.
FIRST_RESERVE = 0.05


class Budget:
    """Runs from its making. It keeps back the time of two validations: that of the last weights,
    and that of the independent model which they must beat."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else monotonic() + seconds
        self._reserve = FIRST_RESERVE * (seconds or 0)
        self.is_spent = False  # as of the last ``check``

    def check(self) -> bool:
        """Whether the time is spent. Once it is, it stays so."""
        self.is_spent = self.is_spent or monotonic() + self._reserve >= self._end
        return self.is_spent

    @contextmanager
    def validating(self) -> Iterator[None]:
        began = monotonic()
        yield
        self._reserve = 2 * (monotonic() - began)
