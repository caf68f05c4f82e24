"""What XGBoost and LightGBM share: trees that each add to one output, and sets of categories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.limits import check_memory
from pyrf_structure.forest import Forest

ONE_CLASS_A_TREE = "Each tree scores one class only, so no few of them are a model of their own."


def in_column(values: Floats, column: int, n_outputs: int) -> Floats:
    value = np.zeros((len(values), n_outputs))
    value[:, column] = values
    return value


def category_sets(
    listed: Mapping[int, Sequence[int]], n_nodes: int, *, listed_go_left: bool
) -> dict[str, Any]:
    """Tree's arguments for splits that each list some category codes, by node."""
    width = max((max(codes, default=0) + 2 for codes in listed.values()), default=1)
    check_memory(width * len(listed), "A tree's category sets", "number categories from 0")
    sets = np.full((len(listed), width), not listed_go_left)
    category_row = np.full(n_nodes, -1)
    for row, (node, codes) in enumerate(listed.items()):
        category_row[node] = row
        sets[row, list(codes)] = listed_go_left
    return {"category_row": category_row, "left_categories": sets}


def with_classes_of(estimator: Any, forest: Forest) -> Forest:
    """A logistic objective gives classes in a classifier, and a proportion in a regressor."""
    classes = tuple(estimator.classes_) if hasattr(estimator, "classes_") else None
    aggregation = forest.aggregation
    if aggregation.link in ("logistic", "sigmoid"):
        aggregation = replace(aggregation, link="logistic" if classes else "sigmoid")
    return replace(forest, classes=classes, aggregation=aggregation)
