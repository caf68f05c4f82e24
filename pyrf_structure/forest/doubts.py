"""What in a user's rows and targets would make a result mislead.

``predict`` does as the model's library does. Whatever else takes rows reads them through here.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.cautions import warn
from pyrf_structure.errors import quoted
from pyrf_structure.forest.forest import Forest
from pyrf_structure.forest.precision import at_precision
from pyrf_structure.forest.predicting import encode_unrounded


def checked_rows(forest: Forest, X: Any, y: Any = None, name: str = "X") -> Floats:
    """``encode``, with a warning for each doubt. Give ``y`` where it goes with these rows."""
    return at_precision(checked_unrounded_rows(forest, X, y, name), forest.precision)


def checked_unrounded_rows(forest: Forest, X: Any, y: Any = None, name: str = "X") -> Floats:
    rows = encode_unrounded(forest, X)
    on_rows = _row_doubts(forest, at_precision(rows, forest.precision), name)
    for doubt in (*forest_doubts(forest), *on_rows, *order_doubts(X, y)):
        warn(doubt)
    return rows


def forest_doubts(forest: Forest) -> Iterator[str]:
    if all(tree.n_nodes == 1 for tree in forest.trees):
        yield (
            "No tree has a split, so the forest gives every row the same answer; check whether "
            "it was fitted on a constant target or on too few rows."
        )


def _row_doubts(forest: Forest, rows: Floats, name: str) -> Iterator[str]:
    is_infinite = np.isinf(rows)
    if is_infinite.any():
        columns = [forest.features[k].name for k in np.flatnonzero(is_infinite.any(axis=0))]
        yield (
            f"{name} has infinite or huge values of {quoted(columns)} in "
            f"{is_infinite.any(axis=1).sum()} of {len(rows)} rows, which count as beyond every "
            "threshold; correct them if they are mistakes."
        )


def order_doubts(X: Any, y: Any) -> Iterator[str]:
    """An index may be a leftover, so rows are paired by position, as scikit-learn pairs them."""
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame):
        return
    if len(X) != len(y) or X.index.equals(y.index):
        return
    rows, targets = list(X.index), list(y.index)
    if rows != targets and set(rows) == set(targets):
        yield (
            "The targets have the rows' index in another order, and are paired with them by "
            "position; pass y.loc[X.index] to pair them by index, or y.to_numpy() if this is right."
        )


def target_doubts(column: pd.Series, classes: Sequence[object] | None, name: str) -> Iterator[str]:
    """Of targets that a forest is scored on."""
    n_values = column.nunique()
    if n_values == 1:
        yield (
            f"{name} is constant ({quoted(column[:1])} in every row), so scores on it say "
            "little; check that it is the right column."
        )
    elif classes is not None and n_values == len(column) > 1:
        yield f"{name} has only one row per class, so scores on it say little; give more rows."
