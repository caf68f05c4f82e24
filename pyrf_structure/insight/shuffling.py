"""Each row's loss when a variable takes its value from other rows."""

from collections.abc import Iterator

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.progress import progress
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.traversal import find_leaves, is_worth_compiling
from pyrf_structure.insight.evidence import Evidence

_CELLS_A_BLOCK = 4_000_000


def shuffled_losses(
    forest: Forest, evidence: Evidence, sets: Ints, donors: Ints
) -> Iterator[tuple[Floats, Floats]]:
    """Block by block, the rows' squared errors as they are and after shuffling.

    ``sets`` numbers the variables that are shuffled together, with -1 for those left alone.
    ``donors`` has shape (n_repeats, n_rows). The second array has shape (rows, sets, repeats).
    """
    rows, n_sets = evidence.cases.restated, int(sets.max()) + 1
    n_rows, width = len(rows), forest.output.n_leaf_values
    is_unseen = evidence.is_unseen
    if is_unseen is None:
        is_unseen = np.ones((len(forest), n_rows), dtype=bool)
    add_changes = add_changes_plainly
    if is_worth_compiling(forest.trees, donors.size * n_sets):
        from pyrf_structure.insight.shuffling_kernel import add_changes
    step = max(_CELLS_A_BLOCK // (n_sets * len(donors) * width), 1)
    for start in progress(range(0, n_rows, step), "Confirming variables"):
        block = np.arange(start, min(start + step, n_rows))
        totals = np.zeros((len(block), width))
        changes = np.zeros((len(block), n_sets, len(donors), width))
        trees = progress(forest.trees, "Shuffling")
        for tree, is_used in zip(trees, is_unseen[:, block], strict=True):
            add_changes(tree, rows, block, is_used, sets, donors, totals, changes)
        n_trees = is_unseen[:, block].sum(axis=0)
        wanted = evidence.outputs[block]
        before = _squared_errors(forest, totals[:, None], n_trees, wanted)
        shuffled = (totals[:, None, None] + changes).reshape(len(block), -1, width)
        after = _squared_errors(forest, shuffled, n_trees, wanted)
        yield before[:, 0], after.reshape(len(block), n_sets, len(donors))


def _squared_errors(forest: Forest, totals: Floats, n_trees: Ints, wanted: Floats) -> Floats:
    """``totals`` has shape (rows, versions of a row, leaf values)."""
    n_rows, n_versions, width = totals.shape
    if not forest.is_boosted:
        totals = totals / n_trees[:, None, None]
    outputs = forest.output.of_total(totals.reshape(-1, width), n_trees=1)
    return ((outputs.reshape(n_rows, n_versions, -1) - wanted[:, None]) ** 2).sum(axis=2)


def add_changes_plainly(
    tree: Tree,
    rows: Floats,
    block: Ints,
    is_used: Bools,
    sets: Ints,
    donors: Ints,
    totals: Floats,
    changes: Floats,
) -> None:
    """Add one tree's leaf values to ``totals``, and what shuffling does to them to ``changes``."""
    chosen = block[is_used]
    values = tree.value[next(find_leaves([tree], rows[chosen]))]
    totals[is_used] += values
    for number in np.setdiff1d(sets[tree.feature[~tree.is_leaf]], [-1]):
        versions = np.where(sets == number, rows[donors[:, chosen].T], rows[chosen, None])
        leaves = next(find_leaves([tree], versions.reshape(-1, rows.shape[1])))
        shuffled = tree.value[leaves.reshape(len(chosen), len(donors))]
        changes[is_used, number] += shuffled - values[:, None]
