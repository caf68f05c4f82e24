"""Array type aliases, and read-only copies."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Copy values into a contiguous array that cannot be written to."""
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def number_marked(is_marked: Bools) -> Ints:
    """0, 1, 2, ... for the marked entries, and -1 for the others."""
    return np.where(is_marked, np.cumsum(is_marked) - 1, -1)
