"""A user's targets, checked and encoded as a forest's decisions are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.cautions import warn
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest.doubts import target_doubts
from pyrf_structure.forest.features import as_numbers, match_labels
from pyrf_structure.forest.forest import Forest

_LARGEST_TARGET = 1e150  # beyond it, sums of squared errors overflow


def as_column(y: Any, n_rows: int) -> pd.Series:
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    shape = np.shape(y)
    if len(shape) == 2 and shape[1] > 1:
        raise InputError("Multi-output forests are not supported; give one target column.")
    if shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"y has shape {shape} and X {n_rows} rows; give one value a row.")
    if isinstance(y, pd.Series | pd.Categorical):
        return pd.Series(y).reset_index(drop=True)
    return pd.Series(np.ravel(np.array(y, dtype=object))).infer_objects()


def encode_target(forest: Forest, y: Any, n_rows: int, name: str = "y") -> NDArray[Any]:
    """Class positions (-1 for a class that the forest never saw), or values."""
    column = as_column(y, n_rows)
    if n_missing := column.isna().sum():
        raise InputError(f"{name} is missing in {n_missing} rows; leave those rows out.")
    target: NDArray[Any]
    if forest.classes is None:
        target = as_numbers(name, column)
        require_finite(target, name)
    else:
        target = _class_positions(column, forest.classes, name)
    for doubt in target_doubts(column, forest.classes, name):
        warn(doubt)
    return target


def require_finite(target: Floats, name: str) -> None:
    if n_bad := np.count_nonzero(np.abs(target) > _LARGEST_TARGET):
        raise InputError(
            f"{name} has infinite or huge values in {n_bad} of {len(target)} rows; correct or "
            "drop those rows."
        )


def _class_positions(column: pd.Series, classes: Sequence[object], name: str) -> Ints:
    positions, labels = pd.factorize(column)
    codes = match_labels(list(labels), classes)
    is_unknown = codes < 0
    problem = (
        f"{name} holds {quoted(labels[is_unknown])} but the model's classes are {quoted(classes)}"
    )
    if is_unknown.all():
        raise InputError(f"{problem}; use the labels that it was fitted with.")
    if is_unknown.any():
        warn(
            f"{problem}, so {is_unknown[positions].sum()} of {len(column)} rows count as wrong; "
            "if the labels are coded differently, all scores are wrong until you recode them."
        )
    return codes[positions]
