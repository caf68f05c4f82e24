"""What can stand for the forest? A few rules or a few trees, and their scores."""

from pyrf_structure.surrogates.rules.distill import MAX_CONDITIONS, N_RULES, distill, find_rules
from pyrf_structure.surrogates.rules.model import RuleModel, rows_of_table, wrap_rule
from pyrf_structure.surrogates.scoring.evaluate import (
    FEWEST_ROWS,
    evaluate,
    predictions_of_rules,
    score_model,
)
from pyrf_structure.surrogates.scoring.scorecard import (
    MEASURES,
    Scorecard,
    describe_scores,
    main_measure,
    score_table,
)
from pyrf_structure.surrogates.synthetic_rows import (
    FEWEST_TO_SPLIT,
    SyntheticRows,
    make_synthetic_rows,
    synthetic_and_spare_rows,
)
from pyrf_structure.surrogates.trees.measures import (
    fidelity,
    random_outputs,
    score_by_size,
    size_curve,
    subset_outputs,
)
from pyrf_structure.surrogates.trees.pool import make_pool
from pyrf_structure.surrogates.trees.reading import build_rules, split_gains, tree_rules
from pyrf_structure.surrogates.trees.refitting import Refitter
from pyrf_structure.surrogates.trees.selection import select, select_trees
from pyrf_structure.surrogates.trees.summary import MAX_LEAVES, grow_summary, summary_tree
