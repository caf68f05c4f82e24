"""Figures of finished results.

Each function draws on ``ax`` if it is given, and returns the matplotlib Figure, to be saved with
``savefig`` as PNG, SVG or PDF. No window is opened.
"""

from pyrf_structure.plot.clusters import cluster_maps, dendrogram, heatmap, mds
from pyrf_structure.plot.experiments import (
    correlations,
    differences,
    group_scores,
    identifiability,
    method_scores,
    score_by_clusters,
    score_by_size,
    t_tests,
)
from pyrf_structure.plot.trees import tree, tree_grid, tree_pair

__all__ = [
    "cluster_maps",
    "correlations",
    "dendrogram",
    "differences",
    "group_scores",
    "heatmap",
    "identifiability",
    "mds",
    "method_scores",
    "score_by_clusters",
    "score_by_size",
    "t_tests",
    "tree",
    "tree_grid",
    "tree_pair",
]
