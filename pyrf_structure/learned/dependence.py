"""Partial dependence: the forest's mean output when variables are set to given values."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure.evidence.splits import nearest_point
from pyrf_structure.forest import Feature, Forest, Tree
from pyrf_structure.forest.traversal import find_leaves, use_compiled_kernel, value_adder
from pyrf_structure.forest.tree import value_rows

_WALKS_A_POINT = 25_000
_FEWEST_ROWS, _MOST_ROWS = 50, 500
_POINTS_IN_ALL = 200  # about, over the curves of a consensus
_MOST_TREES_IN_A_BAND = 2_000
_TAIL = 0.01


class Curve(NamedTuple):
    """Outputs of shape (n_points, n_outputs), and the middle 80% of the trees' own curves."""

    outputs: Floats
    low: Floats
    high: Floats


class PartialDependence:
    """Averages over one ``sample`` of the rows, so that all curves can be compared."""

    def __init__(self, forest: Forest, rows: Floats, rng: np.random.Generator) -> None:
        n_rows = int(np.clip(_WALKS_A_POINT // len(forest), _FEWEST_ROWS, _MOST_ROWS))
        self.forest, self.sample = forest, sample_indices(len(rows), n_rows, rng)
        self._rows = rows[self.sample]
        # The trees in the band. Boosted or refitted ones are not each a model, and none is
        # calibrated. Nor does ranger's chance of surviving lie amid its trees', since it averages
        # hazards.
        aggregation = forest.aggregation
        has_band = not (forest.is_boosted or aggregation.calibration or aggregation.link == "exp")
        has_band &= not forest._is_refitted
        spacing = -(-len(forest) // _MOST_TREES_IN_A_BAND)
        self._in_band = range(0, len(forest) if has_band else 0, spacing)

    def at(self, points: dict[int, Floats], *, has_band: bool = True) -> Curve:
        """The curve over some points, given as the values of each variable that is set."""
        forest, output = self.forest, self.forest.output
        # Leaf values can be summed over the rows only if no link or limit follows.
        is_pooled = forest.aggregation.is_linear and forest.aggregation.bounds is None
        totals_of: Callable[[Tree, Floats, bool], Floats]
        totals_of = partial(totals_numpy, self._rows, points)
        n_points = max(_POINTS_IN_ALL, *map(len, points.values()))
        if use_compiled_kernel(forest.trees, len(self._rows) * n_points):
            from pyrf_structure.learned.dependence_kernel import compiled_totals

            totals_of = compiled_totals(self._rows, points)
        total: Any = 0.0
        by_tree = []
        for index, tree in enumerate(forest._summands):
            totals = totals_of(tree, tree._values, is_pooled)
            total += totals
            if has_band and index in self._in_band:
                if not is_pooled:
                    totals = totals_of(tree, output.of_leaf_values(tree._values), True)
                by_tree.append(totals[0] / len(self._rows))
        means = total / len(self._rows) if is_pooled else total
        outputs = output.of_total(means.reshape(-1, means.shape[-1]), len(forest))
        return _with_band(outputs.reshape(*means.shape[:2], -1).mean(axis=0), by_tree)

    def summarize(self, rows: Floats, to_curve: Callable[[Floats], Floats]) -> Curve:
        """Any other curve that is a function of the outputs for some rows."""
        trees, output = self.forest._summands, self.forest.output
        total, by_tree = np.zeros((len(rows), trees[0]._values.shape[1])), []
        add_values = value_adder(trees, len(rows))
        for index, (tree, leaves) in enumerate(zip(trees, find_leaves(trees, rows), strict=True)):
            add_values(total, tree, leaves)
            if index in self._in_band:
                reached = value_rows(tree, leaves)
                by_tree.append(to_curve(output.of_leaf_values(tree._values).take(reached, axis=0)))
        return _with_band(to_curve(output.of_total(total, len(trees))), by_tree)


def _with_band(outputs: Floats, by_tree: list[Floats]) -> Curve:
    if not by_tree:
        return Curve(outputs, np.full_like(outputs, np.nan), np.full_like(outputs, np.nan))
    low, high = np.quantile(by_tree, [0.1, 0.9], axis=0)
    return Curve(outputs, np.minimum(low, outputs), np.maximum(high, outputs))


def totals_numpy(
    rows: Floats, points: dict[int, Floats], tree: Tree, values: Floats, is_pooled: bool
) -> Floats:
    """The ``values`` of the leaves reached, by row and point; pooled, the rows' sum as one row.

    They have a row for each in the tree's own table of values.
    """
    n_points = len(next(iter(points.values())))
    versions = np.repeat(rows, n_points, axis=0)
    for variable, set_to in points.items():
        versions[:, variable] = np.tile(set_to, len(rows))
    leaves = next(find_leaves([tree], versions))
    reached = values[value_rows(tree, leaves).reshape(len(rows), n_points)]
    return reached.sum(axis=0, keepdims=True) if is_pooled else reached


def grid_of(feature: Feature, values: Floats, n_points: int) -> Floats:
    """Values that occur: every level, or quantiles; then NaN if any is missing."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if feature.levels:
        points = distinct[(distinct >= 0) & (distinct < len(feature.levels))]
    elif len(distinct) <= n_points:
        points = distinct
    else:
        # A value that most rows have, such as 0, must leave points for the others.
        weights = counts.clip(max=counts.sum() / n_points)
        shares = np.linspace(_TAIL, 1 - _TAIL, n_points)
        points = np.unique(np.quantile(distinct, shares, weights=weights, method="inverted_cdf"))
    return np.append(points, np.nan) if np.isnan(values).any() else points


def grid_cells(feature: Feature, values: Floats, points: Floats) -> Ints:
    """For each value, the index of its level or of the nearest point; -1 if there is none."""
    cells = pd.Index(points).get_indexer(values)
    if feature.levels:
        return cells
    return np.where(np.isnan(values), cells, nearest_point(points[~np.isnan(points)], values))


def shares_near(feature: Feature, values: Floats, points: Floats) -> Floats:
    """The share of the rows that each point stands for. Infinite values count for none."""
    cells = grid_cells(feature, values[~np.isinf(values)], points)
    return np.bincount(cells[cells >= 0], minlength=len(points)) / len(values)
