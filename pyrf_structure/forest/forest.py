"""A forest: trees, the variables they split on, and how their outputs combine."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.limits import check_forest_size
from pyrf_structure.errors import InputError, check_choice, quoted
from pyrf_structure.forest.aggregation import Aggregation, finish_outputs, winning_classes
from pyrf_structure.forest.codes import MaybeCodes, check_codes
from pyrf_structure.forest.features import Feature
from pyrf_structure.forest.rows import encode_rows
from pyrf_structure.forest.terms import Term, add_terms
from pyrf_structure.forest.traversal import find_leaves, tree_outputs
from pyrf_structure.forest.tree import Tree
from pyrf_structure.forest.witness import Witness

if TYPE_CHECKING:
    import pandas as pd

ClassLabel = str | int | float | bool

WARNING = "Warning: "  # how a note starts that the user should not overlook


@dataclass(frozen=True)
class FitSummary:
    """What the library measured while fitting; None where it measured nothing.

    Attributes
    ----------
    oob_error
        Out-of-bag share of wrong classes, or mean squared error.
    impurity_importance, permutation_importance
        One number a variable, on the library's own scale.
    """

    oob_error: float | None = None
    impurity_importance: tuple[float, ...] | None = None
    permutation_importance: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest:
    """A read-only tree ensemble, made by ``fit_forest`` or ``read_forest``.

    Attributes
    ----------
    classes
        Class labels in the order of the leaves' outputs; None for regression.
    precision
        The type that the source library casts rows to before it compares them with thresholds.
    has_feature_names
        False when the model was fitted on unnamed columns, which are then matched by position.
    source
        The library that grew the trees, such as ``"randomForest"`` or ``"scikit-learn"``.
    tree_ids
        For a subset, each tree's number in the forest that it was first taken from.
    notes
        Sentences on what was done to the data or the trees.
    options
        How the forest was fitted: engine, seed and the like.
    needs_transform, transform
        The trees split on what a pipeline's earlier steps make of the rows. The steps are code
        and are not saved; ``with_transform`` gives them back to a loaded forest.
    transform_steps
        The names of those steps, where they are known.
    terms
        For each variable that a formula makes, such as ``log(x)``, how to compute it.
    maybe_codes
        The position and the range of thresholds of each variable that may have been a category
        in R, though the model does not say so.
    """

    trees: tuple[Tree, ...]
    features: tuple[Feature, ...]
    classes: tuple[ClassLabel, ...] | None = None
    aggregation: Aggregation = field(default_factory=Aggregation)
    precision: Literal["float64", "float32"] = "float64"
    has_feature_names: bool = True
    target_name: str | None = None
    source: str = "arrays"
    tree_ids: tuple[int, ...] | None = None
    fit_summary: FitSummary = field(default_factory=FitSummary)
    notes: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    needs_transform: bool = False
    transform: Callable[[Any], Any] | None = None
    transform_steps: tuple[str, ...] = ()
    terms: Mapping[str, Term] = field(default_factory=dict)
    maybe_codes: MaybeCodes = ()
    # Gives the randomForest object in R, so that cross_check can ask R itself. Never saved.
    _r_model: Callable[[], Any] | None = None
    # What can vouch for the predictions: the live model, or those that its file keeps. Never saved.
    _witnesses: tuple[Witness, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "trees", tuple(self.trees))
        object.__setattr__(self, "features", tuple(self.features))
        if self.classes is not None:
            labels = (c.item() if isinstance(c, np.generic) else c for c in self.classes)
            object.__setattr__(self, "classes", tuple(labels))
        _validate(self)

    def __len__(self) -> int:
        return len(self.trees)

    def __repr__(self) -> str:
        nodes = np.median([tree.n_nodes for tree in self.trees])
        return (
            f"Forest({len(self):,} {self.task} trees from {self.source}, "
            f"{len(self.features):,} variables, median {nodes:,.0f} nodes)"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_r_model": None, "_witnesses": ()}

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def task(self) -> Literal["classification", "regression"]:
        return "regression" if self.classes is None else "classification"

    @property
    def is_boosted(self) -> bool:
        """Whether the trees are summed, so that no subset of them is a model of its own."""
        return self.aggregation.kind == "sum"

    def subset(self, trees: Iterable[int]) -> "Forest":
        """The forest made of the given trees, in the given order."""
        chosen = tree_numbers(trees, len(self))
        ids = self.tree_ids or range(len(self))
        return replace(
            self,
            trees=tuple(self.trees[tree] for tree in chosen),
            tree_ids=tuple(ids[tree] for tree in chosen),
            fit_summary=FitSummary(),
            _r_model=None,
            _witnesses=(),
        )

    def with_transform(self, transform: Callable[[Any], Any]) -> "Forest":
        """A copy that sends rows through ``transform``, such as ``pipeline[:-1].transform``."""
        return replace(self, transform=transform, needs_transform=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Class labels or values, as the source library gives them."""
        return decide(self, forest_outputs(self, encode(self, X)))

    def predict_proba(self, X: Any) -> Floats:
        """Vote shares or mean class proportions, with columns in the order of ``classes``."""
        if self.classes is None:
            raise InputError("A regression forest has no class proportions; use predict.")
        shares = forest_outputs(self, encode(self, X))
        if (shares < 0).any():  # refitted leaves can overshoot
            shares = shares.clip(min=0) / shares.clip(min=0).sum(axis=1, keepdims=True)
        return shares

    def predict_trees(self, X: Any) -> NDArray[Any]:
        """Each tree's label or value, shape (n_trees, n_rows); raw scores for a boosted model."""
        rows = encode(self, X)
        dtype = leaf_predictions(self, self.trees[0]).dtype
        predictions = np.empty((len(self), len(rows)), dtype)
        for index, leaves in enumerate(find_leaves(self.trees, rows)):
            predictions[index] = leaf_predictions(self, self.trees[index]).take(leaves)
        return predictions

    def to_frame(self) -> "pd.DataFrame":
        """One row a node, with the real names of variables, categories and classes."""
        from pyrf_structure.forest.export import node_table

        return node_table(self)

    def to_gettree(self) -> "pd.DataFrame":
        """The tables of R's ``getTree``, stacked, with trees counted from 1.

        They hold splits and one class or value a leaf. A ``DataWarning`` names whatever else the
        forest needs in order to predict as it does, such as class proportions or cutoffs.

        Returns
        -------
        pandas.DataFrame
            One row a node, which ``read_forest`` reads back.

        Examples
        --------
        >>> stump = Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0, -1, -1],
        ...              threshold=[2.5, 0, 0], value=[0, 10, 20])
        >>> Forest(trees=[stump], features=[Feature("x")]).to_gettree()["prediction"].tolist()
        [0.0, 10.0, 20.0]
        """
        from pyrf_structure.forest.export import gettree_table

        return gettree_table(self)

    def to_newick(self) -> list[str]:
        """One Newick string a tree, with variable names on splits and predictions on leaves."""
        from pyrf_structure.forest.export import newick_strings

        return newick_strings(self)


