"""Sending encoded rows down trees."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.compiled import numba_is_available
from pyrf_structure.forest.tree import Surrogates, Tree

# With fewer walks than this, NumPy is done sooner than numba is loaded.
_WALKS_WORTH_COMPILING = 50_000
_WALKS_WORTH_COMPILING_IF_SMALL, _MOST_NODES_IF_SMALL = 5_000_000, 5_000
_KERNELS = "pyrf_structure.forest.traversal_kernel"


def goes_left(tree: Tree, nodes: Ints, values: Floats) -> Bools:
    """Whether each value goes left at the split beside it."""
    missing = np.isnan(values)
    left = values <= tree.threshold[nodes]
    if len(tree.left_categories):
        rows = tree.category_row[nodes]
        by_set = np.flatnonzero((rows >= 0) & ~missing)
        last = tree.left_categories.shape[1] - 1
        given = values[by_set]
        codes = np.where((given < 0) | (given > last), last, given).astype(np.intp)
        left[by_set] = tree.left_categories[rows[by_set], codes]
    return np.where(missing, tree.missing_left[nodes], left)


def left_levels(tree: Tree, node: int, n_levels: int) -> Bools:
    """Which levels of a categorical variable go left, be the split a set or a threshold."""
    return goes_left(tree, np.full(n_levels, node), np.arange(n_levels, dtype=np.float64))


def is_worth_compiling(trees: Sequence[Tree], n_rows: int) -> bool:
    is_small = sum(tree.n_nodes for tree in trees) <= _MOST_NODES_IF_SMALL
    enough = _WALKS_WORTH_COMPILING_IF_SMALL if is_small else _WALKS_WORTH_COMPILING
    return len(trees) * n_rows >= enough and numba_is_available()


def is_worth_parting(trees: Sequence[Tree], n_rows: int) -> bool:
    """For the kernels that part rows split by split, which know no surrogates."""
    return is_worth_compiling(trees, n_rows) and all(tree.surrogates is None for tree in trees)


def find_leaves(trees: Sequence[Tree], rows: Floats) -> Iterator[Ints]:
    """Yield, tree by tree, the leaf that each encoded row reaches, or the split where it stays."""
    if _KERNELS not in sys.modules and not is_worth_compiling(trees, len(rows)):
        return (_walk_by_level(tree, rows) for tree in trees)
    from pyrf_structure.forest.traversal_kernel import columns_for, walk

    columns = columns_for(trees, rows)
    return (walk(tree, columns) for tree in trees)


def leaf_values(trees: Sequence[Tree], rows: Floats) -> Iterator[Floats]:
    """Yield, tree by tree, leaf values of shape (n_rows, n_outputs)."""
    for tree, leaves in zip(trees, find_leaves(trees, rows), strict=True):
        yield tree.value.take(leaves, axis=0)


def add_values(total: Floats, tree: Tree, leaves: Ints) -> None:
    """Add to each row's total the value of its leaf."""
    if _KERNELS in sys.modules:
        from pyrf_structure.forest.traversal_kernel import add_rows

        add_rows(total, tree.value, leaves)
    else:
        total += tree.value.take(leaves, axis=0)


def _walk_by_level(tree: Tree, rows: Floats) -> Ints:
    if tree.surrogates is not None:
        return _follow_tests(tree.surrogates, rows)
    reached = np.zeros(len(rows), dtype=np.int32)
    moving = np.arange(len(rows))
    while len(moving := moving[tree.left[reached[moving]] >= 0]):
        nodes = reached[moving]
        left = goes_left(tree, nodes, rows[moving, tree.feature[nodes]])
        reached[moving] = np.where(left, tree.left[nodes], tree.right[nodes])
    return reached


def _follow_tests(surrogates: Surrogates, rows: Floats) -> Ints:
    tests, onward = surrogates
    at, moving = np.zeros(len(rows), dtype=np.int32), np.arange(len(rows))
    while len(moving := moving[at[moving] >= 0]):
        asked = at[moving]
        left = goes_left(tests, asked, rows[moving, tests.feature[asked]])
        at[moving] = onward[asked, np.where(left, 0, 1)]
    return ~at
