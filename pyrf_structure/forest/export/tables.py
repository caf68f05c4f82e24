"""A forest as a table of nodes, as R's ``getTree`` tables, and in Newick's notation."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Bools, Floats
from pyrf_structure._support.cautions import warn
from pyrf_structure.errors import InputError
from pyrf_structure.forest.describing import describe_leaves, describe_split, level_names
from pyrf_structure.forest.predicting import leaf_predictions
from pyrf_structure.forest.traversal import left_levels
from pyrf_structure.forest.tree import Tree, float64_thresholds

if TYPE_CHECKING:
    from pyrf_structure.forest.forest import Forest

_SPLIT_COLUMNS = ("left daughter", "right daughter", "split var", "split point")
GETTREE_COLUMNS = ("tree", *_SPLIT_COLUMNS, "status", "prediction")
LEAF, CLASSIFICATION_SPLIT, REGRESSION_SPLIT = -1, 1, -3
BITS_IN_A_MASK = 53  # R keeps a factor's split in a double, so no factor has more levels


def node_table(forest: Forest) -> pd.DataFrame:
    names = np.array([*forest.feature_names, None], dtype=object)
    tables = []
    for index, tree in enumerate(forest.trees):
        nodes = enumerate(tree.is_leaf)
        describe = partial(describe_split, forest, tree, may_hide=False)
        splits = [None if is_leaf else describe(k) for k, is_leaf in nodes]
        columns = {
            "tree": index,
            "node": np.arange(tree.n_nodes),
            "depth": tree.depth,
            "left": tree.left,
            "right": tree.right,
            "variable": names[tree.feature],
            "threshold": tree.threshold,
            "goes_left": splits,
            "missing_left": tree.missing_left,
            "prediction": pd.Series(leaf_predictions(forest, tree)).where(tree.is_leaf),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def gettree_table(forest: Forest) -> pd.DataFrame:
    if forest.is_boosted or forest.aggregation.link != "identity":
        raise InputError("getTree's table holds only votes and means; use to_frame for this model.")
    if losses := _lost_in_gettree(forest):
        warn(
            f"getTree's table cannot hold this forest's {' or '.join(losses)}, so a forest read "
            "from it will not predict as this one does; use save to keep everything."
        )
    split = REGRESSION_SPLIT if forest.classes is None else CLASSIFICATION_SPLIT
    by_mask, to_shift = _ways_to_split(forest)
    tables = []
    for index, tree in enumerate(forest.trees):
        prediction = tree.value[:, 0] if forest.classes is None else tree.value.argmax(axis=1) + 1
        points = _split_points(forest, tree, by_mask, to_shift)
        splits = tree.left + 1, tree.right + 1, tree.feature + 1, points
        status = np.where(tree.is_leaf, LEAF, split)
        columns = index + 1, *splits, status, prediction * tree.is_leaf
        tables.append(pd.DataFrame(dict(zip(GETTREE_COLUMNS, columns, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _lost_in_gettree(forest: Forest) -> list[str]:
    aggregation, trees = forest.aggregation, forest.trees
    # One tree's largest proportion is its class; among several trees, proportions are not votes.
    has_proportions = forest.classes is not None and any(
        not np.isin(tree.value, (0, 1)).all() for tree in trees
    )
    routed = [k for k, one in enumerate(forest.features) if one.allows_missing and one.fill is None]
    is_lost = {
        "class proportions": has_proportions and len(trees) > 1,
        "class cutoffs": aggregation.cutoff is not None,
        "bias correction": any(aggregation.intercept or ()) or aggregation.slope != 1,
        "prediction bounds": aggregation.bounds is not None and forest.classes is None,
        "later steps": bool(
            aggregation.unread or aggregation.target_steps or aggregation.calibration
        ),
        "kind of output": forest.task not in ("classification", "regression"),
        "surrogate splits": any(tree.surrogates is not None for tree in trees),
        "directions for missing values": any(one.zero_is_missing for one in forest.features)
        or any(np.isin(tree.feature[tree.missing_left], routed).any() for tree in trees),
    }
    return [name for name, lost in is_lost.items() if lost]


def _ways_to_split(forest: Forest) -> tuple[Bools, Bools]:
    """Which variables are written as masks, and which as thresholds halfway between two codes.

    A reader of the table tells the two apart by whether any split point is fractional.
    """
    by_mask, is_fractional = np.zeros((2, len(forest.features)), dtype=bool)
    for tree in forest.trees:
        by_mask[tree.feature[tree.category_row >= 0]] = True
        is_fractional[tree.feature[np.floor(tree.threshold) < tree.threshold]] = True
    has_levels = np.array([feature.levels is not None for feature in forest.features])
    is_as_r_wrote_it = is_fractional & (forest.source == "randomForest")
    return by_mask, has_levels & ~by_mask & ~is_as_r_wrote_it


def _split_points(forest: Forest, tree: Tree, by_mask: Bools, to_shift: Bools) -> Floats:
    """Thresholds, on codes from 1 for ordered categories, and bit masks for sets of categories."""
    has_levels = np.array([feature.levels is not None for feature in forest.features])
    thresholds = tree.threshold
    if forest.precision == "float32":  # R compares rows unrounded
        thresholds = np.where(has_levels[tree.feature], thresholds, float64_thresholds(thresholds))
    points = np.where(tree.is_leaf, 0, thresholds + has_levels[tree.feature])
    on_codes = to_shift[tree.feature] & ~tree.is_leaf
    points[on_codes] = np.floor(points[on_codes]) + 0.5
    for node in np.flatnonzero(by_mask[tree.feature] & ~tree.is_leaf).tolist():
        feature = forest.features[tree.feature[node]]
        n_levels = len(level_names(feature, tree))
        if n_levels > BITS_IN_A_MASK:
            raise InputError(
                f"{feature.name!r} has more than the {BITS_IN_A_MASK} categories that getTree's "
                "table can hold; use to_frame."
            )
        points[node] = left_levels(tree, node, n_levels) @ 2.0 ** np.arange(n_levels)
    return points


def newick_strings(forest: Forest) -> list[str]:
    names = list(map(_newick_label, forest.feature_names))
    strings = []
    for tree in forest.trees:
        leaves = describe_leaves(forest, tree, with_shares=False)
        below: dict[int, str] = {}
        for node in reversed(range(tree.n_nodes)):
            if tree.left[node] < 0:
                below[node] = _newick_label(leaves[node])
            else:
                children = below.pop(tree.left[node]), below.pop(tree.right[node])
                below[node] = f"({','.join(children)}){names[tree.feature[node]]}"
        strings.append(f"{below[0]};")
    return strings


def _newick_label(text: str) -> str:
    """Quoted unless plain; Newick reads a bare underscore as a space."""
    is_plain = re.fullmatch(r"[A-Za-z0-9.+-]+", text)
    return text if is_plain else "'" + " ".join(text.replace("'", "''").splitlines()) + "'"