def tree_numbers(trees: Iterable[int], n_trees: int) -> Ints:
    """Check a user's choice of trees."""
    chosen = np.asarray(list(trees) if isinstance(trees, Iterable) else trees)
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise InputError("Give the trees as a list of one or more tree numbers, such as [3, 17].")
    if len(outside := chosen[(chosen < 0) | (chosen >= n_trees)]):
        raise InputError(f"There is no tree {outside[0]}; choose from 0 to {n_trees - 1}.")
    return chosen.astype(np.intp)


def encode(forest: Forest, X: Any) -> Floats:
    """A user's table as the numbers that the trees split on: shape (n_rows, n_features)."""
    if forest.transform is not None:
        X = forest.transform(X)
    elif forest.needs_transform:
        steps = f" ({quoted(forest.transform_steps)})" if forest.transform_steps else ""
        raise InputError(
            f"These trees split on the output of preprocessing steps{steps} that the forest does "
            "not hold; call forest.with_transform(function) first, as with pipeline[:-1].transform."
        )
    by_name = forest.has_feature_names and not forest.needs_transform
    if by_name:
        X = add_terms(forest.feature_names, forest.terms, X)
    rows = encode_rows(
        forest.features,
        X,
        by_name=by_name,
        has_names=forest.has_feature_names,
        source=forest.source,
    )
    check_codes(forest.features, forest.maybe_codes, X, rows)
    return at_precision(forest, rows)


