"""The versions of everything that a result depends on."""

import platform
from importlib.metadata import PackageNotFoundError, version

from pyrf_structure._version import __version__
from pyrf_structure.r.probe import installation

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def installed_version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None


def versions(*, with_r: bool) -> dict[str, str]:
    found = {"pyrf_structure": __version__, "python": platform.python_version()}
    libraries = (*_LIBRARIES, "rpy2") if with_r else _LIBRARIES
    found |= {name: number for name in libraries if (number := installed_version(name))}
    if with_r and (r := installation()).version:
        found |= {"R": r.version, **r.packages}
    return found
