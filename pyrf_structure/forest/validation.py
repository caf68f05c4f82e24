"""That the parts of a forest fit each other. Each tree has checked itself."""

from collections import Counter
from typing import get_args

from pyrf_structure._support.limits import check_forest_size
from pyrf_structure.errors import InputError, check_choice, quoted
from pyrf_structure.forest.ensemble import Ensemble
from pyrf_structure.forest.precision import Precision


def validate(forest: Ensemble) -> None:
    if not forest.trees:
        raise InputError("The model has no trees; fit it first.")
    n_nodes = sum(tree.n_nodes for tree in forest.trees)
    check_forest_size(len(forest), n_nodes, len(forest.features))
    check_choice("precision", forest.precision, get_args(Precision))
    if repeated := [name for name, count in Counter(forest.feature_names).items() if count > 1]:
        raise InputError(f"Several variables are named {quoted(repeated)}; rename them and refit.")
    n_leaf_values = _expected_leaf_values(forest)
    _check_trees(forest, n_leaf_values)
    _check_lengths(forest, n_leaf_values)


def _expected_leaf_values(forest: Ensemble) -> int:
    n_outputs = 1 if forest.classes is None else len(forest.classes)
    may_be_one_margin = n_outputs == 2 and forest.aggregation.link == "logistic"
    is_free = may_be_one_margin or forest.aggregation.unmodelled
    return forest.output.n_leaf_values if is_free else n_outputs


def _check_trees(forest: Ensemble, n_leaf_values: int) -> None:
    n_features = len(forest.features)
    for index, tree in enumerate(forest.trees):
        asking = tree if tree.surrogates is None else tree.surrogates.tests
        if max(tree.feature.max(), asking.feature.max()) >= n_features:
            raise InputError(
                f"Tree {index} has a variable index out of range for {n_features} variables; "
                "the model is damaged."
            )
        if tree.value.shape[1] != n_leaf_values:
            raise InputError(
                f"Tree {index} has {tree.value.shape[1]} outputs a leaf, not {n_leaf_values}; "
                "the model is damaged."
            )


def _check_lengths(forest: Ensemble, n_leaf_values: int) -> None:
    summary, n_features = forest.fit_summary, len(forest.features)
    for name, values, length in (
        ("tree_ids", forest.tree_ids, len(forest)),
        ("intercept", forest.aggregation.intercept, n_leaf_values),
        ("cutoff", forest.aggregation.cutoff, len(forest.classes or ())),
        ("impurity_importance", summary.impurity_importance, n_features),
        ("permutation_importance", summary.permutation_importance, n_features),
    ):
        if values is not None and len(values) != length:
            raise InputError(
                f"The model has {len(values)} values of {name}, not {length}; it is damaged."
            )
