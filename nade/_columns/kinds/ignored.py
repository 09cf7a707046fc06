"""A column that the model leaves alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

from nade._columns.base import Column
from nade._networks.heads import Head
from nade._utils.registry import stored


@stored("columns.ignore")
@dataclass(frozen=True)
class Ignored(Column):
    """It has no variables, so it is never read. Tables may lack it, and samples do."""

    kind = "ignore"

    @classmethod
    def named(cls, name: Any) -> Self:
        return cls(name, None, (), False, 0.0, 0.0)

    def stored_as(self, name: Any, dtype: Any) -> Self:
        """Without the dtype, which may list the column's values"""
        return replace(self, name=name)

    @property
    def n_variables(self) -> int:
        return 0

    @property
    def n_outcomes(self) -> int:
        return 1

    def heads(self, first_variable: int) -> list[Head | None]:
        return []
