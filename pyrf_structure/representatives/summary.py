"""One small tree, grown on the forest's answers instead of the data's."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints, number_marked
from pyrf_structure._support.libraries import require_room
from pyrf_structure.errors import check_count, check_seed
from pyrf_structure.forest import Aggregation, FitSummary, Forest, Tree
from pyrf_structure.forest.ancestry import reachable
from pyrf_structure.forest.conventions import distilled_source
from pyrf_structure.forest.doubts import checked_rows
from pyrf_structure.forest.features import rank_levels
from pyrf_structure.forest.forest import require_forest
from pyrf_structure.forest.output import Decisions
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.representatives.probes import make_probes, split_rows

MAX_LEAVES = 8

_LEAST_SHARE = 0.01  # of the rows, for a leaf to be worth reading
_LARGEST = 1e32  # scikit-learn adds up each column in float32


def summary_tree(forest: Forest, X: Any, max_leaves: int = MAX_LEAVES, *, seed: int = 0) -> Forest:
    """Distil the forest into one small tree.

    Parameters
    ----------
    forest : Forest
        The forest whose answers the tree learns.
    X : DataFrame or array
        The training rows, without targets. A quarter of them is held out from the distilling.
    max_leaves : int, default 8
        The most leaves that the tree may have.
    seed : int, default 0
        Fixes the held-out rows, and those on which the forest is asked.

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
    require_forest(forest)
    check_count("max_leaves", max_leaves, minimum=2)
    rng, rows = np.random.default_rng(check_seed(seed)), checked_rows(forest, X)
    growing, checking = split_rows(len(rows), rng)
    return distill(forest, rows[growing], rows[checking], max_leaves, rng)


def distill(
    forest: Forest, rows: Floats, held_out: Floats, max_leaves: int, rng: np.random.Generator
) -> Forest:
    probes = make_probes(forest, rows, rng)
    answers = forest.output.outputs_for(forest_decisions(forest, probes))
    small = replace(
        forest,
        trees=(_grow(forest, probes, answers, max_leaves),),
        aggregation=Aggregation(),
        source=distilled_source(forest.source),
        tree_ids=None,
        fit_summary=FitSummary(),
        _bags=None,
        _r_model=None,
        _witnesses=(),
    )
    reference = forest_decisions(forest, held_out)
    reached = forest.output.fidelity(forest_decisions(small, held_out), reference)
    note = f"Distilled from the forest; fidelity is {reached:.3f} on {len(held_out)} other rows."
    return replace(small, notes=(*forest.notes, note), options={"fidelity": reached})


def _grow(forest: Forest, probes: Floats, answers: Floats, max_leaves: int) -> Tree:
    require_room("sklearn")
    from sklearn.tree import DecisionTreeRegressor

    columns, ranks = probes.clip(-_LARGEST, _LARGEST), {}
    for index, feature in enumerate(forest.features):
        if feature.levels:
            known = ~np.isnan(probes[:, index])
            codes = probes[known, index].astype(np.intp).clip(max=len(feature.levels))
            ranks[index] = rank_levels(codes, answers[known], len(feature.levels) + 1)
            columns[known, index] = ranks[index][codes]
    # On one-hot answers, squared error is the Gini impurity.
    model = DecisionTreeRegressor(
        max_leaf_nodes=max_leaves, min_samples_leaf=_LEAST_SHARE, random_state=0
    )
    # Its sums lose all precision on answers that are tiny, or far from 0.
    shift, scale = forest.output.center_and_spread(answers)
    nodes = model.fit(columns, (answers - shift) / scale).tree_
    value, left = shift + scale * nodes.value[:, :, 0], nodes.children_left.copy()
    without_cutoffs = replace(forest.output, aggregation=Aggregation())
    _drop_idle_splits(left, nodes.children_right, without_cutoffs.decisions(value))
    kept, number = reachable(left, nodes.children_right)
    by_set = [node for node in kept if left[node] >= 0 and nodes.feature[node] in ranks]
    width = max(map(len, ranks.values()), default=1)
    sets = np.zeros((len(by_set), width), dtype=bool)
    for row, node in enumerate(by_set):
        level_ranks = ranks[nodes.feature[node]]
        sets[row] = (
            np.pad(level_ranks, (0, width - len(level_ranks)), mode="edge") <= nodes.threshold[node]
        )
    is_by_set = np.isin(kept, by_set)
    return Tree(
        left=number[left[kept]],
        right=np.where(left[kept] < 0, -1, number[nodes.children_right[kept]]),
        feature=nodes.feature[kept],
        threshold=nodes.threshold[kept],
        value=value[kept],
        missing_left=nodes.missing_go_to_left[kept],
        category_row=number_marked(is_by_set),
        left_categories=sets,
    )


def _drop_idle_splits(left: Ints, right: Ints, decisions: Decisions) -> None:
    """A split between two leaves that decide alike changes no answer."""
    for node in reversed(np.flatnonzero(left >= 0)):
        a, b = left[node], right[node]
        if left[a] < 0 and left[b] < 0 and decisions[a] == decisions[b]:
            left[node] = -1
