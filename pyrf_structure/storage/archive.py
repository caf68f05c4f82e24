"""The file itself: a NumPy archive with a version, a manifest, arrays and a checksum."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.files import PathLike, atomic_path
from pyrf_structure._support.limits import check_memory
from pyrf_structure.analysis import Analysis
from pyrf_structure.clustering import Clustering
from pyrf_structure.comparisons import Dissimilarities
from pyrf_structure.errors import DataWarning, InputError
from pyrf_structure.forest import Forest
from pyrf_structure.storage.manifest import describe, rebuild

FORMAT_VERSION = 1

Result = Analysis | Forest | Dissimilarities | Clustering


def save(result: Result, path: PathLike) -> None:
    """Write an Analysis, Forest, Dissimilarities or Clustering to one file, without pickle.

    An earlier file at ``path`` is replaced only once the new one is complete.

    Examples
    --------
    >>> save(analysis, "analysis.npz")  # doctest: +SKIP
    >>> load("analysis.npz").clustering.labels  # doctest: +SKIP
    """
    if not isinstance(result, Result):
        raise InputError(
            f"Cannot save a {type(result).__name__}; give an Analysis, Forest, Dissimilarities "
            "or Clustering."
        )
    if getattr(getattr(result, "forest", result), "transform", None) is not None:
        warnings.warn(
            "The model's preprocessing steps are code and are not saved; after loading, call "
            "forest.with_transform before predicting.",
            DataWarning,
            stacklevel=2,
        )
    arrays: dict[str, Any] = {}
    manifest = json.dumps(describe(result, arrays))
    arrays["manifest"] = np.frombuffer(manifest.encode(), dtype=np.uint8)
    arrays["format_version"] = np.array(FORMAT_VERSION)
    arrays["checksum"] = _checksum(arrays)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote, in this or any earlier release. No code in the file is run."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}; check the path.") from error
    try:
        with file, ZipFile(file) as archive:
            arrays = _read_arrays(archive, path)
        return rebuild(json.loads(arrays["manifest"].tobytes()), arrays)
    except InputError:
        raise
    except Exception as error:  # zip, zlib and NumPy each have many ways to fail on bad bytes
        raise _damaged(path) from error


def _read_arrays(archive: ZipFile, path: PathLike) -> dict[str, NDArray[Any]]:
    def read(member: str) -> NDArray[Any]:
        with archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    size = sum(member.file_size for member in archive.infolist())
    check_memory(2 * size, f"Opening {path}", "open it on a larger machine")
    version = int(read("format_version.npy"))
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version} and this release reads up to {FORMAT_VERSION}; "
            "upgrade pyrf_structure."
        )
    arrays = {member.removesuffix(".npy"): read(member) for member in archive.namelist()}
    if not np.array_equal(arrays.pop("checksum"), _checksum(arrays)):
        raise _damaged(path)
    return arrays


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ravel(array).data)
    return np.frombuffer(digest.digest(), dtype=np.uint8)


def _damaged(path: PathLike) -> InputError:
    return InputError(
        f"{path} is damaged, or was not written by pyrf_structure.save; restore it from a copy "
        "or run the analysis again."
    )
