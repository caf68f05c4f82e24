"""caret fits on scaled columns and dummy variables. This restates its trees on the user's table."""

from dataclasses import replace

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints, number_marked
from pyrf_structure.forest import Feature, FitSummary, Forest, Tree
from pyrf_structure.readers.r_values import RValue

_UNDOABLE = {"center", "scale", "ignore", "remove"}
_BISECTIONS = 80


def undo_preprocessing(forest: Forest, train: RValue) -> Forest:
    steps = train["preProcess"]
    methods = {name for name, columns in steps["method"].fields.items() if columns.texts()}
    contrasts = {value.text() for value in train["contrasts"].fields.values()}
    has_recipe = bool(train["recipe"]["steps"].items())
    if methods - _UNDOABLE or contrasts - {"contr.treatment"} or has_recipe:
        return replace(forest, needs_transform=True)
    if methods & {"center", "scale"}:
        forest = _unscale(forest, steps)
    return _fold_dummies(forest, train) if contrasts else forest


def _unscale(forest: Forest, steps: RValue) -> Forest:
    def by_variable(method: str, field: str, default: float) -> Floats:
        values = dict(
            zip(steps[field].attribute("names").texts(), steps[field].numbers(), strict=True)
        )
        treated = set(steps["method"][method].texts())
        return np.array([values[n] if n in treated else default for n in forest.feature_names])

    means, scales = by_variable("center", "mean", 0.0), by_variable("scale", "std", 1.0)
    trees = [
        tree.replace(threshold=_unscaled(tree.threshold, means[tree.feature], scales[tree.feature]))
        for tree in forest.trees
    ]
    note = "Thresholds were converted from caret's centred and scaled columns to the table's units."
    return replace(forest, trees=tuple(trees), notes=(*forest.notes, note), _r_model=None)


def _unscaled(threshold: Floats, mean: Floats, scale: Floats) -> Floats:
    """The greatest value that still goes left after caret's own rounded arithmetic."""
    margin = 1e-12 * (np.abs(threshold * scale) + np.abs(mean) + scale)
    low, high = threshold * scale + mean - margin, threshold * scale + mean + margin
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        goes_left = (middle - mean) / scale <= threshold
        low, high = np.where(goes_left, middle, low), np.where(goes_left, high, middle)
    return low


def _fold_dummies(forest: Forest, train: RValue) -> Forest:
    """A split on the dummy ``colorred`` becomes a split of ``color`` into red and the rest."""
    dummies = {}
    for name in train["contrasts"].fields:
        levels = tuple(train["xlevels"][name].texts()) or ("FALSE", "TRUE")
        factor = Feature(name, levels, allows_missing=False)
        for code, level in enumerate(levels):
            dummies[f"{name}{level}"] = dummies[f"`{name}`{level}"] = (factor, code)
    origins = [dummies.get(feature.name, (feature, -1)) for feature in forest.features]
    features = list(dict.fromkeys(feature for feature, _ in origins))
    numbers = np.array([*(features.index(feature) for feature, _ in origins), -1])
    codes = np.array([*(code for _, code in origins), -1])
    note = "Splits on caret's dummy variables were turned into splits on the factors behind them."
    return replace(
        forest,
        trees=tuple(_fold_tree(tree, numbers, codes) for tree in forest.trees),
        features=tuple(features),
        fit_summary=FitSummary(forest.fit_summary.oob_error),
        notes=(*forest.notes, note),
        _r_model=None,
    )


def _fold_tree(tree: Tree, numbers: Ints, codes: Ints) -> Tree:
    code = codes[tree.feature]
    is_dummy = code >= 0
    return tree.replace(
        feature=numbers[tree.feature],
        category_row=number_marked(is_dummy),
        left_categories=code[is_dummy, None] != np.arange(codes.max() + 2),
    )
