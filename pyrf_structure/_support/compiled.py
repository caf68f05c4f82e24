"""The one way in which kernels are handed to numba."""

from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def numba_is_available() -> bool:
    try:
        import numba  # noqa: F401
    except ImportError:  # also raised when NumPy is newer than numba allows
        return False
    return True


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, keeping the code on disk where that is possible."""
    from numba import njit

    try:
        return njit(cache=True, nogil=True)(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        return njit(nogil=True)(function)
