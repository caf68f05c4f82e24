"""Results as JSON that points to arrays, and back.

The names of the types below and of their fields are part of the format. A new field needs a
default; any other change needs a new format version and a migration in ``rebuild``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrf_structure._support.limits import check_forest_size
from pyrf_structure.analysis import Analysis, Evaluation
from pyrf_structure.clustering import Clustering, Verdict
from pyrf_structure.comparisons import Dissimilarities
from pyrf_structure.comparisons.condensed import Condensed
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Aggregation, Feature, FitSummary, Forest, Tree
from pyrf_structure.forest.tree import ARRAY_NAMES

Arrays = dict[str, NDArray[Any]]

_RECORDS = {
    "Aggregation": Aggregation,
    "Analysis": Analysis,
    "Clustering": Clustering,
    "Condensed": Condensed,
    "Dissimilarities": Dissimilarities,
    "Evaluation": Evaluation,
    "Feature": Feature,
    "FitSummary": FitSummary,
    "Forest": Forest,
    "Verdict": Verdict,
}
_NOT_SAVED = ("transform", "_r_model", "_witnesses")
_NODE_ARRAYS = [name for name in ARRAY_NAMES if name != "left_categories"]


def describe(value: Any, arrays: Arrays) -> Any:
    """JSON for ``value``: a scalar, or [kind, contents]. Arrays are added to ``arrays``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return ["array", name]
    if isinstance(value, tuple) and value and isinstance(value[0], Tree):
        return ["trees", describe(_pack_trees(value), arrays)]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [describe(item, arrays) for item in value]]
    if isinstance(value, Mapping):
        return ["dict", [[describe(part, arrays) for part in item] for item in value.items()]]
    if isinstance(value, pd.DataFrame):
        columns = {name: _column_values(column) for name, column in value.items()}
        return ["table", describe([columns, value.attrs], arrays)]
    if type(value) in _RECORDS.values():
        names = [field.name for field in fields(value) if field.name not in _NOT_SAVED]
        contents = {name: describe(getattr(value, name), arrays) for name in names}
        return [type(value).__name__, contents]
    raise InputError(f"Cannot save {value!r}; use only text and numbers as labels and options.")


def rebuild(described: Any, arrays: Arrays) -> Any:
    if not isinstance(described, list):
        return described
    kind, contents = described
    if kind == "array":
        arrays[contents].flags.writeable = False
        return arrays[contents]
    if kind == "trees":
        return _unpack_trees(rebuild(contents, arrays))
    if kind in ("list", "tuple"):
        items = [rebuild(item, arrays) for item in contents]
        return items if kind == "list" else tuple(items)
    if kind == "dict":
        return {rebuild(key, arrays): rebuild(item, arrays) for key, item in contents}
    if kind == "table":
        columns, attrs = rebuild(contents, arrays)
        table = pd.DataFrame(columns)
        table.attrs = attrs
        return table
    return _RECORDS[kind](**{name: rebuild(item, arrays) for name, item in contents.items()})


def _column_values(column: pd.Series) -> NDArray[Any] | list[Any]:
    values = column.to_numpy()
    return values if values.dtype.kind in "biuf" else values.tolist()


def _pack_trees(trees: Sequence[Tree]) -> Arrays:
    packed = {
        name: np.concatenate([getattr(tree, name) for tree in trees]) for name in _NODE_ARRAYS
    }
    return packed | {
        "n_nodes": np.array([tree.n_nodes for tree in trees]),
        "category_shapes": np.array([tree.left_categories.shape for tree in trees]),
        "left_categories": np.concatenate([tree.left_categories.ravel() for tree in trees]),
    }


def _unpack_trees(packed: Arrays) -> tuple[Tree, ...]:
    sizes, shapes = packed["n_nodes"], packed["category_shapes"]
    check_forest_size(len(sizes), int(sizes.sum()))
    nodes = pairwise(np.cumsum([0, *sizes]))
    cells = pairwise(np.cumsum([0, *shapes.prod(axis=1)]))
    return tuple(
        Tree(
            **{name: packed[name][slice(*own)] for name in _NODE_ARRAYS},
            left_categories=packed["left_categories"][slice(*own_cells)].reshape(shape),
        )
        for own, own_cells, shape in zip(nodes, cells, shapes, strict=True)
    )
