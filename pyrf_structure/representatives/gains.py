"""What each split of a tree gains on given rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from pyrf_structure._support.arrays import Floats
from pyrf_structure.forest import Forest
from pyrf_structure.forest.ancestry import sum_over_subtree
from pyrf_structure.forest.describing import describe_split
from pyrf_structure.forest.doubts import checked_rows
from pyrf_structure.forest.forest import require_forest, tree_numbers
from pyrf_structure.forest.scoring import encode_target
from pyrf_structure.forest.traversal import find_leaves


def split_gains(forest: Forest, tree: int, X: Any, y: Any) -> pd.DataFrame:
    """Each split's impurity among the rows that reach it, and how much the split lowers it.

    Parameters
    ----------
    forest
        The forest that holds the tree.
    tree
        The tree's number, from 0.
    X, y
        Rows and their targets.

    Returns
    -------
    DataFrame
        ``node``, ``variable``, what ``goes_left``, and ``n_rows``. For classes: ``gini``,
        ``gini_decrease``, ``entropy`` and ``information_gain`` in bits, and ``gain_ratio``. For
        values: ``variance`` and ``variance_decrease``. NaN where no row comes.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=10)
    >>> print(prs.split_gains(forest, 0, X, y).loc[0, "gini"].round(3))
    0.667
    """
    require_forest(forest)
    chosen, rows = forest.trees[tree_numbers([tree], len(forest))[0]], checked_rows(forest, X, y)
    target = encode_target(forest, y, len(rows))
    reached, splits = next(find_leaves([chosen], rows)), np.flatnonzero(~chosen.is_leaf)
    sides = np.column_stack([chosen.left[splits], chosen.right[splits]])

    def total(weights: Any) -> Floats:
        at_leaves = np.bincount(reached, np.broadcast_to(weights, len(rows)), chosen.n_nodes)
        return sum_over_subtree(chosen.parent, at_leaves)

    sizes = total(1.0)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = sizes[sides] / sizes[splits, None]

        def before_and_gain(impurity: Floats) -> tuple[Floats, Floats]:
            after = (shares * np.nan_to_num(impurity[sides])).sum(axis=1)
            return impurity[splits], impurity[splits] - after

        gains = {}
        if forest.classes is None:
            centered = target - target.mean()
            variance = total(centered**2) / sizes - (total(centered) / sizes) ** 2
            gains["variance"], gains["variance_decrease"] = before_and_gain(variance)
        else:
            mix = np.column_stack([total(target == code) for code in np.unique(target)])
            mix /= sizes[:, None]
            gains["gini"], gains["gini_decrease"] = before_and_gain(1 - (mix**2).sum(axis=1))
            gains["entropy"], gains["information_gain"] = before_and_gain(_bits(mix))
            gains["gain_ratio"] = gains["information_gain"] / _bits(shares)
    return pd.DataFrame(
        {
            "node": splits,
            "variable": [forest.features[k].name for k in chosen.feature[splits]],
            "goes_left": [describe_split(forest, chosen, node) for node in splits.tolist()],
            "n_rows": sizes[splits].astype(np.int64),
        }
        | gains
    )


def _bits(shares: Floats) -> Floats:
    return entr(shares).sum(axis=1) / np.log(2)
