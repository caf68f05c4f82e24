"""The user's rows and targets, checked and encoded for a forest."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.cautions import warn
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Forest
from pyrf_structure.forest.doubts import checked_rows, forest_doubts
from pyrf_structure.forest.targets import as_column, encode_target


@dataclass(frozen=True, eq=False)
class Cases:
    """Encoded rows, with their targets if those are known."""

    rows: Floats
    target: NDArray[Any] | None

    def take(self, chosen: Ints) -> "Cases":
        return Cases(self.rows[chosen], None if self.target is None else self.target[chosen])


def read_cases(forest: Forest, X: Any, y: Any, suffix: str = "") -> Cases | None:
    """Messages call the two ``X`` and ``y``, followed by ``suffix``."""
    if X is None:
        if y is not None:
            raise InputError("Targets were given without their rows; give both.")
        for doubt in forest_doubts(forest):
            warn(doubt)
        return None
    rows = checked_rows(forest, X, y, f"X{suffix}")
    if not len(rows):
        raise InputError("The table has no rows; leave it out, or give some.")
    if y is None:
        return Cases(rows, None)
    known = as_column(y, len(rows)).dropna()
    if forest.task == "regression" and f"({known.name}" in (forest.target_name or ""):
        warn(f"The model predicts {forest.target_name}, so scores on {known.name!r} are wrong.")
    if known.empty:
        raise InputError("The target is missing in every row; leave it out.")
    if n_without := len(rows) - len(known):
        kind = "test rows" if suffix else "rows"
        warn(f"Left out {n_without} of {len(rows)} {kind}, whose target is missing.")
    return Cases(rows[known.index], encode_target(forest, known, len(known), f"y{suffix}"))
