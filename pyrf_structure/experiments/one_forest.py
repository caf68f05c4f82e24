"""The experiments that look closely at a single forest, or at the table itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure.analysis import Analysis, analyze
from pyrf_structure.errors import check_seed
from pyrf_structure.experiments.table import as_table
from pyrf_structure.fitting import fit_forest
from pyrf_structure.fitting.training import prepare
from pyrf_structure.forest import Forest
from pyrf_structure.forest.doubts import checked_rows
from pyrf_structure.forest.forest import require_forest
from pyrf_structure.forest.targets import as_column, encode_target
from pyrf_structure.representatives.measures import subset_outputs


def single_forest(
    X: Any,
    y: Any,
    n_trees: int = 100,
    n_clusters: int = 3,
    *,
    engine: str = "auto",
    backend: str = "auto",
    seed: int = 0,
    test_size: float = 0.25,
    task: str = "auto",
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> Analysis:
    """Split the table once, grow a forest with importances, and analyse it on the test rows.

    The result holds all that the thesis's heatmaps, dendrograms, maps and t-tests need.
    """
    table = as_table(X, y, task, categorical, drop)
    train, test = table.split(test_size, np.random.default_rng(check_seed(seed)))
    forest = fit_forest(
        train.X,
        train.y,
        engine=engine,
        n_trees=n_trees,
        seed=seed,
        task=table.task,
        categorical=table.categorical,
        importance=True,
    )
    held_out = {"X_test": test.X, "y_test": test.y}
    return analyze(
        forest, train.X, train.y, **held_out, n_clusters=n_clusters, backend=backend, seed=seed
    )


def variable_importance(forest: Forest) -> pd.DataFrame:
    """The model's own ``impurity`` (Gini) and ``permutation`` importance; NaN if unmeasured."""
    require_forest(forest)
    return pd.DataFrame(
        {
            "variable": forest.feature_names,
            "impurity": forest.fit_summary.impurity_importance or np.nan,
            "permutation": forest.fit_summary.permutation_importance or np.nan,
        }
    )


def target_correlations(X: Any, y: Any, *, task: str = "auto") -> pd.DataFrame:
    """How strongly each ``variable`` goes with the target (the thesis's Figure 3.12).

    ``correlation`` is Pearson's for a number against a number, or against the second of two
    classes. Where categories leave no sign, it is the correlation ratio or Cramér's V.
    """
    training = prepare(X, y, most_unordered=np.size(y), task=task)
    outputs = training.target.as_outputs()
    target = outputs[:, 1:] if outputs.shape[1] > 1 else outputs
    correlations = [
        _correlation(
            column[:, None] == np.unique(column)[1:] if f.levels else column[:, None], target
        )
        for f, column in zip(training.predictors.features, training.predictors.rows.T, strict=True)
    ]
    names = [feature.name for feature in training.predictors.features]
    table, classes = (
        pd.DataFrame({"variable": names, "correlation": correlations}),
        training.target.classes,
    )
    if classes and len(classes) == 2:
        table.attrs["positive_class"] = str(classes[1])
    return table


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The root mean square of the canonical correlations; signed between single columns."""
    if not first.size or not np.ptp(first.astype(float)):
        return np.nan
    if first.shape[1] == second.shape[1] == 1:
        return float(np.corrcoef(first[:, 0], second[:, 0])[0, 1])
    a, b = (np.linalg.qr(side - side.mean(axis=0))[0] for side in (first, second))
    return float(np.sqrt(((a.T @ b) ** 2).sum() / min(a.shape[1], b.shape[1])))


def group_scores(forest: Forest, X: Any, y: Any, groups: Any) -> pd.DataFrame:
    """Each ``tree``'s ``score`` on each ``group`` of rows (the thesis's Figure 3.20)."""
    require_forest(forest)
    forest.output.require_averaging("The score of one tree")
    rows = checked_rows(forest, X, y)
    target, column = encode_target(forest, y, len(rows)), as_column(groups, len(rows))
    members = column.groupby(column, observed=True).indices
    singly = subset_outputs(forest, rows, list(np.arange(len(forest))[:, None]))
    records = [
        (tree, group, forest.output.score_outputs(outputs[own], target[own]))
        for tree, outputs in enumerate(singly)
        for group, own in members.items()
    ]
    return pd.DataFrame(records, columns=["tree", "group", "score"])
