"""Tabulate the effects of variables, and of the strongest pairs and the named ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.text import listed
from pyrf_structure._support.threads import map_threads
from pyrf_structure.forest.describing import as_user_writes
from pyrf_structure.learned.context import ConsensusContext
from pyrf_structure.learned.curves import N_POINTS
from pyrf_structure.learned.dependence import Curve, grid_cells, grid_of, shares_near
from pyrf_structure.learned.observed import Residuals, has_residuals

_N_POINTS_A_SIDE = 10
_MOST_LEVELS_A_SIDE = 60
_MOST_SURFACES = 4
_MOST_NAMED = 3
_EFFECT_COLUMNS = [
    *("variable", "value", "output", "low", "high", "class", "share_of_rows", "place"),
    *("observed", "observed_low", "observed_high", "is_local", "moves_with"),
]
_SURFACE_COLUMNS = ["first", "second", "first_value", "second_value", "output", "class"]


def effect_table(context: ConsensusContext, cuts: pd.DataFrame, n_threads: int) -> pd.DataFrame:
    forest, curves, unseen = context.forest, context.curves, context.unseen
    if curves is None:
        return pd.DataFrame(columns=_EFFECT_COLUMNS)
    residuals = Residuals(forest, unseen) if unseen and has_residuals(forest, unseen) else None

    def trace(variable: int) -> list[tuple[object, ...]]:
        feature, values = forest.features[variable], context.rows[:, variable]
        thresholds = cuts["threshold"][cuts["variable"] == feature.name].dropna().to_numpy()
        if not len(points := _points(context, variable, thresholds)):
            return []
        finer = grid_of(feature, values, 3 * N_POINTS) if residuals else points
        grid = np.union1d(points, finer)
        whole = curves.whole(variable, grid)
        curve = Curve(*(part[grid.searchsorted(points)] for part in whole))
        observed = np.full((3, *curve.outputs.shape), np.nan)
        if residuals is not None:
            known = context.sorted_values(variable)
            observed = residuals.observe(variable, points, grid, whole.outputs, known, thresholds)
        written, shares = as_user_writes(feature, points), shares_near(feature, values, points)
        places = np.full(len(points), np.nan) if feature.levels else points
        others = [forest.features[k].name for k in curves.companions[variable]]
        method = variable in curves.local, listed(others, _MOST_NAMED) if others else None
        shown, records = context.shown_output, []
        for output in range(curve.outputs.shape[1]) if shown is None else [shown]:
            labels = [context.class_of(output)] * len(points)
            figures = (part[:, output] for part in (curve.outputs, curve.low, curve.high))
            columns = (written, *figures, labels, shares, places, *observed[..., output])
            records += [(feature.name, *row, *method) for row in zip(*columns, strict=True)]
        return records

    traced = map_threads(trace, list(curves.companions), n_threads, "Tracing effects")
    return pd.DataFrame([row for rows in traced for row in rows], columns=_EFFECT_COLUMNS)


def _points(context: ConsensusContext, variable: int, thresholds: Floats) -> Floats:
    """The grid, and the values next to each cut, so that a step is drawn where it is."""
    feature, known = context.forest.features[variable], context.sorted_values(variable)
    points = grid_of(feature, context.rows[:, variable], N_POINTS)
    fill = None if feature.levels else feature.fill
    if len(points) > N_POINTS and fill is not None and np.isnan(points[-1]):
        # The output at the fill value is that for missing values, which have their own point.
        points = np.delete(points, np.nanargmin(np.abs(points - fill)))
    above = np.searchsorted(known, thresholds if len(known) else [], side="right")
    return np.unique(np.append(points, known.take([*above - 1, *above], mode="clip")))


def surface_table(
    context: ConsensusContext, interactions: pd.DataFrame, named: Sequence[tuple[int, int]]
) -> pd.DataFrame:
    """For the confirmed pairs, or else the strongest one; and for the named pairs."""
    n_pairs = int(np.clip(interactions["confirmed"].sum(), 1, _MOST_SURFACES))
    strongest = interactions[["first", "second"]].head(n_pairs).to_numpy()
    pairs = [tuple(map(context.forest.feature_names.index, names)) for names in strongest]
    pairs += [pair for pair in named if pair not in pairs]
    records = [cell for pair in pairs for cell in _surface(context, pair)]
    return pd.DataFrame(records, columns=_SURFACE_COLUMNS)


def _surface(context: ConsensusContext, pair: Sequence[int]) -> list[tuple[object, ...]]:
    """A cell without rows has no output. Past the commonest levels, a label counts the rest."""
    if context.curves is None:
        return []
    grids, cells, labels = [], [], []
    for variable in pair:
        feature, values = context.forest.features[variable], context.rows[:, variable]
        grid = grid_of(feature, values, _N_POINTS_A_SIDE)
        if not len(grid):
            return []
        by_share = np.argsort(-shares_near(feature, values, grid), kind="stable")
        grids.append(grid[np.sort(by_share[:_MOST_LEVELS_A_SIDE])])
        cells.append(grid_cells(feature, values, grids[-1]))
        rest = [f"({n:,} not shown)"] if (n := len(by_share[_MOST_LEVELS_A_SIDE:])) else []
        labels.append([*as_user_writes(feature, grids[-1]), *rest])
    first, second = (side.ravel() for side in np.meshgrid(*grids, indexing="ij"))
    points = {pair[0]: first, pair[1]: second}
    outputs = context.curves.dependence.at(points, has_band=False).outputs
    output = context.output_to_show(np.ptp(outputs, axis=0))
    by_cell = np.pad(outputs[:, output].reshape(len(grids[0]), -1), (0, 1), constant_values=np.nan)
    shown = np.full_like(by_cell, np.nan)
    shown[tuple(cells)] = by_cell[tuple(cells)]
    names = [context.forest.features[variable].name for variable in pair]
    return [
        (*names, across, up, shown[j, k], context.class_of(output))
        for j, across in enumerate(labels[0])
        for k, up in enumerate(labels[1])
    ]
