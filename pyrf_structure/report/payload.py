"""The numbers that the report's script draws, within a bound on the size of the file."""

from base64 import b64encode
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.analysis import Analysis
from pyrf_structure.clustering.cluster import find_center
from pyrf_structure.clustering.linkage import cut
from pyrf_structure.clustering.mds import classical_mds, share_shown
from pyrf_structure.comparisons import Dissimilarities
from pyrf_structure.comparisons.dissimilarities import COMBINED
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.describing import describe_leaves, describe_split
from pyrf_structure.plot.geometry import evenly_spaced, lay_out_dendrogram, subtree_sizes
from pyrf_structure.plot.style import PALETTE

MOST_TREES = 300

_MOST_NODES = 240_000
_MOST_CLUSTERS = 8


def build_payload(analysis: Analysis) -> dict[str, Any]:
    distances, clustering, forest = analysis.dissimilarities, analysis.clustering, analysis.forest
    cuts = _cuts(analysis)
    layout = lay_out_dendrogram(clustering)
    is_shown = np.zeros(len(forest), dtype=bool)
    is_shown[layout.order[evenly_spaced(len(forest), MOST_TREES)]] = True
    is_shown[np.concatenate([centers[:MOST_TREES] for _, centers in cuts.values()])] = True
    shown = layout.order[is_shown[layout.order]]
    texts: dict[str, int] = {}
    budget = _MOST_NODES // len(shown)
    trees = [_describe_tree(forest, forest.trees[index], budget, texts) for index in shown]
    summary = analysis.evaluation.summary_tree if analysis.evaluation else None
    summary_tree = summary and _describe_tree(summary, summary.trees[0], _MOST_NODES, texts)
    # The dendrogram of a sample: only merges with shown trees on both sides.
    has_shown = np.append(is_shown, np.zeros(len(clustering.merges), dtype=bool))
    position = np.zeros(len(has_shown), dtype=np.intp)
    position[shown] = np.arange(len(shown))
    merges: list[tuple[int, int, float]] = []
    for node, (a, b) in enumerate(clustering.merges[:, :2].astype(np.intp), len(forest)):
        has_shown[node], position[node] = (
            has_shown[a] | has_shown[b],
            position[a if has_shown[a] else b],
        )
        if has_shown[a] and has_shown[b]:
            position[node] = len(shown) + len(merges)
            merges.append(
                (int(position[a]), int(position[b]), clustering.merges[node - len(forest), 2])
            )
    return {
        "nTrees": len(forest),
        "shown": shown.tolist(),
        "merges": merges,
        "views": {name: _view(analysis, name, shown) for name in (COMBINED, *distances.names)},
        "viewNames": [COMBINED, *distances.names],
        "k": clustering.n_clusters,
        "cuts": {
            k: {
                "labels": labels[shown].tolist(),
                "centers": centers.tolist(),
                "sizes": np.bincount(labels).tolist(),
            }
            for k, (labels, centers) in cuts.items()
        },
        "palette": PALETTE,
        "variables": forest.feature_names,
        "trees": trees,
        "summaryTree": summary_tree,
        "texts": list(texts),
    }


def _cuts(analysis: Analysis) -> dict[int, tuple[Ints, Ints]]:
    """Labels and centre trees for each K on offer. The one asked for is as it was computed."""
    clustering, cuts = analysis.clustering, {}
    known = {
        np.flatnonzero(clustering.labels == label).tobytes(): center
        for label, center in enumerate(clustering.centers)
    }
    for k in range(1, min(_MOST_CLUSTERS, len(clustering.labels)) + 1):
        labels = cut(clustering.merges, k)
        cuts[k] = labels, _centers(analysis.dissimilarities, labels, known)
    return cuts | {clustering.n_clusters: (clustering.labels, clustering.centers)}


def _centers(distances: Dissimilarities, labels: Ints, known: dict[bytes, int]) -> Ints:
    """From one K to the next only one cluster changes, so the others' centres are kept."""
    groups = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    for members in groups:
        if members.tobytes() not in known:
            known[members.tobytes()] = find_center(distances, members)[0]
    return np.array([known[members.tobytes()] for members in groups])


def _view(analysis: Analysis, name: str, shown: Ints) -> dict[str, Any]:
    matrix = analysis.dissimilarities.matrix(name, shown)
    condensed = squareform(matrix, checks=False)
    if name == COMBINED:
        points, share = analysis.clustering.coordinates[shown], analysis.clustering.map_share
    else:
        points = classical_mds(matrix)
        share = share_shown(condensed, points)
    return {
        "distances": _packed(condensed),
        "x": _packed(points[:, 0]),
        "y": _packed(points[:, 1]),
        "share": share,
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
            variable, text = int(tree.feature[node]), describe_split(forest, tree, node, 12)
            nodes += [tree.left[node], tree.right[node]]
        variables.append(variable)
        words.append(texts.setdefault(text, len(texts)))
    return {"variable": variables, "text": words, "nodes": tree.n_nodes, "depth": tree.max_depth}
