"""Matching a user's table to a forest's variables."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest.features import Feature, encode_column


def as_frame(X: Any) -> tuple[pd.DataFrame, bool]:
    """Any two-dimensional table as a DataFrame, and whether it came with column labels."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif hasattr(X, "toarray"):
        X = X.toarray()
    if isinstance(X, pd.DataFrame):
        return X, True
    array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}; give a table with one row a case and one column a "
            "variable, such as a DataFrame from read_table."
        )
    return pd.DataFrame(array).infer_objects(), False


def encode_rows(features: Sequence[Feature], X: Any, *, by_name: bool = True) -> Floats:
    """Encode a table as shape (n_rows, n_features). Unnamed columns are taken in order."""
    frame, is_labelled = as_frame(X)
    names, columns = [feature.name for feature in features], list(map(str, frame.columns))
    is_counted = frame.columns.equals(pd.RangeIndex(len(columns)))
    if is_labelled and (set(names) <= set(columns) or (by_name and not is_counted)):
        positions = find_columns(names, columns)
    elif len(columns) == len(names):
        positions = list(range(len(names)))
    elif is_counted and set(names) <= set(numbered := [f"x{k}" for k in columns]) and by_name:
        positions = find_columns(names, numbered)  # fitting left some of the array's columns out
    else:
        raise InputError(
            f"X has {frame.shape[1]} columns and the model {len(features)} variables, which cannot "
            "be matched by name; give exactly the model's columns, in training order."
        )
    rows = np.empty((len(frame), len(features)))
    for index, (feature, position) in enumerate(zip(features, positions, strict=True)):
        rows[:, index] = encode_column(feature, frame.iloc[:, position])
    return rows


def find_columns(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The position of each name among the columns, as written or as R or LightGBM rewrite it."""
    exact: dict[str, list[int]] = {}
    renamed: dict[str, list[int]] = {}
    for position, column in enumerate(columns):
        exact.setdefault(column, []).append(position)
        for alias in {_r_name(column), f"`{column}`", column.strip(), column.replace(" ", "_")}:
            renamed.setdefault(alias, []).append(position)
    found = {
        name: exact.get(name) or renamed.get(name) or exact.get(name.strip(), []) for name in names
    }
    if absent := [name for name, positions in found.items() if not positions]:
        raise InputError(f"The table lacks the model's columns {quoted(absent)}; add them.")
    if repeated := [name for name, positions in found.items() if len(positions) > 1]:
        raise InputError(f"The table has several columns named {quoted(repeated)}; rename them.")
    return [found[name][0] for name in names]


def _r_name(column: str) -> str:
    dotted = re.sub(r"[^\w.]", ".", column)
    return column and (dotted if re.match(r"[^\W\d_]|\.(?!\d)", column) else f"X{dotted}")
