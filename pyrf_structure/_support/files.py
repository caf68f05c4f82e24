"""Writing files so that they are whole or absent, and so that text stays text."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING

from pyrf_structure.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only if the block finishes."""
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            scratch = Path(folder) / target.name
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}; choose another place."
        ) from error


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``path`` only if the block finishes."""
    is_new = not path.exists()
    try:
        path.mkdir(parents=True, exist_ok=True)
        scratch = Path(mkdtemp(prefix=".partial-", dir=path))
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror}; choose another.") from error
    try:
        yield scratch
        moves = {f: path / f.relative_to(scratch) for f in scratch.rglob("*") if f.is_file()}
        for target in moves.values():
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise InputError(f"{target} is a folder; move it, or write elsewhere.")
        with _deaf_to_interrupts():  # or old and new results could end up side by side
            for file, target in moves.items():
                file.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new and not any(path.iterdir()):
            path.rmdir()


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Write a table without its index; an apostrophe guards text that a spreadsheet would run."""
    guarded = table.rename(columns=_guard)
    for column in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[column] = guarded[column].astype(object).map(_guard)
    with atomic_path(path) as scratch:
        guarded.to_csv(scratch, index=False, lineterminator="\n")


def _guard(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
