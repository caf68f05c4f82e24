"""Whether the trees fall into real groups: prediction strength (Tibshirani and Walther, 2005)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure.clustering.linkage import contingency, cut, link
from pyrf_structure.comparisons.dissimilarities import Dissimilarities, require_dissimilarities
from pyrf_structure.errors import check_count, check_seed

THRESHOLD = 0.8
MOST_TREES = 500

_LEAST_TREES_A_CLUSTER = 6
_NEARLY_AS_STRONG = 0.05
_N_HALVINGS = 25


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verdict:
    """The result of ``assess_clusters``.

    Attributes
    ----------
    n_clusters
        The greatest number whose prediction strength reaches 0.8 and is within 0.05 of the
        best; 1 when there is none.
    scores
        One row a number of clusters that was tried: ``n_clusters``, ``prediction_strength`` and
        ``silhouette``. Empty when there are too few trees to tell.
    stability
        For each of the groups found, how well it comes back in random halves of the trees
        (mean Jaccard index).
    n_trees
        How many trees were used: all, or a sample of 500.
    """

    n_clusters: int
    scores: pd.DataFrame
    stability: tuple[float, ...]
    n_trees: int

    def __repr__(self) -> str:
        return f"Verdict({self})"

    def __str__(self) -> str:
        if self.scores.empty:
            return f"too few trees to tell ({self.n_trees}; at least {2 * _LEAST_TREES_A_CLUSTER})"
        scores = self.scores.set_index("n_clusters")
        if self.n_clusters == 1:
            best = scores["prediction_strength"].idxmax()
            strength = np.floor(100 * scores["prediction_strength"][best]) / 100
            return (
                f"no real groups (prediction strength is at best {strength:.2f}, for {best}; "
                f"a real grouping reaches {THRESHOLD})"
            )
        strength, silhouette = scores.loc[self.n_clusters]
        return (
            f"{self.n_clusters} real groups (prediction strength {strength:.2f}, "
            f"silhouette {silhouette:.2f}, least stability {min(self.stability):.2f})"
        )


def assess_clusters(
    dissimilarities: Dissimilarities, *, max_clusters: int = 8, seed: int = 0
) -> Verdict:
    """Say how many real groups the trees fall into. The answer may be one.

    The trees are halved at random and each half is clustered with Ward's linkage. A number of
    clusters is believed when one half's clusters predict which trees of the other half go
    together, for 80% of the pairs in even the worst cluster.

    Examples
    --------
    >>> print(assess_clusters(compare(forest, "prediction", X)))  # doctest: +SKIP
    no real groups (prediction strength is at best 0.54, for 2; a real grouping reaches 0.8)
    """
    require_dissimilarities(dissimilarities)
    most = check_count("max_clusters", max_clusters, minimum=2)
    rng = np.random.default_rng(check_seed(seed))
    trees = sample_indices(dissimilarities.n_trees, MOST_TREES, rng)
    distances = dissimilarities.matrix(trees=trees)
    candidates = range(2, min(most, len(trees) // _LEAST_TREES_A_CLUSTER) + 1)
    merges = _link(distances, "ward")
    scores = pd.DataFrame(
        {
            "n_clusters": np.array(candidates, dtype=np.int64),
            "prediction_strength": _prediction_strengths(distances, candidates, rng),
            "silhouette": [silhouettes(distances, cut(merges, k)).mean() for k in candidates],
        }
    )
    strengths = scores["prediction_strength"]
    # Splitting one of several clear groups can scrape past the threshold; that is no better answer.
    is_believed = (strengths >= THRESHOLD) & (strengths >= strengths.max() - _NEARLY_AS_STRONG)
    n_clusters = int(max(scores["n_clusters"][is_believed], default=1))
    return Verdict(
        n_clusters=n_clusters,
        scores=scores,
        stability=tuple(stabilities(distances, cut(merges, n_clusters), "ward", rng).tolist()),
        n_trees=len(trees),
    )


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


def stabilities(
    distances: Floats, labels: Ints, linkage: str, rng: np.random.Generator, on: str = "distances"
) -> Floats:
    """Each cluster's mean Jaccard index with its best match in random halves (Hennig, 2007).

    NaN for a cluster that no half held two trees of: one tree always agrees with itself.
    """
    n_clusters = labels.max() + 1
    totals, counts = np.zeros(n_clusters), np.zeros(n_clusters)
    for _ in range(2 * _N_HALVINGS):
        half = sample_indices(len(labels), (len(labels) + 1) // 2, rng)
        merges = _link(distances[np.ix_(half, half)], linkage, on)
        table = contingency(labels[half], cut(merges, len(np.unique(labels[half]))))
        sizes = table.sum(axis=1)
        jaccard = (table / (sizes[:, None] + table.sum(axis=0) - table)).max(axis=1)
        seen = np.flatnonzero(sizes > 1)
        totals[seen] += jaccard[seen]
        counts[seen] += 1
    return np.divide(totals, counts, out=np.full(n_clusters, np.nan), where=counts > 0)


def _link(distances: Floats, linkage: str, on: str = "distances") -> Floats:
    return link(squareform(distances, checks=False), linkage, on)


def _prediction_strengths(distances: Floats, candidates: range, rng: np.random.Generator) -> Floats:
    squared = distances**2
    totals = np.zeros(len(candidates))
    for _ in range(_N_HALVINGS if candidates else 0):
        halves = np.array_split(rng.permutation(len(distances)), 2)
        merges = [_link(distances[np.ix_(half, half)], "ward") for half in halves]
        for position, k in enumerate(candidates):
            labels = [cut(own, k) for own in merges]
            for train, test in ((0, 1), (1, 0)):
                if merges[test][-(k - 1), 2] > 0:  # else the cut parts trees that are identical
                    predicted = _nearest(squared, halves[train], labels[train], halves[test])
                    totals[position] += _worst_agreement(labels[test], predicted)
    return totals / (2 * _N_HALVINGS)


def _nearest(squared: Floats, train: Ints, labels: Ints, test: Ints) -> Ints:
    """The training cluster whose centroid is nearest, worked out from distances alone."""
    members = labels[:, None] == np.arange(labels.max() + 1)
    weights = members / members.sum(axis=0)
    spread = (weights * (squared[np.ix_(train, train)] @ weights)).sum(axis=0) / 2
    return (squared[np.ix_(test, train)] @ weights - spread).argmin(axis=1)


def _worst_agreement(labels: Ints, predicted: Ints) -> float:
    """The least share, over clusters, of pairs that the prediction keeps together.

    A cluster of one tree has no pair to confirm it and counts as 0: an outlier is not a group.
    """
    table = contingency(labels, predicted)
    sizes = table.sum(axis=1)
    return float(((table * (table - 1)).sum(axis=1) / np.maximum(sizes * (sizes - 1), 1)).min())
