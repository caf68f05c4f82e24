"""The compiled twin of the NumPy walk in ``traversal``. Importing this loads numba."""

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.compiled import kernel
from pyrf_structure.forest.tree import Tree


def walk(tree: Tree, rows: Floats) -> Ints:
    return _walk(
        tree.left,
        tree.right,
        tree.feature,
        tree.threshold,
        tree.missing_left,
        tree.category_row,
        tree.left_categories,
        rows,
    )


@kernel
def _walk(
    left: Ints,
    right: Ints,
    feature: Ints,
    threshold: Floats,
    missing_left: Bools,
    category_row: Ints,
    left_categories: Bools,
    rows: Floats,
) -> Ints:
    reached = np.empty(len(rows), dtype=np.int32)
    last = left_categories.shape[1] - 1
    for row in range(len(rows)):
        node = 0
        while left[node] >= 0:
            value = rows[row, feature[node]]
            if np.isnan(value):
                goes_left = missing_left[node]
            elif category_row[node] < 0:
                goes_left = value <= threshold[node]
            else:
                code = int(value) if 0 <= value <= last else last
                goes_left = left_categories[category_row[node], code]
            node = left[node] if goes_left else right[node]
        reached[row] = node
    return reached
