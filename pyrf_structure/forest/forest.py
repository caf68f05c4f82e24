"""``Forest``: what it holds, what users call on it, and the check that its parts fit together."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from html import escape
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.frozen import FrozenDict, ReadOnly
from pyrf_structure.errors import InputError, check_choice, quoted
from pyrf_structure.forest.calibration import side_by_side
from pyrf_structure.forest.checking import checked_rows
from pyrf_structure.forest.describing import outline
from pyrf_structure.forest.encoding.codes import MaybeCodes
from pyrf_structure.forest.encoding.terms import Term
from pyrf_structure.forest.export.methods import Exportable
from pyrf_structure.forest.export.tables import gettree_table, newick_strings, node_table
from pyrf_structure.forest.features import Feature
from pyrf_structure.forest.fit_record import (
    NO_SOURCE_MODEL,
    FitSummary,
    InBagCounts,
    ModelCheck,
    PredictionCheck,
)
from pyrf_structure.forest.horizon import SurvivalCurves, survival_chances
from pyrf_structure.forest.output import Aggregation, ClassLabel, Output, make_output
from pyrf_structure.forest.predicting import (
    forest_decisions,
    forest_outputs,
    is_summary,
    leaf_predictions,
)
from pyrf_structure.forest.preprocessing.origins import Origin
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.forest.tree import Precision, Tree, check_forest_size, damaged, with_legend

# What it takes to draw a tree that was taken out of its forest, and to count rows in it.
_LEGEND = (
    *("features", "classes", "aggregation", "precision", "source", "origins"),
    *("has_feature_names", "terms", "needs_transform", "transform"),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest(ReadOnly, Exportable):
    """A read-only tree ensemble, made by ``fit_forest`` or ``read_forest``.

    ``len(forest)`` is its number of trees. To build one by hand, give ``trees``, ``features`` and,
    for classification, ``classes``.

    Parameters
    ----------
    trees : sequence of Tree
        The trees, counted from 0.
    features : sequence of Feature
        The variables, in the order in which the trees number them.
    classes : tuple, optional
        Class labels in the order of the leaves' outputs; None for regression.
    aggregation : Aggregation, optional
        How the trees' outputs combine; by default as a plain mean. Readers set it, and
        ``forest.aggregation`` shows its ``kind``, ``link``, ``intercept`` and ``cutoff``.
    precision : {"float64", "float32"}
        The type that the source library casts rows to before it compares them with thresholds.
    has_feature_names : bool
        False when the model was fitted on unnamed columns, which are then matched by position.
    target_name : str, optional
        What the forest predicts, where that is known.
    source : str
        The library that grew the trees, such as ``"randomForest"`` or ``"scikit-learn"``.
    tree_ids : tuple of int, optional
        For a subset, each tree's number in the forest that it was first taken from.
    fit_summary : FitSummary, optional
        The out-of-bag error and the importances that the library measured.
    notes : tuple of str
        Sentences on what was done to the data or the trees.
    options : mapping
        How the forest was fitted: engine, seed and the like.
    needs_transform : bool
        Whether the trees split on what a pipeline's earlier steps make of the rows.
    transform : callable, optional
        Those steps. They are code and are not saved; ``with_transform`` gives them back.
    transform_steps : tuple of str
        The names of those steps, where they are known.
    terms : mapping
        For each variable that a formula makes, such as ``log(x)``, how to compute it.
    maybe_codes : tuple
        The position and the range of thresholds of each variable that may have been a category
        in R, though the model does not say so.
    origins : tuple
        How each variable comes from the user's columns. Without ``needs_transform``, as for R's
        recipes, rows are prepared by these.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> stump = prs.Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0, -1, -1],
    ...                  threshold=[2.5, 0, 0], value=[0, 10, 20])
    >>> forest = prs.Forest(trees=[stump], features=[prs.Feature("size")])
    >>> forest.predict([[1], [4]]).tolist()
    [10.0, 20.0]
    """

    trees: tuple[Tree, ...]
    features: tuple[Feature, ...]
    classes: tuple[ClassLabel, ...] | None = None
    aggregation: Aggregation = field(default_factory=Aggregation)
    precision: Precision = "float64"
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
    origins: tuple[Origin, ...] = ()
    _in_bag: InBagCounts | None = None
    _curves: SurvivalCurves | None = None
    # Gives the randomForest object in R, so that cross_check can ask R itself. Never saved.
    _r_model: Callable[[], Any] | None = None
    # Checks against the live model, or against the predictions that its file keeps. Never saved.
    _prediction_checks: tuple[PredictionCheck, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "trees", tuple(self.trees))
        object.__setattr__(self, "features", tuple(self.features))
        if self.classes is not None:
            labels = (one.item() if isinstance(one, np.generic) else one for one in self.classes)
            object.__setattr__(self, "classes", tuple(labels))
        super().__post_init__()
        self._name_the_trees()
        _validate(self)

    def _name_the_trees(self) -> None:
        legend = FrozenDict({name: getattr(self, name) for name in _LEGEND})
        object.__setattr__(self, "trees", with_legend(self.trees, legend))

    def __len__(self) -> int:
        return len(self.trees)

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)} | NO_SOURCE_MODEL

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._name_the_trees()

    @property
    def feature_names(self) -> list[str]:
        """The variables' names, in the order in which the trees number them."""
        return [feature.name for feature in self.features]

    @property
    def task(self) -> str:
        """``"classification"``, ``"regression"`` or ``"survival"``.

        A forest whose output is not modelled gives its kind, such as ``"isolation"``.
        """
        if self.classes is not None:
            return "classification"
        of_numbers = "survival" if self.aggregation.is_risk else "regression"
        return self.aggregation.unmodelled or of_numbers

    @property
    def is_boosted(self) -> bool:
        """Whether the trees are summed, so that no subset of them is a model of its own."""
        return self.output.is_summed

    @property
    def _is_refitted(self) -> bool:
        """Whether the trees were refitted together, so that each saw all rows and is no model."""
        return bool(self.options.get("refit"))

    @property
    def in_bag(self) -> Ints | None:
        """How often each training row was drawn for each tree: shape (n_trees, n_rows).

        None where the source does not keep it, and after a merge.
        """
        counts = None if self._in_bag is None else self._in_bag.counts
        return counts if counts is not None and len(counts) == len(self) else None

    @cached_property
    def output(self) -> Output:
        return make_output(self.aggregation, self.classes, self.trees[0]._values.shape[1])

    @cached_property
    def _summands(self) -> tuple[Tree, ...]:
        """The trees, such that the sum of their leaf values determines the output."""
        return side_by_side(self.trees, self.aggregation.calibration)

    @cached_property
    def _passed_checks(self) -> dict[PredictionCheck, tuple[int, ModelCheck]]:
        """For each check, the size of the table that it passed on, and its result."""
        return {}

    def __repr__(self) -> str:
        nodes = np.median([tree.n_nodes for tree in self.trees])
        return (
            f"Forest({len(self):,} {self.task} trees from {self.source}, "
            f"{len(self.features):,} variables, median {nodes:,.0f} nodes)"
        )

    def __str__(self) -> str:
        return outline(self) if is_summary(self) else repr(self)

    def _repr_html_(self) -> str | None:
        return f"<pre>{escape(outline(self))}</pre>" if is_summary(self) else None

    def _as_trees(self) -> "Forest":
        return self

    def subset(self, trees: Iterable[int]) -> "Forest":
        """Take some of the trees as a forest of their own.

        Parameters
        ----------
        trees : iterable of int
            The trees' numbers, in the order that is wanted.

        Returns
        -------
        Forest
            Its ``tree_ids`` are the trees' numbers in the forest that they first came from.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> forest = prs.fit_forest(*prs.datasets.load_iris(), engine="sklearn", n_trees=10)
        >>> forest.subset([7, 2]).tree_ids
        (7, 2)
        """
        chosen = tree_numbers(trees, len(self))
        ids = self.tree_ids or range(len(self))
        pooled = tuple(replace(fold, n_trees=0) for fold in self.aggregation.calibration)
        return replace(
            self,
            trees=tuple(self.trees[tree] for tree in chosen),
            aggregation=replace(self.aggregation, calibration=pooled),
            tree_ids=tuple(ids[tree] for tree in chosen),
            fit_summary=FitSummary(),
            _in_bag=None if self._in_bag is None else self._in_bag.of_trees(chosen),
            _curves=None if self._curves is None else self._curves.of_trees(self.trees, chosen),
            **NO_SOURCE_MODEL,
        )

    def with_transform(self, transform: Callable[[Any], Any]) -> "Forest":
        """Give the forest the steps that rows pass before they reach its trees.

        Parameters
        ----------
        transform : callable
            From your table to the one that the trees split on, such as ``pipeline[:-1].transform``.

        Returns
        -------
        Forest
            A copy that takes your table.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, y = prs.datasets.load_iris()
        >>> in_mm = prs.fit_forest(10 * X, y, engine="sklearn", n_trees=10)
        >>> in_mm.with_transform(lambda in_cm: 10 * in_cm).predict(X[-1:]).tolist()
        ['virginica']
        """
        return replace(self, transform=transform, needs_transform=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict as the source library does.

        Parameters
        ----------
        X : DataFrame or array
            Rows. Columns are matched by name where the model has names, and otherwise by position.

        Returns
        -------
        numpy.ndarray
            One class label or value a row. A tied vote goes to the first class.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, y = prs.datasets.load_iris()
        >>> prs.fit_forest(X, y, engine="sklearn", n_trees=10).predict(X[::50]).tolist()
        ['setosa', 'versicolor', 'virginica']
        """
        return self.output.predictions(forest_decisions(self, checked_rows(self, X)))

    def predict_proba(self, X: Any) -> Floats:
        """Give the share of votes, or the mean proportion, of each class.

        Parameters
        ----------
        X : DataFrame or array
            Rows, as for ``predict``.

        Returns
        -------
        numpy.ndarray
            Shape (n_rows, n_classes), with columns in the order of ``classes``.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, y = prs.datasets.load_iris()
        >>> prs.fit_forest(X, y, engine="sklearn", n_trees=10).predict_proba(X[:1]).tolist()
        [[1.0, 0.0, 0.0]]
        """
        if self.classes is None:
            self.aggregation.require_output()
            raise InputError(f"A {self.task} forest has no class proportions; use predict.")
        return self.output.within_range(forest_outputs(self, checked_rows(self, X)))

    def predict_survival(self, X: Any, times: Any) -> Floats:
        """Give a survival forest's curves, as ranger or scikit-survival does.

        Parameters
        ----------
        X : DataFrame or array
            Rows, as for ``predict``.
        times : float or list of float
            In the units of the model's target, up to the last time that it saw.

        Returns
        -------
        numpy.ndarray
            Shape (n_rows, n_times): the chance of surviving to each time.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, outcome = [[1], [2]] * 20, [[5, 1], [30, 0]] * 20
        >>> forest = prs.fit_forest(X, outcome, engine="sklearn", n_trees=5)
        >>> forest.predict_survival([[1], [2]], [4, 10]).round(2).tolist()
        [[1.0, 0.0], [1.0, 1.0]]
        """
        return survival_chances(self, self.apply(X), times)

    def predict_trees(self, X: Any) -> NDArray[Any]:
        """Predict with each tree alone.

        Parameters
        ----------
        X : DataFrame or array
            Rows, as for ``predict``.

        Returns
        -------
        numpy.ndarray
            Shape (n_trees, n_rows): labels or values, and raw scores for a boosted model.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, y = prs.datasets.load_iris()
        >>> prs.fit_forest(X, y, engine="sklearn", n_trees=10).predict_trees(X).shape
        (10, 150)
        """
        self.aggregation.require_modelled()
        rows = checked_rows(self, X)
        dtype = self.output.leaf_predictions(self.trees[0]).dtype
        predictions = np.empty((len(self), len(rows)), dtype)
        for index, leaves in enumerate(find_leaves(self.trees, rows)):
            predictions[index] = leaf_predictions(self, self.trees[index]).take(leaves)
        return predictions

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : DataFrame or array
            Rows, as for ``predict``.

        Returns
        -------
        numpy.ndarray
            Shape (n_rows, n_trees), as in scikit-learn: node numbers, from 0.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> X, y = prs.datasets.load_iris()
        >>> prs.fit_forest(X, y, engine="sklearn", n_trees=10).apply(X).shape
        (150, 10)
        """
        return np.column_stack(list(find_leaves(self.trees, checked_rows(self, X))))

    def to_frame(self) -> pd.DataFrame:
        """List the nodes of all trees, with the real names of variables, categories and classes.

        Returns
        -------
        pandas.DataFrame
            One row a ``node`` of a ``tree``: its ``depth``, its ``left`` and ``right`` children,
            and either the ``variable``, ``threshold``, what ``goes_left`` and ``missing_left``, or
            the ``prediction``.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> forest = prs.fit_forest(*prs.datasets.load_iris(), engine="sklearn", n_trees=10)
        >>> len(forest.to_frame().query("depth == 0"))
        10
        """
        return node_table(self)

    def to_gettree(self) -> pd.DataFrame:
        """Stack the tables of R's ``getTree``, with trees counted from 1.

        They hold splits and one class or value a leaf. A ``DataWarning`` names whatever else the
        forest needs in order to predict as it does, such as class proportions or cutoffs.
        Where the library rounds rows to float32, thresholds move by that rounding, so that R splits
        unrounded rows in the same way.

        Returns
        -------
        pandas.DataFrame
            One row a node, which ``read_forest`` reads back.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> stump = prs.Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0, -1, -1],
        ...                  threshold=[2.5, 0, 0], value=[0, 10, 20])
        >>> forest = prs.Forest(trees=[stump], features=[prs.Feature("size")])
        >>> forest.to_gettree()["prediction"].tolist()
        [0.0, 10.0, 20.0]
        """
        return gettree_table(self)

    def to_newick(self) -> list[str]:
        """Write the trees in Newick's notation, which ape and other phylogenetic tools read.

        Returns
        -------
        list of str
            One a tree, with variable names on splits and predictions on leaves.

        Examples
        --------
        >>> import pyrf_structure as prs
        >>> stump = prs.Tree(left=[1, -1, -1], right=[2, -1, -1], feature=[0, -1, -1],
        ...                  threshold=[2.5, 0, 0], value=[0, 10, 20])
        >>> prs.Forest(trees=[stump], features=[prs.Feature("size")]).to_newick()
        ['(10,20)size;']
        """
        return newick_strings(self)


def tree_numbers(trees: Iterable[int], n_trees: int) -> Ints:
    """Check a user's choice of trees."""
    chosen = np.asarray(list(trees) if isinstance(trees, Iterable) else trees)
    if chosen.ndim != 1 or not len(chosen) or chosen.dtype.kind not in "iu":
        raise InputError("Give the trees as a list of one or more tree numbers, such as [3, 17].")
    outside = chosen[(chosen < 0) | (chosen >= n_trees)]
    if len(outside):
        raise InputError(f"There is no tree {outside[0]}; choose from 0 to {n_trees - 1}.")
    return chosen.astype(np.intp)


def forest_around(tree: Tree) -> Forest:
    """A forest of this one tree, with the names of the forest that it came from, if any."""
    if tree._legend is not None:
        return Forest(trees=(tree,), **tree._legend)
    features = tuple(Feature(f"x{k}") for k in range(max(tree.feature.max(), 0) + 1))
    n_outputs = tree.value.shape[1]
    classes = tuple(range(n_outputs)) if n_outputs > 1 else None
    return Forest(trees=(tree.replace(),), features=features, classes=classes)


def _validate(forest: Forest) -> None:
    if not forest.trees:
        raise InputError("The model has no trees; fit it first.")
    n_nodes = sum(tree.n_nodes for tree in forest.trees)
    check_forest_size(len(forest), n_nodes, len(forest.features))
    check_choice("precision", forest.precision, get_args(Precision))
    if repeated := [name for name, count in Counter(forest.feature_names).items() if count > 1]:
        raise InputError(f"Several variables are named {quoted(repeated)}; rename them and refit.")
    n_leaf_values = 1 if forest.classes is None else len(forest.classes)
    may_be_one_margin = n_leaf_values == 2 and forest.aggregation.link == "logistic"
    if may_be_one_margin or forest.aggregation.unmodelled:
        n_leaf_values = forest.output.n_leaf_values
    summary, n_features = forest.fit_summary, len(forest.features)
    for k, tree in enumerate(forest.trees):
        asking = tree if tree.surrogates is None else tree.surrogates.tests
        if max(tree.feature.max(), asking.feature.max()) >= n_features:
            raise damaged(f"Tree {k} has a variable index out of range for {n_features} variables")
        if (n_outputs := tree._values.shape[1]) != n_leaf_values:
            raise damaged(f"Tree {k} has {n_outputs} outputs a leaf, not {n_leaf_values}")
    if forest._curves is not None and forest._curves.steps.shape[0] != n_nodes:
        raise damaged("The survival curves do not fit the trees")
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
