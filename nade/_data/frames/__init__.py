"""Each library of data frames, behind the same few functions. None is imported until it is met."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol, cast

from nade._data.values import Listed
from nade._utils.arrays import Array, Indices

MODULES = {"pandas": "pandas_frames", "polars": "polars_frames", "pyarrow": "arrow_frames"}


class Library(Protocol):
    def container_of(self, X: Any) -> str | None:
        """A Form's container, or None for what is not a whole table or a column"""

    def as_frame(self, X: Any) -> Any: ...

    def in_container(self, frame: Any, container: str) -> Any: ...

    def names(self, frame: Any) -> tuple[Any, ...]: ...

    def take(self, frame: Any, which: slice | Indices) -> Any: ...

    def matrix(self, frame: Any) -> Array | None:
        """All cells, if they are plain numbers"""

    def values(self, frame: Any, j: int) -> Array: ...

    def listed(self, frame: Any) -> Listed:
        """See Table.listed."""

    def describe(self, frame: Any, j: int) -> Any: ...

    def build(self, columns: Sequence[tuple[Any, Array, Any]]) -> Any:
        """A frame of these (name, values, dtype). A dtype that cannot hold its values gives way."""

    def splice(self, frame: Any, j: int, values: Array, index: Indices) -> Any | None:
        """Column j with these values after it, taken at the index, if its dtype can hold them"""

    def replace(self, frame: Any, columns: dict[int, Any]) -> Any: ...

    def series(self, name: Any, values: Array, dtype: Any) -> Any: ...


@cache
def library(name: str) -> Library:
    """``name`` may be a container, such as "pandas series"."""
    return cast(Library, import_module(f"{__name__}.{MODULES[name.partition(' ')[0]]}"))


def container_of(X: Any) -> str | None:
    roots = (kind.__module__.partition(".")[0] for kind in type(X).__mro__)
    name = next((root for root in roots if root in MODULES), None)
    return None if name is None else library(name).container_of(X)


def from_capsule(X: Any) -> Any | None:
    """A PyArrow table or column, if X offers Arrow's C interface, as DuckDB's results do"""
    if not (hasattr(type(X), "__arrow_c_stream__") or hasattr(type(X), "__arrow_c_array__")):
        return None
    if find_spec("pyarrow") is None:
        raise ImportError(f"Reading a {type(X).__name__} needs PyArrow: pip install pyarrow")
    return import_module(f"{__name__}.arrow_frames").from_capsule(X)


def collected(X: Any) -> Any:
    """X itself or, if it only offers Arrow's C interface, its rows, which NumPy can then read"""
    arrow = None if container_of(X) else from_capsule(X)
    return X if arrow is None else arrow
