"""Names for the arrays that pass between layers."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Reals: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.signedinteger[Any]]


class Rows(Protocol):
    """Encoded rows, which may be encoded only as they are indexed. A NumPy array qualifies."""

    def __len__(self) -> int: ...

    def __getitem__(self, which: slice | Indices, /) -> Array: ...
