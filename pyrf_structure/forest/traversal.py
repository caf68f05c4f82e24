"""Sending encoded rows down trees: as they are, or with some variables permuted.

Small jobs run in NumPy. Large ones use the compiled twins in ``kernels``.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.compiled import numba_is_available
from pyrf_structure.forest.tree import Surrogates, Tree, values_at, variables_read

# With fewer walks than this, NumPy is done sooner than numba is loaded.
_WALKS_WORTH_COMPILING = 50_000
_WALKS_WORTH_COMPILING_IF_SMALL, _MOST_NODES_IF_SMALL = 5_000_000, 5_000
_ROWS_OF_OVERHEAD = 500  # what NumPy spends on a deep tree, however few rows there are

_MOST_NODES_ASKED_OF_ALL = 41

_TRACE = 1e-12  # of a row in every leaf, so that a branch which no row reaches still has a mean
_AS_DEAR_AS_ROWS = 2_500  # walked down a tree in NumPy, against averaging it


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


def are_small(trees: Sequence[Tree]) -> bool:
    return sum(tree.n_nodes for tree in trees) <= _MOST_NODES_IF_SMALL


def is_worth_compiling(trees: Sequence[Tree], n_rows: int) -> bool:
    enough = _WALKS_WORTH_COMPILING_IF_SMALL if are_small(trees) else _WALKS_WORTH_COMPILING
    return len(trees) * (n_rows + _ROWS_OF_OVERHEAD) >= enough and numba_is_available()


def use_compiled_kernel(trees: Sequence[Tree], n_rows: int) -> bool:
    """For the kernels that divide lists of rows at each split, and cannot follow surrogates."""
    return is_worth_compiling(trees, n_rows) and all(tree.surrogates is None for tree in trees)


def find_leaves(trees: Sequence[Tree], rows: Floats) -> Iterator[Ints]:
    """Yield, tree by tree, the leaf that each encoded row reaches, or the split where it stays."""
    if not is_worth_compiling(trees, len(rows)):
        return (_walk_by_level(tree, rows) for tree in trees)
    from pyrf_structure.forest.kernels import columns_for, walk

    columns = columns_for(trees, rows)
    return (walk(tree, columns) for tree in trees)


def leaf_values(trees: Sequence[Tree], rows: Floats) -> Iterator[Floats]:
    """Yield, tree by tree, leaf values of shape (n_rows, n_outputs)."""
    for tree, leaves in zip(trees, find_leaves(trees, rows), strict=True):
        yield values_at(tree, leaves)


def value_adder(trees: Sequence[Tree], n_rows: int) -> Callable[[Floats, Tree, Ints], None]:
    """A function that adds to each row's total the values of its leaf in one of these trees."""
    if not is_worth_compiling(trees, n_rows):
        return _add_values_numpy
    from pyrf_structure.forest.kernels import add_values

    return add_values


def _add_values_numpy(total: Floats, tree: Tree, leaves: Ints) -> None:
    total += values_at(tree, leaves)


def _walk_by_level(tree: Tree, rows: Floats) -> Ints:
    if tree.surrogates is not None:
        return _follow_tests(tree.surrogates, rows)
    if tree.n_nodes <= _MOST_NODES_ASKED_OF_ALL and not len(tree.left_categories):
        return _ask_every_split(tree, rows)
    return descend(tree, rows, np.zeros(len(rows), dtype=np.int32))


def descend(tree: Tree, rows: Floats, starts: Ints) -> Ints:
    """The leaf that each row reaches from its own starting node, without surrogate splits."""
    reached, moving = starts.copy(), np.arange(len(rows))
    while len(moving := moving[tree.left[reached[moving]] >= 0]):
        nodes = reached[moving]
        left = goes_left(tree, nodes, rows[moving, tree.feature[nodes]])
        reached[moving] = np.where(left, tree.left[nodes], tree.right[nodes])
    return reached


def _ask_every_split(tree: Tree, rows: Floats) -> Ints:
    """With few splits, that is quicker than finding out which rows reach each."""
    reached = np.zeros(len(rows), dtype=np.int32)
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        values, threshold = rows[:, tree.feature[node]], tree.threshold[node]
        left = ~(values > threshold) if tree.missing_left[node] else values <= threshold
        onward = (tree.right[node] - node) + left * (tree.left[node] - tree.right[node])
        reached += (reached == node) * onward
    return reached


def _follow_tests(surrogates: Surrogates, rows: Floats) -> Ints:
    tests, onward = surrogates
    at, moving = np.zeros(len(rows), dtype=np.int32), np.arange(len(rows))
    while len(moving := moving[at[moving] >= 0]):
        asked = at[moving]
        left = goes_left(tests, asked, rows[moving, tests.feature[asked]])
        at[moving] = onward[asked, np.where(left, 0, 1)]
    return ~at


class NodeMeans(NamedTuple):
    """One entry a node: how many rows reach it, and their mean leaf values."""

    counts: Floats
    values: Floats


def node_means(trees: Sequence[Tree], background: Floats | None) -> Iterator[NodeMeans]:
    """By the trees' own counts, or else the background rows', or else half to each side."""
    average: Callable[..., tuple[Floats, Floats]] = node_means_numpy
    if is_worth_compiling(trees, _AS_DEAR_AS_ROWS):
        from pyrf_structure.forest.kernels import node_means_compiled as average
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


def node_means_numpy(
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


def permutation_deltas(
    trees: Sequence[Tree], rows: Floats, is_used: Bools, donors: Ints, *, compiled: bool
) -> Callable[[Ints], tuple[Floats, Floats]]:
    """The walk behind every permutation importance, as a function of the sets to permute.

    The sets number the variables that are permuted together, with -1 for those left alone.
    ``donors``, of shape (n_repeats, n_rows), are the rows that they take their values from.
    ``is_used`` has shape (n_trees, n_rows).
    """
    if not compiled:
        return partial(permutation_deltas_numpy, trees, rows, is_used, donors)
    from pyrf_structure.forest.kernels import CompiledPermutation

    return CompiledPermutation(trees, rows, is_used, donors)


def permutation_deltas_numpy(
    trees: Sequence[Tree], rows: Floats, is_used: Bools, donors: Ints, sets: Ints
) -> tuple[Floats, Floats]:
    """Each row's summed leaf values, and by set and repeat what permuting adds to them."""
    totals = np.zeros((len(rows), trees[0]._values.shape[1]))
    deltas = np.zeros((sets.max() + 1, len(donors), *totals.shape))
    for tree, chosen in zip(trees, map(np.flatnonzero, is_used), strict=True):
        values = values_at(tree, next(find_leaves([tree], rows[chosen])))
        totals[chosen] += values
        for number in np.setdiff1d(sets[variables_read(tree)], [-1]):
            versions = np.where(sets == number, rows[donors[:, chosen]], rows[chosen])
            leaves = next(find_leaves([tree], versions.reshape(-1, rows.shape[1])))
            deltas[number][:, chosen] += values_at(tree, leaves.reshape(len(donors), -1)) - values
    return totals, deltas
