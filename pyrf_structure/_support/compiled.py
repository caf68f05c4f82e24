"""The one way in which kernels are handed to numba."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from pyrf_structure._support.libraries import has_room_to_spare, require_room
from pyrf_structure.errors import DependencyError


def numba_is_available() -> bool:
    return ("numba" in sys.modules or has_room_to_spare("numba")) and _numba_imports()


def require_numba() -> None:
    require_room("numba")
    if not _numba_imports():
        raise DependencyError("numba cannot be imported; run: pip install --upgrade numba")


@cache
def _numba_imports() -> bool:
    try:
        import numba  # noqa: F401
    except ImportError:  # also raised when NumPy is newer than numba allows
        return False
    return True


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, keeping the code on disk where that is possible."""
    from numba import njit

    try:
        return njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        return njit(nogil=True, error_model="numpy")(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of kernels that is called too often to pay for a call."""
    from numba import njit

    return njit(inline="always")(function)
