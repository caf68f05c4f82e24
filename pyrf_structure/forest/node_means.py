"""What a tree says at its splits: the mean of the leaves below, weighted by their rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure.forest.ancestry import sum_over_subtree
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.forest.tree import Tree

_TRACE = 1e-12  # of a row in every leaf, so that a branch which no row reaches still has a mean


class NodeMeans(NamedTuple):
    """One entry a node: how many rows reach it, and their mean leaf values."""

    counts: Floats
    values: Floats


def node_means(trees: Sequence[Tree], background: Floats | None) -> Iterator[NodeMeans]:
    """By the trees' own counts, or else the background rows', or else half to each side."""
    uncounted = [tree for tree in trees if tree.node_counts is None]
    reached = iter(() if background is None else find_leaves(uncounted, background))
    for tree in trees:
        if tree.node_counts is not None:
            in_leaves = tree.node_counts
        elif background is not None:
            in_leaves = np.bincount(next(reached), minlength=tree.n_nodes).astype(np.float64)
        else:
            in_leaves = 0.5 ** tree.depth.clip(max=500)
        weights = np.where(tree.is_leaf, np.where(in_leaves > 0, in_leaves, _TRACE), 0)[:, None]
        sums = sum_over_subtree(tree.parent, np.hstack([weights, weights * tree.value]))
        values = np.where(tree.is_leaf[:, None], tree.value, sums[:, 1:] / sums[:, :1])
        yield NodeMeans(sums[:, 0], values)
