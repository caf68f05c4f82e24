"""How well a few trees stand for the forest, on rows that had no part in choosing them."""

from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure.analysis.cases import Cases
from pyrf_structure.analysis.results import Evaluation
from pyrf_structure.clustering import Clustering
from pyrf_structure.clustering.profiles import score_clusters
from pyrf_structure.forest import Forest
from pyrf_structure.forest.forest import forest_outputs
from pyrf_structure.forest.scoring import fidelity_of, score_outputs
from pyrf_structure.representatives.measures import random_outputs, size_curve
from pyrf_structure.representatives.pool import make_pool
from pyrf_structure.representatives.probes import split_rows
from pyrf_structure.representatives.rules import build_rules
from pyrf_structure.representatives.selection import select
from pyrf_structure.representatives.summary import MAX_LEAVES, distill

_MOST_OUTPUTS = 20_000_000
_FEWEST_ROWS = 200


def evaluate(
    forest: Forest, clustering: Clustering, given: Cases, test: Cases | None, seed: int
) -> tuple[Evaluation, tuple[Floats, Floats] | None]:
    """The evaluation and, given targets, the scores of trees and clusters."""
    rng, k = np.random.default_rng(seed), clustering.n_clusters
    choosing, checking = (
        (given, test) if test else map(given.take, split_rows(len(given.rows), rng))
    )
    most_rows = max(_MOST_OUTPUTS // (len(forest) * forest.trees[0].value.shape[1]), _FEWEST_ROWS)
    checking = checking.take(sample_indices(len(checking.rows), most_rows, rng))
    rows, target = checking.rows, checking.target
    pool = make_pool(forest, choosing.rows, rng, least=k)
    selected, refitted = select(pool, k, refit=False), select(pool, k, refit=True)
    summary = distill(forest, choosing.rows, rows, MAX_LEAVES, rng)
    reference = forest_outputs(forest, rows)

    def measure(method: str, small: Forest, draws: list[Floats] | None = None) -> dict[str, Any]:
        # Votes are weighed against the forest's cutoffs, which the summary tree has learned.
        weights = forest.aggregation.cutoff if small is summary else None
        outputs = draws or [forest_outputs(small, rows) * np.asarray(weights or 1.0)]
        record = {"method": method, "n_trees": len(small)}
        record["fidelity"] = np.mean([fidelity_of(forest, own, reference) for own in outputs])
        if target is not None:
            record["score"] = np.mean([score_outputs(forest, own, target) for own in outputs])
        return record

    records = [
        measure("forest", forest, [reference]),
        measure("center_trees", forest.subset(clustering.centers)),
        measure("random_trees", selected, list(random_outputs(forest, rows, k, rng))),
        measure("selected_trees", selected),
        measure("refitted_trees", refitted),
        measure("summary_tree", summary),
    ]
    scores = None if target is None else score_clusters(forest, clustering, rows, target)
    evaluation = Evaluation(
        is_held_out=test is not None,
        n_rows=len(rows),
        representatives=pd.DataFrame(records),
        selected=selected,
        refitted=refitted,
        summary_tree=summary,
        rules=build_rules(summary, summary.trees[0], rows, target),
        tree_scores=None if scores is None else scores[0],
        score_by_size=None if target is None else size_curve(forest, rows, target, rng),
    )
    return evaluation, scores
