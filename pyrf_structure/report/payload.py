"""The numbers that the report's script draws, within a bound on the size of the file."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.analysis import Analysis
from pyrf_structure.analysis.views import Cut, Map, cuts_up_to, map_of, merges_among
from pyrf_structure.comparisons.dissimilarities import COMBINED
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.describing import describe_leaves, split_in_words
from pyrf_structure.forest.restating import in_users_terms
from pyrf_structure.plot.geometry import evenly_spaced, lay_out_dendrogram, subtree_sizes
from pyrf_structure.plot.style import PALETTE

_MOST_DRAWN_TREES = 300
_MOST_DRAWN_NODES = 240_000
_MOST_CLUSTERS_ON_OFFER = 8


def build_payload(analysis: Analysis) -> dict[str, Any]:
    forest, evaluation = analysis.forest, analysis.evaluation
    cuts = cuts_up_to(analysis, _MOST_CLUSTERS_ON_OFFER)
    shown = _trees_to_draw(analysis, cuts.values())
    names = [COMBINED, *analysis.dissimilarities.names]
    texts: dict[str, int] = {}
    budget = _MOST_DRAWN_NODES // len(shown)
    restated = in_users_terms(forest.subset(shown))
    trees = [_describe_tree(restated, tree, budget, texts) for tree in restated.trees]
    summary_tree = None
    if evaluation is not None:
        summary = in_users_terms(evaluation.summary_tree)
        summary_tree = _describe_tree(summary, summary.trees[0], _MOST_DRAWN_NODES, texts)
    return {
        "nTrees": len(forest),
        "shown": shown.tolist(),
        "merges": merges_among(analysis, shown),
        "views": {name: _describe_map(map_of(analysis, name, shown)) for name in names},
        "viewNames": names,
        "k": analysis.clustering.n_clusters,
        "cuts": {k: _describe_cut(cut, shown) for k, cut in cuts.items()},
        "palette": PALETTE,
        "variables": restated.feature_names,
        "trees": trees,
        "summaryTree": summary_tree,
        "texts": list(texts),
    }


def _trees_to_draw(analysis: Analysis, cuts: Iterable[Cut]) -> Ints:
    """The centre trees and evenly spaced others, in the dendrogram's order."""
    order = lay_out_dendrogram(analysis.clustering).order
    is_shown = np.zeros(len(order), dtype=bool)
    is_shown[order[evenly_spaced(len(order), _MOST_DRAWN_TREES)]] = True
    for cut in cuts:
        is_shown[cut.centers[:_MOST_DRAWN_TREES]] = True
    return order[is_shown[order]]


def _describe_cut(cut: Cut, shown: Ints) -> dict[str, Any]:
    return {
        "labels": cut.labels[shown].tolist(),
        "centers": cut.centers.tolist(),
        "sizes": np.bincount(cut.labels).tolist(),
    }


def _describe_map(view: Map) -> dict[str, Any]:
    return {
        "distances": _packed(view.distances),
        "x": _packed(view.points[:, 0]),
        "y": _packed(view.points[:, 1]),
        "share": view.share_shown,
    }


def _packed(values: Floats) -> str:
    return b64encode(values.astype("<f4").tobytes()).decode()


def _describe_tree(
    forest: Forest, tree: Tree, budget: int, texts: dict[str, int]
) -> dict[str, Any]:
    """Nodes level by level, so that the k-th split's children are nodes 2k + 1 and 2k + 2.

    ``variable`` is -1 for a leaf, and -2 for a branch that was left out to stay within budget.
    """
    deepest = np.flatnonzero(np.cumsum(np.bincount(tree.depth)) <= max(budget, 1)).max()
    leaves, sizes = describe_leaves(forest, tree), subtree_sizes(tree)
    nodes, variables, words = [0], [], []
    for node in nodes:
        if tree.left[node] < 0:
            variable, text = -1, leaves[node]
        elif tree.depth[node] == deepest:
            variable, text = -2, f"{sizes[node]:,} nodes left out"
        else:
            variable, text = int(tree.feature[node]), split_in_words(forest, tree, node, 12)
            nodes += [tree.left[node], tree.right[node]]
        variables.append(variable)
        words.append(texts.setdefault(text, len(texts)))
    return {"variable": variables, "text": words, "nodes": tree.n_nodes, "depth": tree.max_depth}
