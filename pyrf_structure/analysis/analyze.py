"""``analyze``."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats, read_only
from pyrf_structure._support.cautions import cautions_in, collecting, warn
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure._support.threads import count_workers
from pyrf_structure.analysis import findings
from pyrf_structure.analysis.evaluation import evaluate_trees
from pyrf_structure.analysis.model_check import check_model, describe_checks, describe_no_check
from pyrf_structure.analysis.provenance import versions
from pyrf_structure.analysis.results import Analysis
from pyrf_structure.analysis.small_models import probe, score_rules
from pyrf_structure.clustering import Clustering, Verdict, assess_clusters, cluster, cluster_drivers
from pyrf_structure.clustering.agreement import silhouettes
from pyrf_structure.clustering.cluster import check_options
from pyrf_structure.clustering.profiles import build_profiles
from pyrf_structure.clustering.stability import stabilities
from pyrf_structure.clustering.verdict import MOST_JUDGED_TREES
from pyrf_structure.comparisons import THESIS_COMPARISONS, Dissimilarities, find_duplicates
from pyrf_structure.comparisons.by_matching import read_tolerance
from pyrf_structure.comparisons.combining import Weights
from pyrf_structure.comparisons.compare import Comparisons, run_job
from pyrf_structure.comparisons.job import Job
from pyrf_structure.cross_checking import Step, check_sample
from pyrf_structure.errors import InputError, check_seed
from pyrf_structure.forest import Forest
from pyrf_structure.forest.cases import Cases, read_cases
from pyrf_structure.insight.consensus import find_consensus
from pyrf_structure.r import session, treespace
from pyrf_structure.readers import read_forest
from pyrf_structure.representatives.probes import FEWEST_TO_SPLIT
from pyrf_structure.rules.distilling import MAX_CONDITIONS, N_RULES, find_rules

_MOST_ROWS_FOR_A_VERDICT = 2_000


def analyze(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    X_test: Any = None,
    y_test: Any = None,
    n_clusters: int | Literal["auto"] = 3,
    comparisons: Comparisons = THESIS_COMPARISONS,
    backend: str = "auto",
    normalize: str = "minmax",
    weights: Weights = None,
    linkage: str = "complete",
    on: str = "distances",
    seed: int = 0,
    n_jobs: int | None = None,
    split_tolerance: float | Mapping[str, float] | None = None,
) -> Analysis:
    """Find what a forest learned, which rules stand for it, and how its trees differ and group.

    Where the live model is at hand, or its file keeps predictions, the trees as read are first
    held to those, and a mismatch is an error. Where ``backend="auto"`` passes over R for speed,
    R still checks a sample of pairs.

    Parameters
    ----------
    model : object or path
        A Forest, or anything that ``read_forest`` takes.
    X, y : array-like
        The training rows, and their targets. Without rows only structure is analysed.
    X_test, y_test : array-like
        Rows that the forest has not seen. They confirm the consensus, and fidelity and scores are
        measured on them. Without, out-of-bag rows confirm, and a quarter of ``X`` gives fidelity
        and scores, which flatters a forest that was trained on it.
    n_clusters : int or "auto", default 3
        How many clusters to cut, or "auto" for the stable groups, if there are any.
    linkage, on : str
        How to cluster, as in ``cluster``.
    comparisons : str, callable, or a list or mapping of them
        How to compare trees, as in ``compare``; by default in the thesis's five ways.
    backend, normalize : str
        What computes Kendall-Colijn, and how distances are scaled, as in ``compare``.
    weights : sequence or mapping of float, optional
        Each comparison's weight in the sum.
    seed : int, default 0
        For every sample and random choice.
    n_jobs : int, optional
        Threads, as in scikit-learn.
    split_tolerance : float or mapping, optional
        As in ``compare``, for ``split_points``.

    Returns
    -------
    Analysis
        Print it for the findings; ``write_report`` and ``save`` take it.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=30)
    >>> prs.analyze(forest, X, y, backend="python").verdict.n_clusters
    1
    """
    forest, seed, n_threads = read_forest(model), check_seed(seed), count_workers(n_jobs)
    check_options(len(forest), n_clusters, linkage, on)
    tolerances = read_tolerance(forest, split_tolerance)
    if X is None and X_test is not None:
        raise InputError("X_test was given without X; trees are chosen on the training rows.")
    with collecting() as about_rows:
        given, test = read_cases(forest, X, y), read_cases(forest, X_test, y_test, "_test")
        model_checks = check_model(forest, X, y, seed)
    for caution in about_rows:
        warn(caution.message)
    job = Job(forest, given.rows if given else None, n_threads, tolerances)
    distances = run_job(job, comparisons, backend=backend, normalize=normalize, weights=weights)
    del job  # its working arrays are as large as the forest
    clustering = cluster(distances, n_clusters, linkage=linkage, on=on, seed=seed)
    verdict = clustering.verdict or assess_clusters(distances, seed=seed)
    with collecting() as about_test_rows:
        learned = find_consensus(forest, given, test, seed)
    for caution in about_test_rows:
        warn(caution.message)
    evaluation = scores = by_prediction = rule_model = rule_scores = None
    if given and (not forest.is_boosted or _has_rules(forest, given)):
        probing = probe(forest, given, X, seed)
        rule_model = find_rules(probing.probes, X, N_RULES, MAX_CONDITIONS, seed)
        rule_scores = score_rules(rule_model, probing, given, test, X_test if test else X, seed)
    if given and not forest.is_boosted:
        evaluation, scores = evaluate_trees(probing, clustering, given, test, seed)
        by_prediction = _judge_predictions(forest, given, seed, n_threads)
    profiles = build_profiles(forest, clustering, scores).join(
        _silhouette_and_stability(distances, clustering, verdict, seed)
    )
    drivers, duplicates = cluster_drivers(distances, clustering, seed=seed), find_duplicates(forest)
    check = _check_in_r(forest, distances, backend, seed)
    by = "structure" if distances.names == THESIS_COMPARISONS else ", ".join(distances.names)
    sentences = {
        "learned": findings.on_learned(learned, about_test_rows),
        "rules": findings.on_rules(rule_scores, is_held_out=test is not None),
        "groups": findings.on_groups(by, verdict, by_prediction, len(forest)),
        "clusters": findings.on_clusters(clustering, verdict, drivers, profiles),
        "representatives": findings.on_representatives(forest, evaluation, bool(about_test_rows)),
        "labels": findings.on_labels(distances),
        "duplicates": findings.on_duplicates(duplicates),
        "r": findings.on_r(distances, check, backend),
        "model": describe_checks(model_checks) or describe_no_check(forest),
    }
    cautions = dict.fromkeys([*cautions_in(forest.notes), *about_rows, *about_test_rows])
    return Analysis(
        consensus=learned,
        rule_model=rule_model,
        rule_scores=rule_scores,
        forest=forest,
        dissimilarities=distances,
        clustering=clustering,
        verdict=verdict,
        prediction_verdict=by_prediction,
        drivers=drivers,
        profiles=profiles,
        duplicates=duplicates,
        evaluation=evaluation,
        findings={topic: text for topic, text in sentences.items() if text},
        warnings=tuple(caution.message for caution in cautions),
        provenance={
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(with_r=check is not None or forest.options.get("engine") == "r"),
            "backend": distances.backend,
            "seed": seed,
            "options": {
                "n_clusters": n_clusters,
                "weights": dict(distances.weights),
                "normalize": normalize,
                "linkage": clustering.linkage,
                "on": clustering.on,
                **_stated_tolerances(forest, tolerances),
            },
            "forest": {"source": forest.source, **forest.options},
            "model_checks": [asdict(one) for one in model_checks],
        },
    )


def _has_rules(boosted: Forest, given: Cases) -> bool:
    """Its trees can still be compared where it does not predict, or has too few rows."""
    predicts = boosted.tree_ids is None and not boosted.aggregation.unread
    return predicts and given.n_given >= FEWEST_TO_SPLIT


def _stated_tolerances(forest: Forest, tolerances: Floats | None) -> dict[str, Any]:
    if tolerances is None:
        return {}
    by_name = pd.Series(tolerances, index=forest.feature_names)
    return {"split_tolerance": by_name.dropna().to_dict()}


def _judge_predictions(forest: Forest, given: Cases, seed: int, n_threads: int) -> Verdict:
    """The verdict on a sample of the trees, restated in the whole forest's tree numbers."""
    trees = sample_indices(len(forest), MOST_JUDGED_TREES, seed)
    rows = given.rows[sample_indices(len(given.rows), _MOST_ROWS_FOR_A_VERDICT, seed)]
    distances = run_job(Job(forest.subset(trees), rows, n_threads), "prediction")
    verdict = assess_clusters(distances, seed=seed)
    labels = np.full(len(forest), -1)
    labels[trees] = verdict.labels
    outliers = tuple(int(trees[position]) for position in verdict.outliers)
    return replace(verdict, labels=read_only(labels), outliers=outliers)


def _silhouette_and_stability(
    distances: Dissimilarities, clustering: Clustering, verdict: Verdict, seed: int
) -> pd.DataFrame:
    """One row a cluster; absent for one that the sample misses."""
    rng = np.random.default_rng(seed)
    trees = sample_indices(distances.n_trees, MOST_JUDGED_TREES, rng)
    labels, clusters = pd.factorize(clustering.labels[trees])
    matrix = distances.matrix(trees=trees)
    if verdict.scores.empty:
        stability = np.full(len(clusters), np.nan)
    elif clustering.verdict is not None:
        stability = np.array(verdict.stability)[clusters]
    else:
        stability = stabilities(matrix, labels, clustering.linkage, rng, clustering.on)
    silhouette = np.bincount(labels, silhouettes(matrix, labels)) / np.bincount(labels)
    return pd.DataFrame({"silhouette": silhouette, "stability": stability}, index=clusters)


def _check_in_r(forest: Forest, distances: Dissimilarities, asked: str, seed: int) -> Step | None:
    is_wanted = "kendall_colijn" in distances.names and asked in ("auto", "r")
    if is_wanted and session.is_available(*treespace.PACKAGES):
        return check_sample(forest, distances, seed)
    return None
