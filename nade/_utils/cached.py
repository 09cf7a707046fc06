"""``functools.cached_property`` without the lock that it has in Python 3.11.

There, all instances of a class share one lock. So threads that train different models wait for
each other, and a child that is forked while the lock is held waits for ever.
"""

import functools
from contextlib import nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any

__all__ = ["cached_property", "without_cache"]

if TYPE_CHECKING:
    from functools import cached_property  # noqa: TID251
else:

    class cached_property(functools.cached_property):  # noqa: TID251
        def __init__(self, func):  # noqa: ANN001, ANN204
            super().__init__(func)
            self.lock = nullcontext()


def without_cache(instance: Any) -> dict[str, Any]:
    """A dataclass's ``__getstate__``. What is cached may be compiled, and so cannot be pickled."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
