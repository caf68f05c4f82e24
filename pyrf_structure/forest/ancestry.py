"""Sums along the branches of one tree, or of many laid end to end.

Each pass doubles the distance covered, so a tree of depth d costs log2(d) array operations.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Ints, number_marked


def find_parents(left: Ints, right: Ints) -> Ints:
    """Each node's parent; -1 for a root."""
    splits = np.flatnonzero(left >= 0)
    parent = np.full(len(left), -1, dtype=np.intp)
    parent[left[splits]] = splits
    parent[right[splits]] = splits
    return parent


def sum_from_root(parent: Ints, values: NDArray[Any]) -> NDArray[Any]:
    """For each node, the sum of ``values`` over itself and its ancestors."""
    # Index -1 reaches an extra node, above every root, that adds nothing.
    total = np.append(values, values.dtype.type(0))
    jump = np.append(parent, -1)
    while jump.max() >= 0:
        total += total.take(jump)
        jump = jump.take(jump)
    return total[:-1]


def sum_over_subtree(parent: Ints, values: NDArray[Any]) -> NDArray[Any]:
    """For each node, the sum of ``values`` (one entry or row a node) over itself and below."""
    total = values.copy()
    jump = np.append(parent, -1)
    while len(below := np.flatnonzero(jump >= 0)):
        np.add.at(total, jump[below], total[below])
        jump = jump.take(jump)
    return total


def find_depths(parent: Ints) -> Ints:
    return sum_from_root(parent, (parent >= 0).astype(np.int32))


def preorder_positions(left: Ints, right: Ints, parent: Ints) -> Ints:
    """Each node's place when a node is listed first, then its left subtree, then its right."""
    size = sum_over_subtree(parent, np.ones(len(parent), dtype=np.intp))
    splits = left >= 0
    step = (parent >= 0).astype(np.intp)
    step[right[splits]] += size[left[splits]]
    return sum_from_root(parent, step)


def reachable(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """The nodes that the root leads to, and each node's place among them (-1 stays -1)."""
    is_reached, level = np.zeros(len(left) + 1, dtype=bool), np.array([0])
    while len(level := level[~is_reached[level]]):
        is_reached[level] = True
        splits = level[left[level] >= 0]
        level = np.union1d(left[splits], right[splits])
    return np.flatnonzero(is_reached), number_marked(is_reached)
