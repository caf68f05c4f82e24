"""What a tree says at its splits: the mean of the leaves below, weighted by their rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest.traversal import find_leaves, is_worth_compiling
from pyrf_structure.forest.tree import Tree

_TRACE = 1e-12  # of a row in every leaf, so that a branch which no row reaches still has a mean
_AS_DEAR_AS_ROWS = 2_500  # walked down a tree in NumPy, against averaging it


class NodeMeans(NamedTuple):
    """One entry a node: how many rows reach it, and their mean leaf values."""

    counts: Floats
    values: Floats


def node_means(trees: Sequence[Tree], background: Floats | None) -> Iterator[NodeMeans]:
    """By the trees' own counts, or else the background rows', or else half to each side."""
    average: Callable[..., tuple[Floats, Floats]] = means_plainly
    if is_worth_compiling(trees, _AS_DEAR_AS_ROWS):
        from pyrf_structure.forest.node_means_kernel import means as average
    uncounted = [tree for tree in trees if tree.node_counts is None]
    reached = iter(() if background is None else find_leaves(uncounted, background))
    for tree in trees:
        if tree.node_counts is not None:
            in_leaves = tree.node_counts
        elif background is not None:
            in_leaves = np.bincount(next(reached), minlength=tree.n_nodes).astype(np.float64)
        else:
            in_leaves = 0.5 ** tree.depth.clip(max=500)
        weights = np.where(tree.is_leaf, np.where(in_leaves > 0, in_leaves, _TRACE), 0)
        yield NodeMeans(*average(tree.left, tree.right, weights, tree.value))


def means_plainly(
    left: Ints, right: Ints, weights: Floats, leaf_values: Floats
) -> tuple[Floats, Floats]:
    counts, means = weights.copy(), leaf_values.copy()
    levels = [np.flatnonzero(left[:1] >= 0)]
    while len(children := np.append(left[levels[-1]], right[levels[-1]])):
        levels.append(children[left[children] >= 0])
    for nodes in reversed(levels):
        first, second = left[nodes], right[nodes]
        counts[nodes] = counts[first] + counts[second]
        share = (counts[second] / counts[nodes])[:, None]
        means[nodes] = means[first] + share * (means[second] - means[first])
    return counts, means
