"""The compiled twin of ``add_changes_plainly``. Importing this loads numba.

Shuffling changes a row's path only from the first split on that variable down, so only that part
is walked again.
"""

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.compiled import kernel
from pyrf_structure.forest import Tree


def add_changes(
    tree: Tree,
    rows: Floats,
    block: Ints,
    is_used: Bools,
    sets: Ints,
    donors: Ints,
    totals: Floats,
    changes: Floats,
) -> None:
    _add_changes(
        tree.left,
        tree.right,
        tree.feature,
        tree.threshold,
        tree.missing_left,
        tree.category_row,
        tree.left_categories,
        tree.value,
        rows,
        block,
        np.ascontiguousarray(is_used),
        sets,
        donors,
        totals,
        changes,
    )


@kernel
def _add_changes(
    left: Ints,
    right: Ints,
    feature: Ints,
    threshold: Floats,
    missing_left: Bools,
    category_row: Ints,
    left_categories: Bools,
    leaf_values: Floats,
    rows: Floats,
    block: Ints,
    is_used: Bools,
    sets: Ints,
    donors: Ints,
    totals: Floats,
    changes: Floats,
) -> None:
    last_code = left_categories.shape[1] - 1

    def child(node: int, value: float) -> int:
        if np.isnan(value):
            goes_left = missing_left[node]
        elif category_row[node] < 0:
            goes_left = value <= threshold[node]
        else:
            code = int(value) if 0 <= value <= last_code else last_code
            goes_left = left_categories[category_row[node], code]
        return left[node] if goes_left else right[node]

    last_met_by = np.full(changes.shape[1], -1)
    first_splits = np.empty(changes.shape[1], dtype=np.int64)
    for place in np.flatnonzero(is_used):
        row, leaf, n_met = block[place], 0, 0
        while left[leaf] >= 0:
            number = sets[feature[leaf]]
            if number >= 0 and last_met_by[number] != place:
                last_met_by[number], first_splits[n_met] = place, leaf
                n_met += 1
            leaf = child(leaf, rows[row, feature[leaf]])
        for output in range(leaf_values.shape[1]):
            totals[place, output] += leaf_values[leaf, output]
        for first in first_splits[:n_met]:
            number = sets[feature[first]]
            for repeat in range(len(donors)):
                node = first
                while left[node] >= 0:
                    source = donors[repeat, row] if sets[feature[node]] == number else row
                    node = child(node, rows[source, feature[node]])
                for output in range(leaf_values.shape[1]):
                    change = leaf_values[node, output] - leaf_values[leaf, output]
                    changes[place, number, repeat, output] += change