def at_precision(forest: Forest, rows: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return rows.astype(forest.precision, copy=False).astype(np.float64, copy=False)


def forest_outputs(forest: Forest, rows: Floats) -> Floats:
    """Class proportions or the one value for encoded rows: shape (n_rows, n_outputs)."""
    if forest.tree_ids is not None:
        require_averaging(forest, "Predicting from a subset of trees")
    total = np.zeros((len(rows), forest.trees[0].value.shape[1]))
    for outputs in tree_outputs(forest.trees, rows):
        total += outputs
    return finish_outputs(forest.aggregation, total, len(forest))


def decide(forest: Forest, outputs: Floats) -> NDArray[Any]:
    if forest.classes is None:
        return outputs[:, 0]
    return class_array(forest.classes)[winning_classes(forest.aggregation, outputs)]


def leaf_predictions(forest: Forest, tree: Tree) -> NDArray[Any]:
    """What one tree says at each of its leaves: a label, a value or, if summed, a raw score."""
    if forest.is_boosted:
        return tree.value.sum(axis=1)
    has_link = forest.aggregation.link != "identity"
    outputs = finish_outputs(forest.aggregation, tree.value, 1) if has_link else tree.value
    if forest.classes is None:
        return outputs[:, 0]
    return class_array(forest.classes)[outputs.argmax(axis=1)]


def class_array(classes: tuple[ClassLabel, ...]) -> NDArray[Any]:
    return np.array(classes, dtype=object if any(isinstance(c, str) for c in classes) else None)


def require_averaging(forest: Forest, work: str) -> None:
    if forest.is_boosted:
        raise InputError(
            f"{work} means nothing for a boosted model, whose trees each fit the errors of those "
            "before, nor where each tree scores one class; compare the trees' structure instead."
        )


def require_forest(forest: object) -> None:
    if not isinstance(forest, Forest):
        raise InputError(
            f"Expected a Forest but got {type(forest).__name__}; call read_forest on it first."
        )


def _validate(forest: Forest) -> None:
    if not forest.trees:
        raise InputError("The model has no trees; fit it first.")
    n_features = len(forest.features)
    check_forest_size(len(forest), sum(tree.n_nodes for tree in forest.trees), n_features)
    check_choice("precision", forest.precision, ("float64", "float32"))
    if repeated := [name for name, count in Counter(forest.feature_names).items() if count > 1]:
        raise InputError(f"Several variables are named {quoted(repeated)}; rename them and refit.")
    n_outputs = 1 if forest.classes is None else len(forest.classes)
    if n_outputs == 2 and forest.aggregation.link == "logistic":
        n_outputs = forest.trees[0].value.shape[1]
    for index, tree in enumerate(forest.trees):
        if tree.feature.max() >= n_features:
            raise InputError(
                f"Tree {index} has a variable index out of range for {n_features} variables; "
                "the model is damaged."
            )
        if tree.value.shape[1] != n_outputs:
            raise InputError(
                f"Tree {index} has {tree.value.shape[1]} outputs a leaf, not {n_outputs}; "
                "the model is damaged."
            )
    summary = forest.fit_summary
    for name, values, length in (
        ("tree_ids", forest.tree_ids, len(forest)),
        ("intercept", forest.aggregation.intercept, n_outputs),
        ("cutoff", forest.aggregation.cutoff, len(forest.classes or ())),
        ("impurity_importance", summary.impurity_importance, n_features),
        ("permutation_importance", summary.permutation_importance, n_features),
    ):
        if values is not None and len(values) != length:
            raise InputError(
                f"The model has {len(values)} values of {name}, not {length}; it is damaged."
            )
