"""Find the places where the forest's output changes: thresholds, and sets of categories."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from pyrf_structure._support.arrays import Bools, Floats
from pyrf_structure.evidence.significance import holm, z_score
from pyrf_structure.forest.describing import describe_choice, describe_value
from pyrf_structure.forest.traversal import left_levels
from pyrf_structure.learned.context import ConsensusContext
from pyrf_structure.learned.dependence import grid_of, shares_near
from pyrf_structure.learned.shapes import (
    Shape,
    ThresholdCluster,
    choose_shape,
    p_value_of_step,
    refine_threshold,
)

_ALPHA = 0.005  # family-wise, over all cuts

_COLUMNS = {
    "variable": object,
    "threshold": float,
    "low": float,
    "high": float,
    "share_of_trees": float,
    "change": float,
    "condition": object,
    "class": object,
    "p_value": float,
}
_MARGIN = 0.02  # the share of rows beyond a cut's interval at which the output is read
_ON_A_PLATEAU = (0.25, 0.5, 0.75)
_LEAST_SHARE_WITHOUT_TARGET = 0.2
_LEAST_SHARE_OF_A_TREES_GAIN = 0.1
_LEAST_SHARE_OF_A_CURVE = 0.2
_LEAST_SHARE_OF_AN_EFFECT = 0.15
_LEAST_AGREEMENT = 0.9  # the share of rows that two splits of a category must send alike
_MOST_COMPARED_SPLITS = 2_000

_Cut = dict[str, Any]  # a row of the table


def find_cuts(
    context: ConsensusContext, variables: list[int]
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The cuts, tested with Holm's correction over all of them, and each variable's shape."""
    records: list[_Cut] = []
    shapes = {}
    for variable in variables:
        feature = context.forest.features[variable]
        if feature.levels:
            shapes[variable], found = "categories", _category_cuts(context, variable)
        elif not context.has_target:
            # Only where the trees' thresholds cluster, which they also do for a gradual effect.
            found = [
                _threshold_cut(context, variable, cluster)[0]
                for rank, cluster in enumerate(context.clusters[variable])
                if rank == 0 or cluster.share_of_gain >= _LEAST_SHARE_WITHOUT_TARGET
            ]
        else:
            shapes[variable], found = _steps(context, variable)
        records += [{"variable": feature.name, **cut} for cut in found]
    table = pd.DataFrame(records, columns=list(_COLUMNS)).astype(_COLUMNS)
    is_confirmed = pd.Series(holm(table["p_value"].to_numpy()) < _ALPHA, dtype="boolean")
    table["confirmed"] = is_confirmed.mask(table["p_value"].isna())
    return table, shapes


def _steps(context: ConsensusContext, variable: int) -> tuple[str, list[_Cut]]:
    """The name of a numeric variable's shape, and its steps, largest first."""
    values, residuals = context.partial_residuals(variable)
    if len(np.unique(values)) < 2:
        return "gaps", []
    clusters = [
        refine_threshold(cluster, context.splits.on(variable), values, residuals)
        for cluster in context.clusters[variable]
    ]
    cluster_at = {cluster.threshold: cluster for cluster in clusters}
    shape = choose_shape(values, residuals, list(cluster_at))
    shape = _without_small_steps(shape, values, residuals)
    cuts = []
    for step in shape.steps:
        cut, output = _threshold_cut(context, variable, cluster_at[step])
        if unseen := context.unseen:
            unseen_values, errors = context.partial_residuals(variable, on_unseen=True)
            rises = np.sign(context.forest.aggregation.as_risks(cut["change"])) * errors[:, output]
            was_searched = unseen.kind == "out-of-bag"
            cut["p_value"] = p_value_of_step(
                shape, step, unseen_values, rises, was_searched, context.unseen_clusters(variable)
            )
        # The rows may step where the forest hardly does.
        least_change = _LEAST_SHARE_OF_AN_EFFECT * _output_range(context, variable)[output]
        if abs(cut["change"]) >= least_change:
            if not shape.degree:
                whole = _between_plateaus(context, variable, step, shape.steps)[output]
                cut["change"] = whole if whole * cut["change"] > 0 else cut["change"]
            cuts.append(cut)
    if not cuts:
        return ("gradual" if shape.degree else "unclear" if shape.steps else "none alone"), []
    cuts.sort(key=lambda cut: -abs(cut["change"]))
    return ("gradual with steps" if shape.degree else "steps"), cuts


def _without_small_steps(shape: Shape, values: Floats, residuals: Floats) -> Shape:
    """Drop steps that only correct a polynomial's small misfit, as BIC adds with many rows."""
    if not shape.degree or not shape.steps:
        return shape
    design = np.column_stack([np.ones(len(values)), shape.columns(values)])
    weights = np.linalg.lstsq(design, residuals, rcond=None)[0]
    low, high = np.quantile(design @ weights, [0.01, 0.99], axis=0)
    sizes = np.abs(weights[-len(shape.steps) :]).max(axis=1)
    is_large = sizes >= _LEAST_SHARE_OF_A_CURVE * (high - low).max()
    return replace(shape, steps=tuple(np.array(shape.steps)[is_large].tolist()))


