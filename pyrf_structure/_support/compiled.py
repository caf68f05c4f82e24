"""Compiling functions with numba, and checking that it can be imported.

numba takes seconds to compile some NumPy functions, such as ``diff`` and ``transpose``, and tenths
of one for ``zeros``. Kernels therefore hold plain loops, and leave such calls to their callers.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pyrf_structure._support.progress import show
from pyrf_structure.errors import DependencyError

# The files whose functions and constants are compiled into the kernels of other files.
_KERNEL_SOURCES = ("*kernel*.py", "bins.py", "compiled.py", "lanes.py")
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def require_numba() -> None:
    if not numba_is_available():
        raise DependencyError("numba cannot be imported; run: pip install --upgrade numba")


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

    _announce_compiling()
    # numba names its cache after the function, and looks for changes in that one's file alone.
    function.__qualname__ = f"{function.__name__}_{_digest_of_sources()}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the installation nor the home folder can be written to
        return njit(**_OPTIONS)(function)


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, started: Any) -> None:
            is_ours = started.data["dispatcher"].py_func.__module__.startswith("pyrf_structure.")
            if is_ours and not self.has_spoken:
                self.has_spoken = True
                show("Compiling for a few seconds; later runs reuse the result.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@cache
def _digest_of_sources() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _KERNEL_SOURCES for path in package.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that is compiled into each kernel, to save the cost of calling it."""
    from numba import njit

    return njit(inline="always")(function)
