"""Splits and leaves in the user's own words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyrf_structure.forest.ensemble import Ensemble
from pyrf_structure.forest.features import Feature
from pyrf_structure.forest.traversal import left_levels
from pyrf_structure.forest.tree import Tree


def describe_split(forest: Ensemble, tree: Tree, node: int, max_levels: int | None = None) -> str:
    """The condition under which a row goes left, without the variable's name."""
    feature = forest.features[tree.feature[node]]
    if not feature.levels and tree.category_row[node] < 0:
        return f"≤ {describe_value(feature, tree.threshold[node])}"
    levels = level_names(feature, tree)
    left = left_levels(tree, node, len(levels))
    if max_levels is not None and left.sum() > max(max_levels, (~left).sum()):
        return f"not in {describe_levels(np.array(levels)[~left].tolist(), max_levels)}"
    return f"in {describe_levels(np.array(levels)[left].tolist(), max_levels)}"


def describe_leaves(forest: Ensemble, tree: Tree) -> list[str]:
    """One entry a node; those of splits mean nothing."""
    is_number = forest.output.tree_scale != "class proportions"
    return [
        describe_number(value, digits=4) if is_number else str(value)
        for value in forest.output.leaf_predictions(tree)
    ]


def level_names(feature: Feature, tree: Tree) -> Sequence[str]:
    """A variable's categories; bare codes where the model was fitted on codes."""
    return feature.levels or [str(code) for code in range(tree.left_categories.shape[1] - 1)]


def describe_levels(levels: Sequence[str], max_levels: int | None = None) -> str:
    shown = list(levels[:max_levels])
    if len(shown) < len(levels):
        shown.append(f"+{len(levels) - len(shown)}")
    return "{" + ", ".join(shown) + "}"


def describe_value(feature: Feature, value: float) -> str:
    if feature.is_date and abs(value) < 100_000:
        moment = pd.Timestamp(round(value * 86_400), unit="s")
        return str(moment).removesuffix(" 00:00:00")
    return describe_number(value)


def describe_number(value: float, digits: int = 6) -> str:
    is_long = 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:.0f}" if is_long else f"{value:.{digits}g}"
