"""R's randomForest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pyrf_structure._support.arrays import Floats
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Aggregation, Feature, FitSummary, Forest
from pyrf_structure.r.random_forest import tree_tables
from pyrf_structure.readers.factors import find_factors
from pyrf_structure.readers.gettree import read_tree
from pyrf_structure.readers.hints import Hints
from pyrf_structure.readers.r_values import RValue


def read(model: RValue, hints: Hints, live: Any = None) -> Forest:
    """With the ``live`` R object, trees come from ``getTree``; without, from the saved arrays."""
    if model["type"].text() == "unsupervised":
        raise InputError("The randomForest is unsupervised; fit it with a target y.")
    if not model["forest"]:
        raise InputError("The randomForest kept no forest; fit it with keep.forest=TRUE.")
    own_names = model["importance"].dimension_names(0)
    features = _features(model, own_names, hints)
    factors = find_factors(features, model["forest"]["ncat"].numbers() > 1)
    classes = tuple(model["classes"].texts()) or None
    tables = _saved_tables(model["forest"]) if live is None else tree_tables(live)
    return Forest(
        trees=tuple(read_tree(table, factors, len(classes or ())) for table in tables),
        features=features,
        classes=classes,
        aggregation=_aggregation(model, classes is not None),
        has_feature_names=own_names != [str(k + 1) for k in range(len(own_names))],
        target_name=next(iter(_column_types(model)), None),
        source="randomForest",
        fit_summary=_summary(model),
    )


def _column_types(model: RValue) -> dict[str, str]:
    """What a formula saw, target first."""
    return model["terms"].attribute("dataClasses").named_texts()


def _features(model: RValue, own_names: list[str], hints: Hints) -> tuple[Feature, ...]:
    types, features = _column_types(model), []
    kept_levels = model["forest"]["xlevels"].items()
    for name, kept in zip(hints.names_for(own_names), kept_levels, strict=True):
        levels = tuple(kept.texts()) or hints.levels.get(name)
        if levels is None and types.get(name) in ("ordered", "character"):
            levels = ()  # a formula keeps the kind of column, but not its levels
        features.append(Feature(name, levels, allows_missing=False))
    return tuple(features)


def _saved_tables(forest: RValue) -> Iterator[Floats]:
    """What ``getTree`` would give."""
    if forest["treemap"]:
        children = list(forest["treemap"].numbers().transpose(1, 0, 2))
    else:
        children = [forest[side].numbers() for side in ("leftDaughter", "rightDaughter")]
    others = [
        forest[name].numbers() for name in ("bestvar", "xbestsplit", "nodestatus", "nodepred")
    ]
    sizes = forest["ndbigtree"].numbers().ravel(order="F")  # combine() can make this a matrix
    for tree in range(others[0].shape[1]):
        yield np.column_stack([column[: int(sizes[tree]), tree] for column in children + others])


def _aggregation(model: RValue, is_classification: bool) -> Aggregation:
    if is_classification:
        cutoff = model["forest"]["cutoff"].numbers()
        return Aggregation("vote", cutoff=tuple(cutoff.tolist()) if np.ptp(cutoff) else None)
    if model["coefs"]:
        intercept, slope = model["coefs"].numbers().tolist()
        return Aggregation(intercept=(intercept,), slope=slope)
    return Aggregation()


def _summary(model: RValue) -> FitSummary:
    importance = model["importance"]
    names = importance.dimension_names(1)

    def column(*wanted: str) -> tuple[float, ...] | None:
        found = [k for k, name in enumerate(names) if name in wanted]
        return tuple(importance.numbers()[:, found[-1]].tolist()) if found else None

    errors = model["err.rate"].numbers()[:, 0] if model["err.rate"] else model["mse"].numbers()
    return FitSummary(
        oob_error=float(errors[-1]) if len(errors) and np.isfinite(errors[-1]) else None,
        impurity_importance=column("MeanDecreaseGini", "IncNodePurity"),
        permutation_importance=column("MeanDecreaseAccuracy", "%IncMSE"),
    )
