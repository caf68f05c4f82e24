"""How much nearer each tree is to its own cluster than to the next."""

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints


def silhouettes(distances: Floats, labels: Ints) -> Floats:
    """Each tree's silhouette width; 0 for a tree alone in its cluster, or with no other cluster."""
    members = labels[:, None] == np.unique(labels)
    sizes, sums = members.sum(axis=0), distances @ members
    n_others = members @ sizes - 1
    if len(sizes) == 1:
        return np.zeros(len(labels))
    within = sums[members] / np.maximum(n_others, 1)
    nearest = np.where(members, np.inf, sums / sizes).min(axis=1)
    scale = np.maximum(within, nearest)
    is_defined = (n_others > 0) & (scale > 0)
    return np.divide(nearest - within, scale, out=np.zeros(len(labels)), where=is_defined)
