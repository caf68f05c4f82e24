"""R's ranger, read from ``$forest``: some versions of ``treeInfo`` mislabel classes and masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Aggregation, Feature, FitSummary, Forest, Tree
from pyrf_structure.readers.factors import Factors, find_factors, leaf_values
from pyrf_structure.readers.hints import Hints
from pyrf_structure.readers.r_values import RValue


def read(model: RValue, hints: Hints) -> Forest:
    saved, kind = model["forest"], model["treetype"].text()
    if kind == "Survival":
        raise InputError("Survival forests are not supported; give classification or regression.")
    if not saved:
        raise InputError("The ranger model kept no forest; fit it with write.forest=TRUE.")
    if saved["dependent.varID"]:
        raise InputError("The model is from a ranger before 0.12; fit it with a later one.")
    by_mask = saved["is.ordered"].numbers() == 0
    features = _features(saved, by_mask, hints)
    codes = None if kind == "Regression" else np.sort(saved["class.values"].numbers())
    return Forest(
        trees=tuple(_trees(saved, find_factors(features, by_mask), codes)),
        features=features,
        classes=None if codes is None else _classes(saved, codes),
        aggregation=Aggregation("vote" if kind == "Classification" else "mean"),
        target_name=model["dependent.variable.name"].text(),
        source="ranger",
        fit_summary=_summary(model),
    )


def _features(saved: RValue, by_mask: Any, hints: Hints) -> tuple[Feature, ...]:
    names = hints.names_for(saved["independent.variable.names"].texts())
    kept = [tuple(levels.texts()) for levels in saved["covariate.levels"].items()]
    routes_missing = len(saved["child.nodeIDs"].items()[0].items()) > 2
    return tuple(
        Feature(
            name,
            levels or hints.levels.get(name, () if masked else None),
            allows_missing=routes_missing and not masked,
        )
        for name, levels, masked in zip(names, kept or [()] * len(names), by_mask, strict=True)
    )


def _classes(saved: RValue, codes: Floats) -> tuple[Any, ...]:
    if levels := saved["levels"].texts():
        return tuple(levels[int(code) - 1] for code in codes)
    return tuple(int(code) if code.is_integer() else code for code in codes.tolist())


def _trees(saved: RValue, factors: Factors, codes: Floats | None) -> Iterator[Tree]:
    parts = [saved[name].items() for name in ("child.nodeIDs", "split.varIDs", "split.values")]
    shares = saved["terminal.class.counts"].items()
    class_order = np.argsort(saved["class.values"].numbers())  # saved in order of first sight
    for index, (children, variables, values) in enumerate(zip(*parts, strict=True)):
        left, right, *for_missing = (side.numbers() for side in children.items())
        is_leaf, points = left == 0, values.numbers()
        if shares:
            value = np.zeros((len(left), len(class_order)))
            at_nodes = shares[index].items()
            value[is_leaf] = [at_nodes[k].numbers()[class_order] for k in np.flatnonzero(is_leaf)]
        else:
            value = leaf_values(points, is_leaf, codes)
        feature = np.where(is_leaf, -1, variables.numbers()).astype(np.intp)
        yield Tree(
            left=np.where(is_leaf, -1, left),
            right=np.where(is_leaf, -1, right),
            value=value,
            missing_left=for_missing[0] != right if for_missing else None,
            **factors.splits(feature, points, set_bits_go_left=False),
        )


def _summary(model: RValue) -> FitSummary:
    importance = tuple(model["variable.importance"].numbers().tolist()) or None
    mode, error = model["importance.mode"].text() or "", model["prediction.error"].numbers()
    is_brier_score = model["treetype"].text() == "Probability estimation"
    return FitSummary(
        oob_error=float(error[0]) if np.isfinite(error).any() and not is_brier_score else None,
        impurity_importance=importance if mode.startswith("impurity") else None,
        permutation_importance=importance if mode == "permutation" else None,
    )
