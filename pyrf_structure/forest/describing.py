"""Splits and leaves in the user's own words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyrf_structure.forest.ensemble import Ensemble
from pyrf_structure.forest.features import Feature
from pyrf_structure.forest.predicting import is_summary, leaf_decisions, leaf_predictions
from pyrf_structure.forest.traversal import left_levels
from pyrf_structure.forest.tree import Tree

NEXT_TO_ZERO = 1e-30  # a threshold of 0 lies this near it, once rounding is allowed for


def describe_split(forest: Ensemble, tree: Tree, node: int) -> str:
    """The condition under which a row goes left, without the variable's name."""
    feature = forest.features[tree.feature[node]]
    if not feature.levels and tree.category_row[node] < 0:
        return f"≤ {describe_value(feature, tree.threshold[node])}"
    levels = level_names(feature, tree)
    left = left_levels(tree, node, len(levels))
    return f"in {describe_levels(np.array(levels)[left].tolist())}"


def split_as_question(forest: Ensemble, tree: Tree, node: int, max_levels: int) -> tuple[str, bool]:
    """A condition without a "not", and whether it is the left branch that answers yes."""
    feature = forest.features[tree.feature[node]]
    if not feature.levels and tree.category_row[node] < 0:
        is_on_gaps = tree.threshold[node] == np.inf
        return (
            ("is missing", False) if is_on_gaps else (_up_to(feature, tree.threshold[node]), True)
        )
    levels = np.array(level_names(feature, tree), dtype=object)
    left = left_levels(tree, node, len(levels))
    is_left = bool(left.sum() < (~left).sum())
    return describe_choice(levels[left == is_left].tolist(), None, max_levels), is_left


def _up_to(feature: Feature, threshold: float) -> str:
    """A threshold of 60.9999999 must not read as if 61 went left."""
    whole = np.ceil(threshold)
    if 0 < whole - threshold < 1e-6 * max(abs(whole), 1e-20):
        return f"< {describe_value(feature, whole + 0)}"
    return f"≤ {describe_value(feature, threshold)}"


def describe_choice(
    chosen: Sequence[str], others: Sequence[str] | None = None, max_levels: int | None = None
) -> str:
    """Some of a variable's levels, by way of the ``others`` where those are fewer."""
    if not chosen:
        return "is missing"
    if others is not None and not others:
        return "is not missing"
    if others and len(others) < len(chosen):
        if len(others) == 1:
            return f"is not {others[0]}"
        return f"not in {describe_levels(others, max_levels)}"
    return f"is {chosen[0]}" if len(chosen) == 1 else f"in {describe_levels(chosen, max_levels)}"


def describe_leaves(forest: Ensemble, tree: Tree, *, with_shares: bool = True) -> list[str]:
    """One entry a node; those of splits mean nothing. A summary tree also says how sure it is."""
    is_number = forest.output.tree_scale != "class proportions"
    if with_shares and is_summary(forest) and not is_number:
        decisions = leaf_decisions(forest, tree)
        pairs = zip(forest.output.predictions(decisions), tree.value, decisions, strict=True)
        return [f"{label} ({shares[decision]:.0%})" for label, shares, decision in pairs]
    said = leaf_predictions(forest, tree)
    if not is_number:
        return list(map(str, said))
    digits = digits_to_part(said[tree.is_leaf], least=4)
    return [describe_number(value, digits) for value in said]


def level_names(feature: Feature, tree: Tree) -> Sequence[str]:
    """A variable's categories; bare codes where the model was fitted on codes."""
    return feature.levels or [str(code) for code in range(tree.left_categories.shape[1] - 1)]


def describe_levels(levels: Sequence[str], max_levels: int | None = None) -> str:
    shown = list(levels[:max_levels])
    if len(shown) < len(levels):
        shown.append(f"+{len(levels) - len(shown)}")
    return "{" + ", ".join(shown) + "}"


def describe_value(feature: Feature, value: float, digits: int = 6) -> str:
    if feature.is_date and abs(value) < 100_000:
        moment = pd.Timestamp(round(value * 86_400), unit="s")
        return str(moment).removesuffix(" 00:00:00")
    return describe_number(0 if 0 < value < NEXT_TO_ZERO else value, digits)


def describe_number(value: float, digits: int = 6) -> str:
    is_long = 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:.0f}" if is_long else f"{value:.{digits}g}"


def figure(value: float, digits: int = 3) -> str:
    """A number with a few digits, and with separators between thousands."""
    if 10_000 <= abs(value) < 1e15:  # not below, where it may be a year
        return f"{value:,.0f}"
    return describe_number(value, digits)


def digits_to_part(values: ArrayLike, least: int) -> int:
    """More than the least where the values lie close together, far from 0."""
    known = np.asarray(values, dtype=np.float64)
    known = known[np.isfinite(known)]
    if not known.size or not np.ptp(known):
        return least
    return int(np.clip(np.log10(np.abs(known).max() / np.ptp(known)) + 3, least, 12))


def rounded(value: float, digits: int) -> str:
    """Like ``figure``, but also a large number keeps just that many digits."""
    short = float(f"{value:.{digits}g}") + 0
    return (
        f"{short:,.15g}" if 10_000 <= abs(short) < 1e15 else describe_number(short, max(digits, 4))
    )
