"""scikit-learn's forests, bagged trees and lists of trees."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.tree import BaseDecisionTree

from pyrf_structure._support.arrays import Ints
from pyrf_structure._support.limits import MAX_BAG_CELLS, check_memory
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Feature, FitSummary, Forest, Tree, merge_forests
from pyrf_structure.forest.bags import Bags
from pyrf_structure.readers.hints import Hints
from pyrf_structure.readers.overrides import refuse_own_predictions

_ENSEMBLES = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
)


def read_model(model: Any, hints: Hints) -> Forest:
    if isinstance(model, list | tuple):
        return _read_list(model, hints)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        raise InputError(
            f"{type(model).__name__} is not supported, since it moves the threshold between the "
            "classes; read its estimator_, which gives the same class proportions."
        )
    if not isinstance(model, (*_ENSEMBLES, BaseDecisionTree)):
        raise InputError(
            f"{type(model).__name__} is not supported; from scikit-learn give a random forest, "
            "extra trees, bagged trees or a list of decision trees."
        )
    members = getattr(model, "estimators_", [model])
    _check_members(model, members)
    classes = tuple(model.classes_) if is_classifier(model) else None
    columns = getattr(model, "estimators_features_", [None] * len(members))
    trees = [
        # The trees of an ensemble are fitted on class positions, and may not have seen them all.
        _read_tree(one, its_columns, None if one is model or classes is None else len(classes))
        for one, its_columns in zip(members, columns, strict=True)
    ]
    return _forest(model, trees, classes, _summary(model, members, trees))


def _read_list(members: Sequence[Any], hints: Hints) -> Forest:
    if not members:
        raise InputError("The list holds no trees; give fitted decision trees.")
    _check_members(None, members)
    first = members[0]
    if not are_alike(members):
        return merge_forests(read_model(member, hints) for member in members)
    classes = tuple(first.classes_) if is_classifier(first) else None
    return _forest(first, [_read_tree(one, None, None) for one in members], classes, FitSummary())


def are_alike(members: Sequence[Any]) -> bool:
    """Whether the trees share their columns and classes."""
    return len({_signature(one) for one in members}) == 1


def _signature(member: Any) -> tuple[Any, ...]:
    names, classes = (tuple(getattr(member, key, ())) for key in ("feature_names_in_", "classes_"))
    return member.n_features_in_, names, classes


def _check_members(model: Any, members: Sequence[Any]) -> None:
    for member in members:
        if member is not model and not isinstance(member, BaseDecisionTree):
            raise InputError(f"The model is made of {type(member).__name__}; give decision trees.")
        refuse_own_predictions(member)
        if not hasattr(member, "tree_"):
            raise InputError(f"The {type(member).__name__} is not fitted; call its fit first.")
        if member.n_outputs_ > 1:
            raise InputError("Multi-output forests are not supported; fit one forest a target.")
        if not 0 < member.tree_.node_count <= member.tree_.capacity:
            raise InputError("A tree has a node count out of range; the model is damaged.")


def _read_tree(member: Any, columns: Any, n_classes: int | None) -> Tree:
    nodes = member.tree_
    value = nodes.value[:, 0]
    if n_classes is not None and value.shape[1] != n_classes:
        value = value @ np.eye(n_classes)[member.classes_.astype(np.intp)]
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        feature=nodes.feature if columns is None else columns[np.maximum(nodes.feature, 0)],
        threshold=nodes.threshold,
        value=value,
        missing_left=nodes.missing_go_to_left,
        node_counts=nodes.weighted_n_node_samples,
    )


def _forest(
    model: Any, trees: list[Tree], classes: tuple[Any, ...] | None, summary: FitSummary
) -> Forest:
    names = getattr(model, "feature_names_in_", [f"x{k}" for k in range(model.n_features_in_)])
    return Forest(
        trees=tuple(trees),
        features=tuple(Feature(str(name)) for name in names),
        classes=classes,
        precision="float32",
        has_feature_names=hasattr(model, "feature_names_in_"),
        source="scikit-learn",
        fit_summary=summary,
        _bags=_bags(model),
    )


def _bags(model: Any) -> Bags | None:
    n_rows = getattr(model, "_n_samples", None)  # no public attribute says how many there were
    if n_rows is None or n_rows * len(model.estimators_) > MAX_BAG_CELLS:
        return None
    as_fitted = copy.copy(model)  # the user may fit theirs again
    as_fitted.estimators_ = list(model.estimators_)
    return Bags(partial(_draw_rows_again, as_fitted, n_rows))


def _draw_rows_again(model: Any, n_rows: int) -> Ints | None:
    """None unless the draws fit the trees, as those of another version of scikit-learn may not."""
    check_memory(9 * n_rows * len(model.estimators_), "Finding the in-bag rows", "use fewer trees")
    try:
        samples = model.estimators_samples_
    except AttributeError:  # a pickle from before 1.4, or from before a later change to the draws
        return None
    counts = np.empty((len(samples), n_rows), dtype=np.int32)
    for tree, rows in enumerate(samples):
        counts[tree] = np.bincount(rows, minlength=n_rows)
    at_roots = [member.tree_.n_node_samples[0] for member in model.estimators_]
    return counts if np.array_equal(np.count_nonzero(counts, axis=1), at_roots) else None


def _summary(model: Any, members: Sequence[Any], trees: Sequence[Tree]) -> FitSummary:
    has_accuracy = is_classifier(model) and getattr(model, "oob_score", None) is True
    oob_error = 1 - float(model.oob_score_) if has_accuracy else None
    # scikit-learn's C code trusts these indices, which a file may have got wrong.
    is_sound = all(
        t.feature.max() < m.tree_.n_features for m, t in zip(members, trees, strict=True)
    )
    if hasattr(model, "estimators_features_") or not is_sound:
        return FitSummary(oob_error)
    total = np.sum([member.tree_.compute_feature_importances() for member in members], axis=0)
    return FitSummary(oob_error, tuple((total / (total.sum() or 1)).tolist()))
