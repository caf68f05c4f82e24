"""Scoring the forest against a few of its trees, and simpler models, over many random splits."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pyrf_structure import structure
from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.clock import thread_seconds
from pyrf_structure._support.files import PathLike
from pyrf_structure._support.sampling import count_test_rows
from pyrf_structure.errors import InputError, check_choice, check_count, check_seed
from pyrf_structure.experiments.baselines import CRITERIA, linear_predictions, pruned_tree
from pyrf_structure.experiments.running import (
    Outcome,
    Workers,
    claim_folder,
    draw_seed,
    run_tasks,
    task_rng,
)
from pyrf_structure.experiments.table import Dataset, as_dataset
from pyrf_structure.forest import Forest
from pyrf_structure.forest.encoding.table import as_frame, parse_columns
from pyrf_structure.forest.features import fill_missing
from pyrf_structure.forest.output import score_name_of
from pyrf_structure.forest.predicting import encode, forest_outputs
from pyrf_structure.forest.tree import at_precision
from pyrf_structure.inputs.cases import EncodedTable
from pyrf_structure.inputs.fitting.engines import MOST_UNORDERED, choose_engine, grow
from pyrf_structure.inputs.targets import encode_target
from pyrf_structure.surrogates import (
    Refitter,
    make_pool,
    make_synthetic_rows,
    random_outputs,
    select,
)

_FEW_TREES = ("center_trees", "random_trees", "selected_trees", "refitted_trees")
METHODS = ("forest", *_FEW_TREES, "single_tree", "linear")

# Each use of random numbers has a stream of its own, so that no method disturbs another.
_SPLIT, _RANDOM_TREES, _SYNTHETIC_ROWS = range(3)


def repeated_splits(
    X: Any,
    y: Any,
    n_splits: int = 100,
    n_clusters: int = 3,
    *,
    engine: str = "auto",
    seed: int = 0,
    n_jobs: int | None = None,
    methods: Iterable[str] = METHODS,
    n_trees: int = 100,
    test_size: float = 0.25,
    criterion: str = "gini",
    task: str = "auto",
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    scheduler: Any = None,
    checkpoint: PathLike | None = None,
) -> pd.DataFrame:
    """Score each method on the test rows of many random splits (the thesis's section 3.2.2).

    The result depends on ``seed`` alone, not on the workers or on interruptions.

    Parameters
    ----------
    X : DataFrame or array
        The predictors.
    y : array-like
        One target a row.
    n_splits : int, default 100
        How many random splits.
    n_clusters : int, default 3
        How many trees stand for the forest.
    engine : str, default "auto"
        What grows the forests, as in ``fit_forest``.
    seed : int, default 0
        For every random choice.
    n_jobs : int, optional
        Local processes, as in scikit-learn.
    scheduler : str or distributed.Client, optional
        A Dask cluster to work on instead.
    methods : list of str, default all
        Of ``forest``; ``n_clusters`` of its trees as ``center_trees``, ``random_trees`` (a mean
        over 50 draws), ``selected_trees`` and ``refitted_trees``; ``single_tree``, pruned by
        cross-validation with ``criterion`` ``"gini"`` or ``"entropy"``; and ``linear``.
    n_trees : int, default 100
        The size of each forest.
    test_size : float, default 0.25
        The share of rows that are held out.
    criterion : str, default "gini"
        For ``single_tree``: ``"gini"`` or ``"entropy"``.
    task : str, default "auto"
        As in ``fit_forest``.
    categorical : str or list of str, optional
        Columns to treat as categories.
    drop : str or list of str, optional
        Columns to leave out.
    checkpoint : str or path, optional
        A folder in which finished splits are kept, so that a stopped run goes on where it was.

    Returns
    -------
    pandas.DataFrame
        ``split``, ``method`` and ``score``: accuracy, in which a vote tied among k classes
        counts 1/k if the true class is one of them, or RMSE for regression.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> scores = prs.repeated_splits(X, y, 3, engine="sklearn", n_trees=10,
    ...                              methods=["forest", "random_trees"])
    >>> scores.shape
    (6, 3)
    """
    counts = (check_count("n_clusters", n_clusters),)
    plan = _SplitPlan(methods, counts, engine, n_trees, test_size, criterion, seed)
    table = as_dataset(X, y, task, categorical, drop)
    scores = _run_splits(table, plan, n_splits, Workers(n_jobs, scheduler), checkpoint)
    return scores.drop(columns="n_clusters")


def score_by_clusters(
    X: Any,
    y: Any,
    n_splits: int = 100,
    max_clusters: int = 20,
    *,
    engine: str = "auto",
    seed: int = 0,
    n_jobs: int | None = None,
    n_trees: int = 100,
    test_size: float = 0.25,
    task: str = "auto",
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    scheduler: Any = None,
    checkpoint: PathLike | None = None,
) -> pd.DataFrame:
    """``repeated_splits`` for 1 to ``max_clusters`` trees (the thesis's Figure 3.16).

    Parameters
    ----------
    X : DataFrame or array
        The predictors.
    y : array-like
        One target a row.
    n_splits : int, default 100
        How many random splits.
    max_clusters : int, default 20
        The greatest number of trees to try.
    engine : str, default "auto"
        What grows the forests, as in ``fit_forest``.
    seed : int, default 0
        For every random choice.
    n_jobs : int, optional
        Local processes, as in scikit-learn.
    n_trees : int, default 100
        The size of each forest.
    test_size : float, default 0.25
        The share of rows that are held out.
    task : str, default "auto"
        As in ``fit_forest``.
    categorical : str or list of str, optional
        Columns to treat as categories.
    drop : str or list of str, optional
        Columns to leave out.
    scheduler : str or distributed.Client, optional
        A Dask cluster to work on instead.
    checkpoint : str or path, optional
        A folder in which finished splits are kept, so that a stopped run goes on where it was.

    Returns
    -------
    pandas.DataFrame
        ``split``, ``method``, ``n_clusters`` (0 for the whole forest) and ``score``.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> scores = prs.experiments.score_by_clusters(X, y, 1, 2, engine="sklearn", n_trees=10)
    >>> sorted(set(scores["n_clusters"]))
    [0, 1, 2]
    """
    counts = tuple(range(1, check_count("max_clusters", max_clusters) + 1))
    plan = _SplitPlan(("forest", *_FEW_TREES), counts, engine, n_trees, test_size, "gini", seed)
    table = as_dataset(X, y, task, categorical, drop)
    return _run_splits(table, plan, n_splits, Workers(n_jobs, scheduler), checkpoint)


def paired_differences(
    scores: pd.DataFrame,
    baseline: str = "forest",
    *,
    test_size: float | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Each method's score minus the baseline's, split by split.

    Splits share rows, so the plain t-interval is far too narrow. Following Nadeau and Bengio
    (2003), the variance of the mean is s² (1 / n_splits + n_test / n_train).

    Parameters
    ----------
    scores : pandas.DataFrame
        From ``repeated_splits``.
    baseline : str, default "forest"
        The method that the others are compared with.
    test_size : float, optional
        By default what ``repeated_splits`` used, or 0.25 for a table read back from a file.
    confidence : float, default 0.95
        The level of the intervals.

    Returns
    -------
    pandas.DataFrame
        ``method``, ``baseline``, the mean ``difference``, its interval from ``low`` to ``high``,
        and a ``p_value``.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> scores = prs.repeated_splits(X, y, 3, engine="sklearn", n_trees=10,
    ...                              methods=["forest", "random_trees"])
    >>> prs.experiments.paired_differences(scores)["method"].tolist()
    ['random_trees']
    """
    share = scores.attrs.get("test_size", 0.25) if test_size is None else test_size
    if not (0 < share < 1 and 0 < confidence < 1):
        raise InputError("test_size and confidence are shares; give numbers between 0 and 1.")
    if scores.duplicated(["split", "method"]).any():
        raise InputError("A method has several scores in one split; choose one n_clusters first.")
    wide = scores.pivot(index="split", columns="method", values="score")[scores["method"].unique()]
    check_choice("baseline", baseline, list(wide))
    differences = wide.drop(columns=baseline).sub(wide[baseline], axis=0)
    n = len(differences)
    test_to_train = share / (1 - share)
    mean = differences.mean()
    error = np.sqrt(differences.var() * (1 / n + test_to_train))
    margin = error * stats.t.ppf((1 + confidence) / 2, n - 1)
    table = pd.DataFrame({"baseline": baseline, "difference": mean})
    table["low"], table["high"] = mean - margin, mean + margin
    table["p_value"] = 2 * stats.t.sf((mean / error).abs(), n - 1)
    return table.rename_axis("method").reset_index()


@dataclass
class _SplitPlan:
    """The checked settings, all of which a checkpoint must share."""

    methods: Iterable[str]
    cluster_counts: tuple[int, ...]
    engine: str
    n_trees: int
    test_size: float
    criterion: str
    seed: int

    def __post_init__(self) -> None:
        given = self.methods
        self.methods = (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
        if not self.methods:
            raise InputError("There is nothing to score; name at least one method.")
        for name in self.methods:
            check_choice("A method", name, METHODS)
        check_choice("criterion", self.criterion, CRITERIA)
        self.n_trees = check_count("n_trees", self.n_trees)
        structure.check_options(self.n_trees, max(self.cluster_counts), "complete", "distances")
        self.engine, self.seed = choose_engine(self.engine), check_seed(self.seed)


def _run_splits(
    table: Dataset, plan: _SplitPlan, n_splits: int, workers: Workers, checkpoint: PathLike | None
) -> pd.DataFrame:
    n_splits = check_count("n_splits", n_splits)
    n_test = count_test_rows(len(table.y), plan.test_size)
    if checkpoint is not None:
        claim_folder(Path(checkpoint), {"table": table.fingerprint(), **asdict(plan)})
    outcomes = run_tasks(partial(_run_split, table, plan), n_splits, workers, checkpoint)
    try:
        records = [
            (split, method, k, float(score))
            for split, outcome in enumerate(outcomes)
            for wanted in plan.methods
            for method, k, score in outcome["scores"]
            if method == wanted
        ]
        seconds = {key: sum(one[key] for one in outcomes) for key in ("seconds", "fitting_seconds")}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"A file in {checkpoint} is damaged; delete the folder.") from error
    scores = pd.DataFrame(records, columns=["split", "method", "n_clusters", "score"])
    metric = score_name_of(table.task)
    scores.attrs = {"metric": metric, "test_size": n_test / len(table.y), **seconds}
    return scores


def _run_split(table: Dataset, plan: _SplitPlan, split: int) -> Outcome:
    """Scores as (method, K, score), with K = 0 where it has no meaning; and CPU seconds."""
    started, rng = thread_seconds(), task_rng(plan.seed, split, _SPLIT)
    train, test = table.split(plan.test_size, rng)
    training, seed = train.prepare(MOST_UNORDERED[plan.engine]), draw_seed(rng)
    forest, fitting = grow(training, plan.engine, plan.n_trees, seed)
    rows, target = encode(forest, test.X), encode_target(forest, test.y, len(test.y))

    def score(outputs: Floats) -> float:
        # R breaks a tied vote at random. Giving it to the first class would bias every even K.
        return forest.output.score_sharing_ties(outputs, target)

    scores = [("forest", 0, score(forest_outputs(forest, rows)))]
    train_rows = at_precision(training.predictors.rows, forest.precision)
    for method, k, draws in _few_trees(forest, train_rows, rows, plan, split):
        scores.append((method, k, float(np.mean([score(draw) for draw in draws]))))
    if wanted := [method for method in ("single_tree", "linear") if method in plan.methods]:
        ranked = train.prepare(MOST_UNORDERED["sklearn"])
        features = ranked.predictors.features
        ranked_rows = fill_missing(features, parse_columns(features, as_frame(test.X)))
        for method in wanted:
            before = thread_seconds()
            if method == "linear":
                decisions = linear_predictions(ranked, ranked_rows)
            else:
                decisions = pruned_tree(ranked, plan.criterion, seed).predict(ranked_rows)
            fitting += thread_seconds() - before
            scores.append((method, 0, forest.output.score(decisions, target)))
    return {"scores": scores, "seconds": thread_seconds() - started, "fitting_seconds": fitting}


def _few_trees(
    forest: Forest, train_rows: Floats, rows: Floats, plan: _SplitPlan, split: int
) -> Iterator[tuple[str, int, list[Floats]]]:
    counts = plan.cluster_counts
    if "center_trees" in plan.methods:
        distances = structure.compare(forest, backend=structure.backend_without_r(forest))
        merges = structure.link(distances.condensed(), "complete")
        for k in counts:
            centers = structure.find_centers(distances, structure.cut(merges, k))[0]
            yield "center_trees", k, [forest_outputs(forest.subset(centers), rows)]
    if "random_trees" in plan.methods:
        for k in counts:
            rng = task_rng(plan.seed, split, _RANDOM_TREES, k)
            yield "random_trees", k, list(random_outputs(forest, rows, k, rng))
    if wanted := [name for name in ("selected_trees", "refitted_trees") if name in plan.methods]:
        cases = EncodedTable(forest, None, train_rows).cases()
        synthetic = make_synthetic_rows(forest, cases, task_rng(plan.seed, split, _SYNTHETIC_ROWS))
        pool = make_pool(synthetic, max(counts))
        for method in wanted:
            refitter = Refitter(pool) if method == "refitted_trees" else None
            for k in counts:
                yield method, k, [forest_outputs(select(pool, k, refitter), rows)]
