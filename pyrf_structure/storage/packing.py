"""A forest's trees as a few long arrays, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Ints
from pyrf_structure._support.limits import check_forest_size
from pyrf_structure.forest import Tree
from pyrf_structure.storage.schema import NODE_ARRAYS

Arrays = dict[str, NDArray[Any]]


def pack_trees(trees: Sequence[Tree]) -> Arrays:
    packed = {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in NODE_ARRAYS}
    counts = [tree.node_counts for tree in trees if tree.node_counts is not None]
    return packed | {
        "n_nodes": np.array([tree.n_nodes for tree in trees]),
        "category_shapes": np.array([tree.left_categories.shape for tree in trees]),
        "left_categories": np.concatenate([tree.left_categories.ravel() for tree in trees]),
        "has_counts": np.array([tree.node_counts is not None for tree in trees]),
        "node_counts": np.concatenate([np.empty(0), *counts]),
    }


def unpack_trees(packed: Arrays) -> tuple[Tree, ...]:
    sizes, shapes, has_counts = packed["n_nodes"], packed["category_shapes"], packed["has_counts"]
    check_forest_size(len(sizes), int(sizes.sum()))
    by_tree = {name: _split(packed[name], sizes) for name in NODE_ARRAYS}
    categories = _split(packed["left_categories"], shapes.prod(axis=1))
    counts = _split(packed["node_counts"], sizes * has_counts)
    return tuple(
        Tree(
            **{name: by_tree[name][index] for name in NODE_ARRAYS},
            left_categories=categories[index].reshape(shapes[index]),
            node_counts=counts[index] if has_counts[index] else None,
        )
        for index in range(len(sizes))
    )


def _split(array: NDArray[Any], lengths: Ints) -> list[NDArray[Any]]:
    return np.split(array, np.cumsum(lengths)[:-1])
