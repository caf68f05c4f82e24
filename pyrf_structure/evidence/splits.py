"""The splits of all trees as one table with their gains, and helpers for placing thresholds."""

from dataclasses import dataclass, fields

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.progress import progress
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.traversal import NodeMeans, node_means
from pyrf_structure.forest.tree import variables_read

_MOST_SPLITS_A_TREE = 255


@dataclass(frozen=True, eq=False)
class Splits:
    """Arrays with one entry for each split.

    ``gain`` is the variance of the tree's outputs that it accounts for. ``parent`` and
    ``grandparent`` are the variables of the splits above, as in the thesis's labels, or else -1.
    """

    tree: Ints
    node: Ints
    variable: Ints
    threshold: Floats
    gain: Floats
    parent: Ints
    grandparent: Ints

    def on(self, variable: int) -> "Splits":
        return self.take(np.flatnonzero(self.variable == variable))

    def take(self, chosen: Ints) -> "Splits":
        return Splits(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def shares_of_gain(self, n_variables: int) -> Floats:
        gains = np.bincount(self.variable, self.gain, n_variables)
        return gains / (gains.sum() or 1)


def list_splits(forest: Forest, background: Floats | None) -> Splits:
    """List each tree's splits; of a large tree, only those that gain most.

    The ``background`` rows weight the nodes of trees that keep no counts.
    """
    each_tree = zip(forest.trees, node_means(forest.trees, background), strict=True)
    parts = [
        _splits_of(index, tree, means)
        for index, (tree, means) in enumerate(progress(each_tree, "Listing splits", len(forest)))
    ]
    return Splits(*map(np.concatenate, zip(*parts, strict=True)))


def _splits_of(index: int, tree: Tree, means: NodeMeans) -> tuple[np.ndarray, ...]:
    nodes = np.flatnonzero(~tree.is_leaf)
    shares = means.counts / means.counts[0]
    left, right = tree.left[nodes], tree.right[nodes]
    rise = means.values[right] - means.values[left]
    gain = shares[left] * shares[right] / shares[nodes] * (rise**2).sum(axis=1)
    kept = np.argsort(-gain, kind="stable")[:_MOST_SPLITS_A_TREE]
    nodes = nodes[kept]
    # Index -1 reaches an extra node above the root, which has no variable.
    variable, above = np.append(tree.feature, -1), np.append(tree.parent, -1)
    return (
        np.full(len(nodes), index),
        nodes,
        tree.feature[nodes],
        tree.threshold[nodes],
        gain[kept],
        variable[above[nodes]],
        variable[above[above[nodes]]],
    )


def share_of_trees_using(forest: Forest) -> Floats:
    """For each variable, the share of trees that read it."""
    used = [np.unique(variables_read(tree)) for tree in forest.trees]
    return np.bincount(np.concatenate(used), minlength=len(forest.features)) / len(forest)


def shortest_equivalent_threshold(values: Floats, threshold: float) -> float:
    """The number with fewest digits that splits the sorted values as the threshold does."""
    position = np.searchsorted(values, threshold, side="right")
    if position in (0, len(values)):
        return float(threshold)
    below, above = values[position - 1], values[position]
    # Clear of both, so that neither rounding nor ≤ against < can matter.
    margin = (above - below) / 100
    return shortest_between(below + margin, above - margin, (below + above) / 2)


def shortest_between(low: float, high: float, near: float) -> float:
    """Round ``near`` to the fewest digits that keep it within the bounds, preferring 0."""
    if low <= 0 <= high and low < high:
        return 0.0
    for digits in range(1, 17):
        rounded = float(f"{near:.{digits}g}")
        if low <= rounded <= high:
            return rounded
    return float(near)


def nearest_point(points: Floats | Ints, values: Floats) -> Ints:
    """For each value, the index of the closest of the sorted points; the lower one in a tie."""
    return np.searchsorted(points[:-1] / 2 + points[1:] / 2, values)
