"""Writing files so that they are whole or absent, and so that text stays text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pyrf_structure._support.scratch import clear_abandoned, remove, scratch_folder
from pyrf_structure._support.signals import HeldSignals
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
        clear_abandoned(target.parent, ("file",), (target.name,))
        with HeldSignals() as signals, scratch_folder(target.parent, "file") as folder:
            try:
                with signals.let_through():
                    yield folder / target.name
                (folder / target.name).replace(target)
            finally:
                remove(folder)
    except OSError as error:
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}; choose another place."
        ) from error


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
