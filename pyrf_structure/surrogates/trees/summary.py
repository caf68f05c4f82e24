"""Grow one small CART tree on the forest's predictions instead of on the targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints, number_marked
from pyrf_structure.errors import check_count, check_seed, refuse_targets
from pyrf_structure.evidence.splits import shortest_equivalent_threshold
from pyrf_structure.forest import Aggregation, Feature, Forest, Tree
from pyrf_structure.forest.ancestry import sum_over_subtree
from pyrf_structure.forest.encoding.conventions import distilled_source
from pyrf_structure.forest.features import rank_levels
from pyrf_structure.forest.fit_record import NO_FIT_RECORD
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.forest.preprocessing.restating import Restatement
from pyrf_structure.forest.traversal import find_leaves, node_means
from pyrf_structure.inputs.cases import Cases, encode_cases
from pyrf_structure.inputs.readers import read_beside
from pyrf_structure.surrogates.synthetic_rows import SyntheticRows, synthetic_and_spare_rows

MAX_LEAVES = 8

_MOST_VARIABLES = 60
# For a leaf to be worth reading: its share of the rows, and its split's of the variance.
_LEAST_SHARE, _LEAST_GAIN = 0.01, 0.002
_SCALING_ROUNDS, _TINY = 50, 1e-9
_LARGEST = 1e32  # scikit-learn adds up each column in float32


def summary_tree(forest: Any, X: Any, max_leaves: int = MAX_LEAVES, *, seed: int = 0) -> Forest:
    """Distil the forest's values or probabilities into one small tree. Print it to read it.

    Parameters
    ----------
    forest : Forest, object or path
        The forest whose answers the tree learns.
    X : DataFrame or array
        The training rows, without targets. A quarter of them is held out from the distilling.
    max_leaves : int, default 8
        The most leaves that the tree may have.
    seed : int, default 0
        Fixes the held-out rows, and the synthetic rows on which the tree is grown.

    Returns
    -------
    Forest
        Of one tree. Its agreement with the forest on the held-out rows is in
        ``options["fidelity"]``.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=10)
    >>> prs.summary_tree(forest, X, max_leaves=3).trees[0].n_leaves
    3
    """
    forest = read_beside(forest, X)
    refuse_targets(max_leaves, "summary_tree(forest, X, max_leaves=8)")
    check_count("max_leaves", max_leaves, minimum=2)
    synthetic, spare = synthetic_and_spare_rows(forest, encode_cases(forest, X), check_seed(seed))
    return grow_summary(synthetic, spare, max_leaves)


def grow_summary(synthetic: SyntheticRows, spare: Cases, max_leaves: int) -> Forest:
    forest, own = synthetic.forest, synthetic.forest.aggregation
    restatement = Restatement(forest)
    leading = np.isin(restatement.variable_of, synthetic.leading_variables(_MOST_VARIABLES))
    tree = grow_tree(
        forest.features,
        synthetic.rows,
        synthetic.outputs,
        max_leaves,
        variables=np.flatnonzero(leading),
        least_share=_LEAST_SHARE,
        least_gain=_LEAST_GAIN,
    )
    tree = _with_mean_output(tree, synthetic)
    is_scaled = forest.needs_transform or bool(forest.origins)
    small = replace(
        forest,
        trees=(_for_reading(tree, synthetic.real.rows, is_scaled),),
        aggregation=Aggregation(
            cutoff=own.cutoff, threshold=own.threshold, is_risk=own.is_risk, horizon=own.horizon
        ),
        source=distilled_source(forest.source),
        tree_ids=None,
        **NO_FIT_RECORD,
    )
    reference = forest_decisions(forest, spare.rows)
    reached = forest.output.fidelity(forest_decisions(small, spare.rows), reference)
    note = (
        f"Distilled from the forest; fidelity ({forest.output.fidelity_in_words}) is {reached:.3f} "
        f"on {len(spare):,} other rows, where a constant reaches "
        f"{forest.output.constant_fidelity(reference):.3f}."
    )
    names = np.array([feature.name for feature in restatement.features], dtype=object)
    has_missing = np.isnan(synthetic.real.unfilled).any(axis=0)
    options = {
        "fidelity": reached,
        "had_gaps": names[has_missing].tolist(),
        "flags": names[list(synthetic.real.table.flags)].tolist(),
    }
    return replace(small, notes=(*forest.notes, note), options=options)


def _with_mean_output(tree: Tree, synthetic: SyntheticRows) -> Tree:
    """Shift values, or scale each class's odds, to give the forest's mean output on real rows."""
    leaves = next(find_leaves([tree], synthetic.real.rows))
    shares = np.bincount(leaves, minlength=tree.n_nodes) / len(leaves)
    values, wanted = tree.value, synthetic.mean_output
    if synthetic.forest.classes is None:
        return tree.replace(value=values + (wanted - shares @ values))
    values = values + _TINY
    for _ in range(_SCALING_ROUNDS):
        values *= ((wanted + _TINY) / (shares @ values)).clip(0.5, 2)
        values /= values.sum(axis=1, keepdims=True)
    return tree.replace(value=values)


def _for_reading(tree: Tree, rows: Floats, is_scaled: bool) -> Tree:
    """With short thresholds, and the number of rows at each node."""
    thresholds = tree.threshold.copy()
    for node in np.flatnonzero(np.isfinite(thresholds)):
        if not is_scaled:  # or it would be short only in the model's units
            values = rows[:, tree.feature[node]]
            known = np.sort(values[np.isfinite(values)])
            thresholds[node] = shortest_equivalent_threshold(known, thresholds[node])
    in_leaves = np.bincount(next(find_leaves([tree], rows)), minlength=tree.n_nodes)
    return tree.replace(threshold=thresholds, node_counts=sum_over_subtree(tree.parent, in_leaves))


def grow_tree(
    features: Sequence[Feature],
    rows: Floats,
    outputs: Floats,
    max_leaves: int,
    *,
    variables: Ints | None = None,
    least_share: float = 0,
    least_gain: float = 0,
) -> Tree:
    """Grow a CART tree on encoded rows, with categories split as sets.

    It grows best-first by squared error, which on one-hot classes is Gini impurity. Nodes are
    numbered in the order in which they were made.
    """
    from sklearn.tree import DecisionTreeRegressor

    variables = np.arange(len(features)) if variables is None else variables
    columns, ranks = rows[:, variables].clip(-_LARGEST, _LARGEST), {}
    for index, variable in enumerate(variables.tolist()):
        if levels := features[variable].levels:
            known = ~np.isnan(columns[:, index])
            codes = columns[known, index].astype(np.intp).clip(max=len(levels))
            ranks[index] = rank_levels(codes, outputs[known], len(levels) + 1)
            columns[known, index] = ranks[index][codes]
    model = DecisionTreeRegressor(
        max_leaf_nodes=max_leaves,
        min_samples_leaf=least_share or 1,
        min_impurity_decrease=least_gain,
        random_state=0,
    )
    # Its sums lose all precision on outputs that are tiny, or far from 0.
    shift, scale = outputs.mean(axis=0), np.sqrt(outputs.var(axis=0).mean()) or 1.0
    nodes = model.fit(columns, (outputs - shift) / scale).tree_
    is_by_set = (nodes.children_left >= 0) & np.isin(nodes.feature, list(ranks))
    width = max(map(len, ranks.values()), default=1)
    sets = np.zeros((is_by_set.sum(), width), dtype=bool)
    for row, node in enumerate(np.flatnonzero(is_by_set)):
        level_ranks = ranks[nodes.feature[node]]
        padded = np.pad(level_ranks, (0, width - len(level_ranks)), mode="edge")
        sets[row] = padded <= nodes.threshold[node]
    values = shift + scale * nodes.value[:, :, 0]
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        feature=variables[nodes.feature.clip(min=0)],
        threshold=nodes.threshold,
        value=values.clip(outputs.min(axis=0), outputs.max(axis=0)),
        missing_left=nodes.missing_go_to_left,
        category_row=number_marked(is_by_set),
        left_categories=sets,
        node_counts=nodes.n_node_samples,
    )


def first_splits(tree: Tree, n_leaves: int) -> Tree:
    """A tree from ``grow_tree`` as it was when it had so many leaves."""
    n_nodes = min(2 * n_leaves - 1, tree.n_nodes)
    left, right = (np.where(side < n_nodes, side, -1)[:n_nodes] for side in (tree.left, tree.right))
    kept = ("feature", "threshold", "missing_left", "category_row")
    return tree.replace(
        left=left,
        right=right,
        value=next(node_means([tree], None)).values[:n_nodes],
        **{name: getattr(tree, name)[:n_nodes] for name in kept},
    )
