"""Results as JSON that points to arrays, and back.

The names of the types below and of their fields are part of the format. Any change needs a new
format version: a new field also needs a default, and anything else a step in ``migrations``.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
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
from pyrf_structure.errors import InputError, quoted
from pyrf_structure.forest import Aggregation, Feature, FitSummary, Forest, Tree
from pyrf_structure.forest.tree import ARRAY_NAMES
from pyrf_structure.storage.migrations import migrate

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


class UnknownContentError(Exception):
    """A part of a file that this release does not know, and so must not skip."""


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
        contents = {name: describe(getattr(value, name), arrays) for name in _saved_fields(value)}
        return [type(value).__name__, contents]
    raise InputError(f"Cannot save {value!r}; use only text and numbers as labels and options.")


def rebuild(described: Any, arrays: Arrays, version: int) -> Any:
    """The reverse of ``describe``, for a manifest of the given format version."""

    def inner(part: Any) -> Any:
        return rebuild(part, arrays, version)

    if not isinstance(described, list):
        return described
    kind, contents = described
    if kind == "array":
        arrays[contents].flags.writeable = False
        return arrays[contents]
    if kind == "trees":
        return _unpack_trees(migrate("trees", inner(contents), version))
    if kind in ("list", "tuple"):
        items = [inner(item) for item in contents]
        return items if kind == "list" else tuple(items)
    if kind == "dict":
        return {inner(key): inner(item) for key, item in contents}
    if kind == "table":
        columns, attrs = inner(contents)
        table = pd.DataFrame(columns)
        table.attrs = attrs
        return table
    require_known("the kind", [kind], _RECORDS)
    values = migrate(kind, {name: inner(item) for name, item in contents.items()}, version)
    require_known(f"the {kind} field", values, _saved_fields(_RECORDS[kind]))
    return _RECORDS[kind](**values)


def require_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise UnknownContentError(f"{what} {quoted(unknown)}")


def _saved_fields(record: Any) -> list[str]:
    return [field.name for field in fields(record) if field.name not in _NOT_SAVED]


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
    require_known("the tree array", packed, (*ARRAY_NAMES, "n_nodes", "category_shapes"))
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
