"""Check whether a table is the one that the trees were grown on, row for row.

In-bag counts go by position, so out-of-bag results are wrong for any other table or order.
"""

import numpy as np

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.cautions import warn
from pyrf_structure._support.survival import hazard_steps, summed_hazards
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.predicting import forest_outputs, out_of_bag_means
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.inputs.cases import Cases
from pyrf_structure.inputs.readers.r.ranger import CORRECTED_IMPURITY
from pyrf_structure.inputs.readers.verify.training_rows import account_for_splits, are_training_rows

MOST_CHECKED_TREES = 20

_LEAST_SHARE_REACHED = 0.97  # where values tie, randomForest itself leaves a few leaves empty
_MOST_REACHED_BY_CHANCE = 0.92
_LEAST_SHARE_OF_MEANS = 0.9
_LEAST_SHARE_OF_VOTES = 0.99


def in_bag_counts_for(forest: Forest, cases: Cases) -> Ints | None:
    """In-bag counts of shape (n_trees, n_cases), if the cases are the training table, in order."""
    in_bag = _plausible_in_bag_counts(forest, cases)
    if in_bag is None:
        return None
    trees = forest.trees[:MOST_CHECKED_TREES]
    permuted = np.random.default_rng(0).permutation(in_bag[: len(trees)], axis=1)
    order_matters = _share_of_leaves_reached(forest, cases, permuted) < _MOST_REACHED_BY_CHANCE
    if order_matters and trees[0].node_counts is None:
        return in_bag
    # Stronger evidence: the rows reproduce the leaves, or else the thresholds.
    is_reproduced = [
        _reproduces_tree(forest, tree, leaves, counts, cases)
        for tree, counts, leaves in zip(trees, in_bag, find_leaves(trees, cases.rows), strict=False)
    ]
    if np.mean(is_reproduced) > 0.5:
        return in_bag
    fits_splits = are_training_rows(trees, cases.rows, in_bag > 0, no_variables(forest), seed=0)
    return in_bag if fits_splits else None


def require_in_bag_counts(forest: Forest, cases: Cases, purpose: str) -> Ints:
    """Like ``in_bag_counts_for``, but raise an error that begins with ``purpose`` for None."""
    if forest._is_refitted:
        raise InputError(f"{purpose} needs out-of-bag rows, and refitted trees have none.")
    if forest.in_bag is None:
        raise InputError(
            f"{purpose} needs the rows that each tree was grown on, which this model does not keep"
            f"{how_to_keep_in_bag_counts(forest)}; leave it out."
        )
    if (in_bag := in_bag_counts_for(forest, cases)) is not None:
        return in_bag
    if reason := why_trees_show_no_rows(forest):
        raise InputError(f"{purpose} needs each tree's own rows, but {reason}.")
    in_bag, trees = _plausible_in_bag_counts(forest, cases), forest.trees[:MOST_CHECKED_TREES]
    has_counts, none = trees[0].node_counts is not None, no_variables(forest)
    if in_bag is None or has_counts or not account_for_splits(trees, cases.rows, in_bag > 0, none):
        raise InputError(
            f"{purpose} needs X to be the {forest.in_bag.shape[1]:,} training rows, unchanged and "
            "in their order, and the trees do not fit these; give those."
        )
    warn(f"{purpose} takes X to be in its training order; its rows are too alike to check that.")
    return in_bag


def shows_training_rows(forest: Forest, cases: Cases) -> bool:
    """Whether the trees show the cases to hold their training rows, in any order."""
    if in_bag_counts_for(forest, cases) is not None:
        return True
    trees = forest.trees[:MOST_CHECKED_TREES]
    return are_training_rows(trees, cases.rows, None, no_variables(forest), seed=0)


def why_trees_show_no_rows(forest: Forest) -> str | None:
    if forest.options.get("importance") != CORRECTED_IMPURITY:
        return None
    return (
        f"with importance='{CORRECTED_IMPURITY}' ranger chooses some splits on permuted columns, "
        "so the trees cannot show which rows they saw; fit again without it, as ranger advises "
        "for predicting"
    )


def how_to_keep_in_bag_counts(forest: Forest) -> str:
    return " (it would with keep.inbag=TRUE)" if forest.source in ("randomForest", "ranger") else ""


def outputs_when_unseen(forest: Forest, cases: Cases, *, has_in_bag_counts: bool) -> Floats:
    """The forest's outputs: out of bag, for rows that ``in_bag_counts_for`` accepted."""
    output = forest.output
    if not has_in_bag_counts:
        return output.within_range(forest_outputs(forest, cases.rows))
    is_out = np.asarray(forest.in_bag).take(cases.positions, axis=1) == 0
    means = out_of_bag_means(forest, cases.rows, is_out | ~is_out.any(axis=0))
    return output.within_range(output.of_total(means, n_trees=1))


def _plausible_in_bag_counts(forest: Forest, cases: Cases) -> Ints | None:
    """The counts, if nearly every leaf holds an in-bag row. In another order, many would not."""
    if forest._is_refitted or forest.in_bag is None or forest.in_bag.shape[1] != cases.n_given:
        return None
    in_bag = forest.in_bag.take(cases.positions, axis=1)
    reached = _share_of_leaves_reached(forest, cases, in_bag)
    return in_bag if reached >= _LEAST_SHARE_REACHED else None


def _share_of_leaves_reached(forest: Forest, cases: Cases, in_bag: Ints) -> float:
    trees = forest.trees[:MOST_CHECKED_TREES]
    is_reached = [
        np.bincount(leaves, counts, tree.n_nodes)[tree.is_leaf] > 0
        for tree, counts, leaves in zip(trees, in_bag, find_leaves(trees, cases.rows), strict=False)
    ]
    return float(np.concatenate(is_reached).mean())


def _reproduces_tree(forest: Forest, tree: Tree, leaves: Ints, in_bag: Ints, cases: Cases) -> bool:
    """Whether the in-bag rows give the tree's counts, or else its leaves' values."""
    counts = np.bincount(leaves, in_bag, tree.n_nodes)
    if tree.node_counts is not None and (counts == tree.node_counts)[tree.is_leaf].all():
        return True
    if cases.survival is not None and forest.aggregation.horizon is None:
        # By its version, ranger sums the hazard over all times or over those of the events.
        times, events = cases.survival.T
        for time_points in (np.unique(times), np.unique(times[events == 1])):
            steps = hazard_steps(cases.survival, leaves, in_bag, time_points, tree.n_nodes)
            is_same = np.isclose(summed_hazards(steps), tree.value[:, 0], rtol=1e-9, atol=0)[
                counts > 0
            ]
            if is_same.mean() >= _LEAST_SHARE_OF_MEANS:
                return True
    if cases.target is None:
        return False
    sums = np.zeros(tree.value.shape)
    np.add.at(sums, leaves, in_bag[:, None] * forest.output.outputs_for(cases.target))
    means: Floats = sums[counts > 0] / counts[counts > 0, None]
    values = tree.value[counts > 0]
    if forest.aggregation.kind == "vote":
        is_majority = (means * values).sum(axis=1) == means.max(axis=1)
        return bool(is_majority.mean() >= _LEAST_SHARE_OF_VOTES)
    is_mean = np.isclose(means, values, rtol=1e-9, atol=0).all(axis=1)
    return bool(is_mean.mean() >= _LEAST_SHARE_OF_MEANS)


def no_variables(forest: Forest) -> Bools:
    """An empty mask of variables, for a check of the splits that leaves none out."""
    return np.zeros(len(forest.features), dtype=bool)