def _threshold_cut(
    context: ConsensusContext, variable: int, cluster: ThresholdCluster
) -> tuple[_Cut, int]:
    """The cluster's row of the table, and the output that its change is stated for."""
    feature, splits = context.forest.features[variable], context.splits.on(variable)
    values = context.sorted_values(variable)
    if context.curves is None or not len(values):
        # Without rows: the outputs with none of the trees' jumps taken, and with all.
        jump = context.jumps_on(variable)[cluster.near].sum(axis=0)
        totals = context.mean_total + np.outer([-0.5, 0.5], jump)
        below, above = context.outputs_of_totals(totals)
    else:
        first, last = np.searchsorted(values, [cluster.low, cluster.high], side="right")
        margins = np.minimum(_MARGIN * len(values), np.array([first, len(values) - last]) / 10)
        sides = values.take([first - 1 - int(margins[0]), last + int(margins[1])], mode="clip")
        below, above = context.curves.at(variable, sides).outputs
    output = context.output_to_show(above - below)
    # A deep tree cuts almost everywhere, so it counts only if its splits there gain much.
    there = np.bincount(splits.tree, splits.gain * cluster.near)
    cuts_there = there > _LEAST_SHARE_OF_A_TREES_GAIN * np.bincount(splits.tree, splits.gain)
    cut = {
        "threshold": cluster.threshold,
        "low": cluster.low,
        "high": cluster.high,
        "share_of_trees": np.count_nonzero(cuts_there) / len(context.forest),
        "change": (above - below)[output],
        "condition": f"{feature.name} > {describe_value(feature, cluster.threshold, digits=15)}",
        "class": context.class_of(output),
    }
    return cut, output


def _output_range(context: ConsensusContext, variable: int) -> Floats:
    """The range of the forest's outputs over the variable's known values."""
    assert context.curves is not None  # there are rows wherever there is a target
    points = np.quantile(
        context.sorted_values(variable), np.linspace(0.02, 0.98, 5), method="nearest"
    )
    return np.ptp(context.curves.at(variable, points).outputs, axis=0)


def _between_plateaus(
    context: ConsensusContext, variable: int, step: float, steps: tuple[float, ...]
) -> Floats:
    """Trees spread a step over its neighbourhood, so the change right at it is only a part."""
    assert context.curves is not None
    values, ordered = context.sorted_values(variable), sorted(steps)
    plateaus = np.split(values, values.searchsorted(ordered, side="right"))
    place = ordered.index(step)
    points = [np.quantile(one, _ON_A_PLATEAU, method="nearest") for one in plateaus[place:][:2]]
    below, above = np.split(context.curves.at(variable, np.concatenate(points)).outputs, 2)
    return above.mean(axis=0) - below.mean(axis=0)


def _category_cuts(context: ConsensusContext, variable: int) -> list[_Cut]:
    """The best split of the levels into two sets, or none if the levels do not differ."""
    feature, splits = context.forest.features[variable], context.splits.on(variable)
    levels = feature.levels or ()
    leading = np.argsort(-splits.gain, kind="stable")[:_MOST_COMPARED_SPLITS]
    splits = splits.take(leading)
    places = zip(splits.tree, splits.node, strict=True)
    left = [left_levels(context.forest.trees[tree], node, len(levels)) for tree, node in places]
    goes_left = np.array(left, dtype=bool).reshape(-1, len(levels))
    if context.curves is None:
        codes, shares = np.arange(len(levels)), np.full(len(levels), 1 / len(levels))
        sides = ~goes_left - (~goes_left).mean(axis=1, keepdims=True)
        jumps = context.jumps_on(variable)[leading]
        outputs = context.outputs_of_totals(context.mean_total + sides.T @ jumps)
    else:
        points = grid_of(feature, context.rows[:, variable], 0)
        points = points[~np.isnan(points)]
        if not len(points):
            return []
        codes = points.astype(np.intp)
        shares = shares_near(feature, context.rows[:, variable], points)
        outputs = context.curves.at(variable, points).outputs
    if len(codes) < 2 or not np.ptp(outputs, axis=0).any():
        return []
    output = context.output_to_show(np.ptp(outputs, axis=0))
    is_high = _best_split(outputs[:, output], shares)
    agreement = (goes_left[:, codes] == is_high) @ shares / shares.sum()
    agrees = np.maximum(agreement, 1 - agreement) >= _LEAST_AGREEMENT
    # The side with fewer levels is named, as "region is north" in place of all the others.
    is_named = is_high if is_high.sum() <= (~is_high).sum() else ~is_high
    named = np.average(outputs[is_named, output], weights=shares[is_named])
    rest = np.average(outputs[~is_named, output], weights=shares[~is_named])
    cut = {
        "share_of_trees": len(np.unique(splits.tree[agrees])) / len(context.forest),
        "change": named - rest,
        "condition": f"{feature.name} {describe_choice([levels[k] for k in codes[is_named]])}",
        "class": context.class_of(output),
    }
    if context.has_target and (unseen := context.unseen):
        values, errors = context.partial_residuals(variable, on_unseen=True)
        rises = np.sign(context.forest.aggregation.as_risks(named - rest)) * errors[:, output]
        is_in = np.isin(values, codes[is_named])
        terms = (is_in - is_in.mean()) * (rises - rises.mean()) if len(values) else np.zeros(0)
        score = z_score(terms, context.unseen_clusters(variable)) if len(values) else 0.0
        # Rows that helped to choose the set must beat every contrast of the levels (Scheffé).
        is_unbiased = unseen.kind == "held-out" or score <= 0
        cut["p_value"] = ndtr(-score) if is_unbiased else chdtrc(len(codes) - 1, score**2)
    return [cut]


def _best_split(outputs: Floats, shares: Floats) -> Bools:
    """Which levels are on the high side of the split that explains most variance."""
    order = np.argsort(outputs, kind="stable")
    weights = shares[order] / shares.sum()
    below = np.cumsum(weights)[:-1]
    shortfall = np.cumsum(weights * (outputs[order] - weights @ outputs[order]))[:-1]
    n_low = np.argmax(shortfall**2 / (below * (1 - below))) + 1
    return np.isin(np.arange(len(outputs)), order[n_low:])
