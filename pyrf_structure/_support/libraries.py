"""Making sure of room for the large libraries, which crash or hang if they load without it."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from pyrf_structure._support.memory import MB, find_shortage, least_under_ulimit
from pyrf_structure.errors import InputError


class _Size(NamedTuple):
    resident: int
    mapped: int


# In MB, measured on x86-64 Linux with one BLAS thread. Python's are named by module.
_SIZES = {
    "numpy": _Size(35, 85),
    "pandas": _Size(70, 150),
    "scipy.linalg": _Size(65, 110),
    "sklearn": _Size(60, 80),
    "matplotlib": _Size(60, 70),
    "numba": _Size(120, 200),
    "R": _Size(50, 70),
    "treespace": _Size(400, 480),
}
_BLAS_BUFFERS = 70 * MB
_REST_OF_A_JOB = 200 * MB
# Given the chance, Arrow reserves 1 GB, and BLAS and malloc together about 150 MB a core.
_ROOMY = 3_000 * MB + 150 * MB * (os.cpu_count() or 1)
_M_ARENA_MAX = -8


def require_room(*libraries: str) -> None:
    if shortage := _shortage(libraries):
        raise InputError(
            f"Working with {' and '.join(libraries)} {shortage}; raise that limit, or free memory."
        )


def has_room_to_spare(*libraries: str) -> bool:
    """For libraries that the work can do without, and that must not crowd out the rest of it."""
    return _shortage(libraries, extra=_REST_OF_A_JOB) is None


@cache
def make_room() -> None:
    """Before the first work. Does nothing unless ``ulimit`` leaves little room."""
    if least_under_ulimit() > _ROOMY:
        return
    _reserve_sparingly()
    if shortage := _shortage(("numpy", "pandas", "scipy.linalg"), extra=_BLAS_BUFFERS):
        raise InputError(f"Loading NumPy, pandas and SciPy {shortage}; raise that limit.")
    _claim_blas_buffers()


def _shortage(libraries: tuple[str, ...], extra: int = 0) -> str | None:
    sizes = [_SIZES[name] for name in libraries if name not in sys.modules]
    resident = MB * sum(size.resident for size in sizes)
    mapped = MB * sum(size.mapped for size in sizes)
    return find_shortage(resident + extra, mapped + extra)


def _reserve_sparingly() -> None:
    """Address space that is reserved but never used would count against the limit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
        os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
        if arrow := sys.modules.get("pyarrow"):
            arrow.set_memory_pool(arrow.system_memory_pool())
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _claim_blas_buffers() -> None:
    """OpenBLAS asks for its buffer at the first large product, and keeps asking if it is denied."""
    import numpy as np
    from scipy.linalg.blas import dgemm

    square = np.ones((256, 256))
    dgemm(1.0, square @ square, square)
