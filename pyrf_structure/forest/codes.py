"""Variables that R may have split as category codes, in a model that does not say so.

R numbers a factor's levels from 1 and splits between those numbers. If the labels look like
numbers too, reading them as such would give wrong predictions without any error.
"""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import DataWarning, InputError
from pyrf_structure.forest.features import Feature, label_of
from pyrf_structure.forest.rows import as_frame
from pyrf_structure.forest.terms import find_column
from pyrf_structure.forest.tree import Tree

# A variable's position, and its lowest and highest threshold.
MaybeCodes = tuple[tuple[int, float, float], ...]


def find_maybe_codes(
    trees: Sequence[Tree], unstated: Collection[int], *, splits_halfway: bool = True
) -> MaybeCodes:
    """Those of the ``unstated`` variables whose every threshold could lie between two codes."""
    if not unstated:
        return ()
    variables = np.concatenate([tree.feature for tree in trees])
    thresholds = np.concatenate([tree.threshold for tree in trees])
    could_be = thresholds >= 1
    if splits_halfway:
        could_be &= 2 * thresholds == np.floor(2 * thresholds)
    suspects = set(unstated) - set(np.unique(variables[~could_be]).tolist())
    is_suspect = np.isin(variables, list(suspects))
    ranges = pd.Series(thresholds[is_suspect]).groupby(variables[is_suspect]).agg(["min", "max"])
    return tuple((int(index), float(low), float(high)) for index, low, high in ranges.itertuples())


def check_codes(features: Sequence[Feature], maybe_codes: MaybeCodes, X: Any, rows: Floats) -> None:
    """Ask for the levels where the table holds categories, and warn where it seems to."""
    suspects = [entry for entry in maybe_codes if features[entry[0]].levels is None]
    if not suspects:
        return
    frame, _ = as_frame(X)
    for index, low, high in suspects:
        name = features[index].name
        remedy = "give its categories in training order with read_forest's levels= (--levels)"
        column = find_column(frame, name)
        if column is not None and _holds_labels(column):
            raise InputError(
                f"Column {name!r} holds categories, and the model does not keep whether it was "
                f"fitted on them or on numbers; {remedy}, or convert the column to numbers."
            )
        if _misses_every_split(rows[:, index], low, high):
            warnings.warn(
                f"All values of {name!r} fall on one side of the model's splits, which look like "
                f"splits on category codes; if it was a factor or text in R, {remedy}.",
                DataWarning,
                stacklevel=2,
            )


def _holds_labels(column: pd.Series) -> bool:
    """Whether it is categories or text, other than 1, 2, 3, which are their own codes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = list(map(label_of, column.cat.categories))
    elif pd.api.types.infer_dtype(column) == "string":
        labels = sorted(column.dropna().unique())
    else:
        return False
    return labels != [str(code + 1) for code in range(len(labels))]


def _misses_every_split(values: Floats, low: float, high: float) -> bool:
    seen = np.unique(values[np.isfinite(values)])
    if len(seen) < 2 or (seen != np.floor(seen)).any():
        return False
    return bool(seen[0] > high or (seen[0] < 1 and seen[-1] <= low))
