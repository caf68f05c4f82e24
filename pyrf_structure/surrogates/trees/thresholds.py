"""Move the thresholds of a few trees, so that their sum fits a target better.

Thresholds and leaf values are fitted in turn, each with the rest held fixed, as in tree alternating
optimisation (Carreira-Perpinan and Tavallali, 2018). Each tree keeps its shape and its variables.
"""

from collections.abc import Sequence

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.progress import progress
from pyrf_structure.forest import Tree
from pyrf_structure.forest.output import squared_errors
from pyrf_structure.forest.traversal import descend, find_leaves, goes_left
from pyrf_structure.surrogates.trees.regression import Regression

_PASSES = 3
_FEWEST_ROWS = 100  # at a split that is moved


def with_moved_thresholds(
    trees: Sequence[Tree], rows: Floats, target: Floats, weights: Floats
) -> tuple[Tree, ...]:
    """The trees, without the node counts that no longer hold, and with their old leaf values."""
    moved = list(trees)
    for _ in progress(range(_PASSES), "Moving thresholds"):
        regression = Regression.on_rows(moved, rows, weights)
        values = regression.fit(target)[0]
        residuals = target - regression.reached @ values
        for index, own in enumerate(np.split(values, regression.starts[1:])):
            residuals += own[next(find_leaves([moved[index]], rows))]
            moved[index] = move_thresholds(moved[index], own, rows, residuals, weights)
            residuals -= own[next(find_leaves([moved[index]], rows))]
    return tuple(moved)


def move_thresholds(
    tree: Tree, values: Floats, rows: Floats, target: Floats, weights: Floats
) -> Tree:
    """From the root down, put each threshold where the leaves' ``values`` fit the rows best."""
    if tree.surrogates is not None:  # which were chosen to imitate the thresholds as they are
        return tree
    (lowest, highest), leaves = _limits(tree), next(find_leaves([tree], rows))
    members, nodes = np.arange(len(rows)), np.zeros(len(rows), dtype=np.int32)
    while (is_kept := ~tree.is_leaf[nodes] & (np.bincount(nodes)[nodes] >= _FEWEST_ROWS)).any():
        members, nodes = members[is_kept], nodes[is_kept]
        asked, thresholds = rows[members, tree.feature[nodes]], tree.threshold.copy()
        was_left, starts = goes_left(tree, nodes, asked), leaves.copy()
        starts[members] = np.where(was_left, tree.right[nodes], tree.left[nodes])
        own, other = leaves[members], descend(tree, rows, starts)[members]
        errors = [squared_errors(values[one], target[members]) for one in (own, other)]
        left_costs = weights[members] * np.where(was_left, 1, -1) * (errors[0] - errors[1])
        order = np.lexsort((asked, nodes))
        order = order[np.isfinite(asked[order]) & np.isfinite(thresholds[nodes[order]])]
        splits, firsts = np.unique(nodes[order], return_index=True)
        for node, at in zip(splits, np.split(order, firsts)[1:], strict=True):
            limits = lowest[node], highest[node]
            thresholds[node] = _best_threshold(asked[at], left_costs[at], thresholds[node], limits)
        tree = tree.replace(threshold=thresholds, node_counts=None)
        is_left = goes_left(tree, nodes, asked)
        leaves[members] = np.where(is_left == was_left, own, other)
        nodes = np.where(is_left, tree.left[nodes], tree.right[nodes])
    return tree


def _best_threshold(
    ascending: Floats, left_costs: Floats, current: float, limits: tuple[float, float]
) -> float:
    """The midpoint of two values that costs least, or the current threshold if none costs less."""
    below, above = ascending[:-1], ascending[1:]
    midpoints = below / 2 + above / 2
    is_allowed = (midpoints < above) & (limits[0] < below) & (above <= limits[1])
    costs = np.append(0, left_costs.cumsum())
    choices = np.append(current, midpoints[is_allowed])
    return float(choices[costs[ascending.searchsorted(choices, "right")].argmin()])


def _limits(tree: Tree) -> tuple[Floats, Floats]:
    """The nearest thresholds on the same variable below each split. A value must stay between."""
    lowest, highest = np.full(tree.n_nodes, -np.inf), np.full(tree.n_nodes, np.inf)
    splits = np.flatnonzero(np.isfinite(tree.threshold))
    children: Ints = splits
    while (has_parent := children > 0).any():
        splits, children = splits[has_parent], children[has_parent]
        above, own = tree.parent[children], tree.threshold[splits]
        is_same, is_left = tree.feature[above] == tree.feature[splits], tree.left[above] == children
        np.maximum.at(lowest, above[is_same & is_left], own[is_same & is_left])
        np.minimum.at(highest, above[is_same & ~is_left], own[is_same & ~is_left])
        children = above
    return lowest, highest
