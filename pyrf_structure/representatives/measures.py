"""How well few trees do."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.limits import check_memory
from pyrf_structure.errors import InputError, check_seed
from pyrf_structure.forest import Forest
from pyrf_structure.forest.aggregation import finish_outputs
from pyrf_structure.forest.features import match_labels
from pyrf_structure.forest.forest import encode, forest_outputs, require_averaging, require_forest
from pyrf_structure.forest.scoring import encode_target, fidelity_of, score_name, score_outputs
from pyrf_structure.forest.traversal import tree_outputs

_DRAWS = 50
_ORDERS = 20
_SIZES = 25


def fidelity(small: Forest, forest: Forest, X: Any) -> float:
    """How closely ``small`` follows ``forest``: the share of equal classes, or R squared.

    Examples
    --------
    >>> fidelity(select_trees(forest, X_train), forest, X_test)  # doctest: +SKIP
    """
    require_forest(small)
    require_forest(forest)
    if small.task != forest.task:
        raise InputError(f"One forest does {small.task} and the other {forest.task}.")
    if forest.classes is not None:
        given, wanted = (match_labels(list(f.predict(X)), forest.classes) for f in (small, forest))
        return float(np.mean(given == wanted))
    return fidelity_of(forest, *(forest_outputs(f, encode(f, X)) for f in (small, forest)))


def score_by_size(forest: Forest, X: Any, y: Any, *, seed: int = 0) -> pd.DataFrame:
    """Accuracy or RMSE against the number of trees. Where it levels off, more add nothing.

    Returns
    -------
    DataFrame
        ``n_trees``, the mean ``score`` over 20 random orders of the trees, and its 10th and 90th
        percentiles, ``low`` and ``high``.

    Examples
    --------
    >>> plot.score_by_size(score_by_size(forest, X_test, y_test))  # doctest: +SKIP
    """
    require_forest(forest)
    require_averaging(forest, "The score of a subset of trees")
    rows, rng = encode(forest, X), np.random.default_rng(check_seed(seed))
    return size_curve(forest, rows, encode_target(forest, y, len(rows)), rng)


def size_curve(
    forest: Forest, rows: Floats, target: NDArray[Any], rng: np.random.Generator
) -> pd.DataFrame:
    sizes = np.unique(np.geomspace(1, len(forest), _SIZES).round().astype(np.int64))
    orders = [rng.permutation(len(forest)) for _ in range(_ORDERS)]
    subsets = [order[:size] for order in orders for size in sizes]
    scores = [score_outputs(forest, own, target) for own in subset_outputs(forest, rows, subsets)]
    by_order = np.reshape(scores, (_ORDERS, len(sizes)))
    low, high = np.percentile(by_order, [10, 90], axis=0)
    curve = pd.DataFrame(
        {"n_trees": sizes, "score": by_order.mean(axis=0), "low": low, "high": high}
    )
    curve.attrs["metric"] = score_name(forest)
    return curve


def subset_outputs(forest: Forest, rows: Floats, subsets: Sequence[Ints]) -> Iterator[Floats]:
    """The outputs of many subsets, with each tree walked once."""
    used = np.unique(np.concatenate(subsets))
    n_cells = len(used) * len(rows) * forest.trees[0].value.shape[1]
    check_memory(24 * n_cells, "Scoring subsets of the trees", "give fewer rows")
    outputs = np.array(list(tree_outputs([forest.trees[tree] for tree in used], rows)))
    for subset in subsets:
        total = outputs[np.searchsorted(used, subset)].sum(axis=0)
        yield finish_outputs(forest.aggregation, total, len(subset))


def random_outputs(
    forest: Forest, rows: Floats, n_trees: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """The outputs of 50 random sets of trees."""
    draws = [rng.choice(len(forest), n_trees, replace=False) for _ in range(_DRAWS)]
    return subset_outputs(forest, rows, draws)
