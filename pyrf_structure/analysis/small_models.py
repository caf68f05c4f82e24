"""The rules and the few trees of an analysis, scored on rows that had no part in choosing them."""

from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure.analysis.results import Evaluation
from pyrf_structure.evidence.training_rows import outputs_when_unseen
from pyrf_structure.forest import Forest
from pyrf_structure.forest.output import Decisions
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.inputs.cases import Cases
from pyrf_structure.structure import Clustering, score_clusters
from pyrf_structure.surrogates import (
    FEWEST_ROWS,
    MAX_CONDITIONS,
    MAX_LEAVES,
    N_RULES,
    Refitter,
    RuleModel,
    Scorecard,
    build_rules,
    find_rules,
    grow_summary,
    make_pool,
    predictions_of_rules,
    random_outputs,
    rows_of_table,
    score_model,
    select,
    size_curve,
    synthetic_and_spare_rows,
)

_MOST_CART_VARIABLES = 200
_NO_TEST_ROWS = (
    "These are a quarter of the training rows, which the rules were not fitted on. The trees that "
    "they learned from saw them, so only test rows can show how well the rules predict."
)
_OUT_OF_BAG = "Here the forest's answer for a row comes only from the trees that did not see it."

_MOST_OUTPUTS = 10_000_000
_FEWEST_CHECKED_ROWS = 200


class SmallModels:
    """Both kinds learn from the synthetic rows that ``distill`` and ``summary_tree`` would make."""

    def __init__(self, forest: Forest, given: Cases, test: Cases | None, seed: int) -> None:
        self.forest, self.given, self.test, self.seed = forest, given, test, seed
        # Those functions also take the rows that lack a target.
        every_row = given.table.cases() if len(given) < given.n_given else given
        self.synthetic, self.spare = synthetic_and_spare_rows(forest, every_row, seed)
        self.is_spare = np.isin(given.positions, self.spare.positions)

    def rules(self) -> tuple[RuleModel, Scorecard | None]:
        """With their scores on the test rows, or else on the spare ones."""
        forest, given, test, synthetic = self.forest, self.given, self.test, self.synthetic
        model = find_rules(synthetic, N_RULES, MAX_CONDITIONS, self.seed)
        options: dict[str, Any] = {"notes": [], "reference": None}
        if test is None:
            given = given.take(np.flatnonzero(~self.is_spare))
            test, has_counts = self.spare.without_targets(), synthetic.has_in_bag_counts
            unseen = outputs_when_unseen(forest, test, has_in_bag_counts=has_counts)
            options = {"notes": [_NO_TEST_ROWS, *[_OUT_OF_BAG] * has_counts], "reference": unseen}
        if min(len(test), len(given)) < FEWEST_ROWS:
            return model, None
        contender = predictions_of_rules(model, forest, rows_of_table(model._reader, test.table))
        options["cart_variables"] = synthetic.leading_variables(_MOST_CART_VARIABLES)
        return model, score_model(contender, forest, given, test, self.seed, **options)

    def trees(self, clustering: Clustering) -> tuple[Evaluation, tuple[Floats, Floats] | None]:
        """The evaluation and, given targets, the scores of trees and clusters."""
        forest, rng, k = self.forest, np.random.default_rng(self.seed), clustering.n_clusters
        checking = self.test or self.given.take(np.flatnonzero(self.is_spare)) or self.spare
        n_outputs = len(forest) * forest.output.n_leaf_values
        most_rows = max(_MOST_OUTPUTS // n_outputs, _FEWEST_CHECKED_ROWS)
        checking = checking.take(sample_indices(len(checking.rows), most_rows, rng))
        rows, target = checking.rows, checking.target
        pool = make_pool(self.synthetic, least=k)
        selected, refitted = select(pool, k), select(pool, k, Refitter(pool))
        summary = grow_summary(self.synthetic, self.spare, MAX_LEAVES)
        output, reference = forest.output, forest_decisions(forest, rows)

        def measure(method: str, n_trees: int, draws: list[Decisions]) -> dict[str, Any]:
            record = {"method": method, "n_trees": n_trees}
            record["fidelity"] = np.mean([output.fidelity(draw, reference) for draw in draws])
            if target is not None:
                record["score"] = np.mean([output.score(draw, target) for draw in draws])
            return record

        random_draws = list(map(output.decisions, random_outputs(forest, rows, k, rng)))
        centers = forest.subset(clustering.centers)
        records = [
            measure("forest", len(forest), [reference]),
            measure("center_trees", k, [forest_decisions(centers, rows)]),
            measure("random_trees", k, random_draws),
            measure("selected_trees", k, [forest_decisions(selected, rows)]),
            measure("refitted_trees", k, [forest_decisions(refitted, rows)]),
            measure("summary_tree", 1, [forest_decisions(summary, rows)]),
        ]
        scores = None if target is None else score_clusters(forest, clustering, rows, target)
        evaluation = Evaluation(
            is_held_out=self.test is not None,
            n_rows=len(rows),
            representatives=pd.DataFrame(records),
            constant_fidelity=output.constant_fidelity(reference),
            selected=selected,
            refitted=refitted,
            summary_tree=summary,
            rules=build_rules(summary, 0, checking),
            tree_scores=None if scores is None else scores[0],
            score_by_size=None if target is None else size_curve(forest, rows, target, rng),
        )
        return evaluation, scores
