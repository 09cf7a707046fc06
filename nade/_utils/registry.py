"""The classes that a model file may hold, by their stored names."""

from collections.abc import Callable
from typing import TypeVar

Stored = TypeVar("Stored", bound=type)

CLASSES: dict[str, type] = {}
NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[Stored], Stored]:
    """Let a file hold a class, under a name that must never change.

    A dataclass is stored as its fields. Any other class gives a dict from ``_stored_fields``
    and is rebuilt by the classmethod ``_from_stored(**fields)``.
    """

    def register(cls: Stored) -> Stored:
        CLASSES[name], NAMES[cls] = cls, name
        return cls

    return register
