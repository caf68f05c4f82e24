"""Find rows that the trees have not seen. Only those can confirm a claim or give a fair score.

The trees share a training set, so they agree on noise too. ``screen_test_rows`` first looks for
training rows among the user's test rows. ``find_unseen_rows`` then chooses the test rows that are
left, or else the out-of-bag rows, or says why there are none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.cautions import warn
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure._support.survival import count_ranked_events, log_rank_scores
from pyrf_structure.evidence.oversampling import has_synthetic_rows
from pyrf_structure.evidence.significance import FEWEST_CLUSTERS, totals_by_cluster
from pyrf_structure.evidence.training_rows import (
    MOST_CHECKED_TREES,
    how_to_keep_in_bag_counts,
    in_bag_counts_for,
    no_variables,
    why_trees_show_no_rows,
)
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.encoding.conventions import CATBOOST, XGBOOST
from pyrf_structure.forest.predicting import forest_outputs, out_of_bag_means, why_takes_no_rows
from pyrf_structure.inputs.cases import Cases
from pyrf_structure.inputs.readers.verify.training_rows import account_for_splits, are_training_rows

MOST_ROWS = 10_000  # more are sampled, to bound the time

# The tests rest on normal approximations, which need this many rows that carry information.
_FEWEST_ROWS = 30
_FEWEST_UNUSUAL_TARGETS = 5
_FEWEST_EVENTS = 10
_FEWEST_SUBJECTS = 10

_LEAST_SHARE_OF_TREES = 0.1  # that left out a whole subject, on average
_LEAST_SHARE_OF_A_CLASS = 0.25  # how often it is out of bag, against the class that is most often

_OVERLAP_ALPHA = 0.001  # strict, since a false alarm discards the user's test rows
_LEAST_SHARE_OF_COPIES = 0.02
_LEAST_SHARE_AGREEING = 0.92

_OVERLAP_UNCHECKED = (
    "The trees were grown on rows that X does not hold, if only an oversampler's, so it was not "
    "checked that the test rows are new. If any were trained on, none of this holds."
)
_REMEDY = "give rows that the forest has not seen as X_test and y_test (--test)"
_NEW_SUBJECTS = "hold out whole subjects before fitting, as --holdout and GroupShuffleSplit do"
_LATER = "fit on the earlier rows, and give the rest as X_test and y_test (--holdout does both)"
_SYNTHETIC = (
    "include synthetic ones, like SMOTE's, that repeat other rows; set test rows aside before "
    "oversampling, and give them as X_test and y_test"
)


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The user's test rows, and which of them are really training rows.

    ``is_related`` marks those that are not independent of the training rows: they are of the same
    subjects, are no later in time, or were made from them. ``relation`` says which, and the remedy.
    """

    cases: Cases
    is_seen: Bools
    is_related: Bools
    relation: str = ""

    @property
    def are_mostly_related(self) -> bool:
        return bool(self.is_related.any() and np.count_nonzero(~self.is_related) < _FEWEST_ROWS)

    @cached_property
    def to_score(self) -> Cases:
        """The unrelated rows; if those are too few, all rows without their targets."""
        if self.are_mostly_related:
            return self.cases.without_targets(f"nearly all test rows {self.relation}")
        return self.cases.take(np.flatnonzero(~self.is_related))

    @property
    def remark(self) -> str | None:
        if not self.is_related.any():
            return None
        some = f"{self.is_related.sum():,} of the {len(self.cases):,} test rows"
        return f"Left out {some}, which {self.relation}."

    @property
    def has_overlap(self) -> bool:
        return bool(self.is_seen.any())

    @property
    def warnings(self) -> list[str]:
        if not self.has_overlap:
            return []
        some = f"{self.is_seen.sum():,} of the {len(self.cases):,} test rows are"
        return [
            f"{'The test rows are, or include,' if self.is_seen.all() else some} training rows. "
            "Such rows confirm nothing, and scores on them are too good; "
            "split the table before fitting the forest, and before any upsampling."
        ]


@dataclass(frozen=True, eq=False)
class UnseenRows:
    """Rows that can confirm a claim.

    ``outputs`` holds their targets in the form of the forest's outputs: values, one-hot classes, or
    log-rank scores for survival. For out-of-bag rows, ``is_unseen`` has shape (n_trees, n_rows) and
    says which trees left each row out. Held-out rows are unseen by all trees, and it is None.
    """

    cases: Cases
    outputs: Floats
    is_unseen: Bools | None = None
    remark: str | None = None
    # Several steps ask for the same trees' mean leaf values.
    _means: dict[tuple[Tree, ...], Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def kind(self) -> Literal["held-out", "out-of-bag"]:
        return "held-out" if self.is_unseen is None else "out-of-bag"

    @property
    def clusters(self) -> Ints | None:
        return self.cases.clusters


@dataclass(frozen=True)
class NoUnseenRows:
    """Why nothing can be confirmed. The ``reason`` follows "since", and names the remedy."""

    reason: str
    are_too_few: bool = False


def screen_test_rows(
    forest: Forest, training: Cases | None, test: Cases | None
) -> HeldOutRows | None:
    """Look for training rows among test rows that could confirm something, and warn of any."""
    if test is None:
        return None
    if test.outcome is None or forest.aggregation.why_no_output:
        none = np.zeros(len(test), dtype=bool)
        return HeldOutRows(test, none, none)
    is_seen = seen_in_training(forest, training, test)
    held_out = HeldOutRows(test, is_seen, *find_related(training, test))
    warn(*held_out.warnings)
    return held_out


def find_related(training: Cases | None, test: Cases) -> tuple[Bools, str]:
    """The fields ``is_related`` and ``relation`` of ``HeldOutRows``."""
    if has_synthetic_rows(test, training):
        return np.ones(len(test), dtype=bool), _SYNTHETIC
    if training is None or training.units is None or test.units is None:
        return np.zeros(len(test), dtype=bool), ""
    own, known = test.units.labels, training.units.labels
    if test.units.kind == "time":
        return own <= known.max(), f"are no later than the training rows; {_LATER}"
    return np.isin(own, known), f"are of subjects that the training rows have too; {_NEW_SUBJECTS}"


def find_unseen_rows(
    forest: Forest,
    training: Cases | None,
    test: HeldOutRows | None,
    rng: np.random.Generator,
    most_rows: int = MOST_ROWS,
) -> UnseenRows | NoUnseenRows:
    """Choose the held-out rows, or else the out-of-bag rows.

    Held-out rows come first, since the whole forest predicts them and they chose nothing. If both
    fail, the reason given is that of the held-out rows.
    """
    given = filter(None, (training, test.cases if test else None))
    withheld = next(filter(None, (cases.withheld for cases in given)), None)
    if reason := forest.aggregation.why_no_output or withheld:
        return NoUnseenRows(reason)
    sample = partial(sample_indices, most=most_rows, seed=rng)
    if test is None or test.cases.outcome is None:
        return _out_of_bag_rows(forest, training, sample)
    held_out = _held_out_rows(forest, training, test, sample)
    if isinstance(held_out, UnseenRows):
        return held_out
    out_of_bag = _out_of_bag_rows(forest, training, sample)
    if isinstance(out_of_bag, NoUnseenRows):
        return held_out
    instead = f"Out-of-bag rows stand in for the test rows, since {held_out.reason}."
    return replace(out_of_bag, remark=" ".join(filter(None, [instead, out_of_bag.remark])))


def _held_out_rows(
    forest: Forest, training: Cases | None, test: HeldOutRows, sample: Callable[[int], Ints]
) -> UnseenRows | NoUnseenRows:
    """The test rows, without training rows, copies and unknown classes."""
    if test.is_seen.all():
        return NoUnseenRows(f"the test rows are training rows; {_REMEDY}")
    cases = test.cases.take(np.flatnonzero(~test.is_seen & ~test.is_related))
    if test.is_related.any() and (not len(cases) or _too_few(cases, "held-out")):
        return NoUnseenRows(f"nearly all test rows {test.relation}")
    cases = without_copies(with_known_targets(forest, cases))
    cases = cases.take(sample(len(cases)))
    if too_few := _too_few(cases, "held-out"):
        return too_few
    unchecked = None if _can_rule_out_overlap(forest, training) else _OVERLAP_UNCHECKED
    remark = " ".join(filter(None, [test.remark, unchecked])) or None
    return UnseenRows(cases, outputs_of(forest, cases), remark=remark)


def _out_of_bag_rows(
    forest: Forest, training: Cases | None, sample: Callable[[int], Ints]
) -> UnseenRows | NoUnseenRows:
    """The training rows, each for the trees whose bootstrap sample left it out."""
    if training is None:
        return NoUnseenRows(why_takes_no_rows(forest) or "no rows were given; give X and y")
    if training.outcome is None:
        return NoUnseenRows("no target was given; give y (--target)")
    if training.units is not None and training.units.kind == "time":
        return NoUnseenRows(f"only later rows can test a model of a time series; {_LATER}")
    if forest.is_boosted:
        return NoUnseenRows(f"a boosted model has no out-of-bag rows; {_REMEDY}")
    if forest._is_refitted:
        return NoUnseenRows(f"refitted trees have no out-of-bag rows; {_REMEDY}")
    if forest.in_bag is None:
        remedy = how_to_keep_in_bag_counts(forest)
        return NoUnseenRows(f"the model does not keep its out-of-bag rows{remedy}; {_REMEDY}")
    in_bag = in_bag_counts_for(forest, training)
    if in_bag is None and (n_fitted := forest.in_bag.shape[1]) != training.n_given:
        return NoUnseenRows(
            f"the trees were grown on {n_fitted:,} training rows and X has {training.n_given:,}, "
            "as when rows are resampled or incomplete ones dropped; if they were dropped, drop "
            f"them from X too, or else {_REMEDY}"
        )
    if in_bag is None and (reason := why_trees_show_no_rows(forest)):
        return NoUnseenRows(f"{reason}, or {_REMEDY}")
    if in_bag is None:
        return NoUnseenRows(
            f"the trees do not show X to be their {forest.in_bag.shape[1]:,} training rows, "
            f"unchanged and in their order; give those, or {_REMEDY}"
        )
    if has_synthetic_rows(training):
        return NoUnseenRows(f"the training rows {_SYNTHETIC}")
    is_unseen, remark = in_bag == 0, None
    if _hides_a_class(forest, training, is_unseen):
        return NoUnseenRows(f"a weighted class is in nearly every bootstrap sample; {_REMEDY}")
    if (subjects := training.clusters) is not None:
        # A tree that was grown on one row of a subject has seen the subject.
        is_unseen = totals_by_cluster(~is_unseen, subjects)[:, subjects] == 0
        if is_unseen.mean() < _LEAST_SHARE_OF_TREES:
            return NoUnseenRows(
                "the trees drew single rows, so nearly all have seen every subject; fit with "
                f"fit_forest(X, y, groups=...), which draws whole subjects, or {_NEW_SUBJECTS}"
            )
    is_usable = _has_known_target(forest, training)
    if (originals := _find_originals(training)) is not None:
        # A tree that was grown on a copy of a row has seen the row.
        is_copy = originals != np.arange(len(training))
        np.logical_and.at(is_unseen.T, originals[is_copy], is_unseen.T[is_copy])
        is_usable &= ~is_copy
        remark = (
            f"{is_copy.sum():,} training rows are copies of others, as after upsampling, so each "
            "row counts once, and only in the trees that saw no copy of it."
        )
    usable = np.flatnonzero(is_unseen.any(axis=0) & is_usable)
    if not len(usable):
        return NoUnseenRows(f"every tree was grown on all rows, or on copies of them; {_REMEDY}")
    chosen = usable[sample(len(usable))]
    cases = training.take(chosen)
    if too_few := _too_few(cases, "out-of-bag"):
        return replace(too_few, reason=f"{too_few.reason}. {remark[:-1]}") if remark else too_few
    return UnseenRows(cases, outputs_of(forest, cases), is_unseen.take(chosen, axis=1), remark)


def _hides_a_class(forest: Forest, training: Cases, is_unseen: Bools) -> bool:
    """A bootstrap that draws by class weights seldom leaves a rare row out."""
    if forest.classes is None:
        return False
    by_class = pd.Series(is_unseen.mean(axis=0)).groupby(np.asarray(training.target))
    shares = by_class.mean()[by_class.size() >= _FEWEST_UNUSUAL_TARGETS]
    return bool(shares.min() < _LEAST_SHARE_OF_A_CLASS * shares.max())


def predict_unseen(forest: Forest, unseen: UnseenRows, rows: Floats | None = None) -> Floats:
    """Each row's outputs, from the trees that did not see it. By default it reads unfilled rows."""
    rows = unseen.cases.unfilled if rows is None else rows
    if unseen.is_unseen is None:
        return forest_outputs(forest, rows)
    known = unseen._means if rows is unseen.cases.unfilled else {}
    if forest.trees not in known:
        known[forest.trees] = out_of_bag_means(forest, rows, unseen.is_unseen)
    return forest.output.of_total(known[forest.trees].copy(), 1)


def _too_few(cases: Cases, kind: str) -> NoUnseenRows | None:
    """The reason, if the rows hold too little information for a test."""
    _, counts = np.unique(np.asarray(cases.outcome), return_counts=True, axis=0)
    n_unusual = len(cases) - counts.max()
    n_events = None if cases.survival is None else count_ranked_events(cases.survival)
    n_units = len(np.unique(np.asarray(cases.clusters)))
    if len(cases) < _FEWEST_ROWS:
        problem = f"{len(cases)} {kind} rows are too few, and it takes at least {_FEWEST_ROWS}"
    elif cases.units and cases.units.kind == "subjects" and n_units < _FEWEST_SUBJECTS:
        problem = f"{n_units} {kind} subjects are too few, and it takes {_FEWEST_SUBJECTS}"
    elif cases.clusters is not None and n_units < FEWEST_CLUSTERS:
        problem = f"the {kind} rows have {n_units} distinct times, and it takes {FEWEST_CLUSTERS}"
    elif n_events is not None and n_events < _FEWEST_EVENTS:
        problem = f"the {kind} rows have {n_events} events, and it takes at least {_FEWEST_EVENTS}"
    elif n_unusual < _FEWEST_UNUSUAL_TARGETS:
        problem = f"too few {kind} rows ({n_unusual}) differ from the commonest target"
    else:
        return None
    return NoUnseenRows(problem, are_too_few=True)


def outputs_of(forest: Forest, cases: Cases) -> Floats:
    """The targets as the outputs of a perfect forest; for survival, log-rank scores."""
    if cases.survival is not None:
        return log_rank_scores(cases.survival)[:, None]
    return forest.output.outputs_for(np.asarray(cases.target))


def with_known_targets(forest: Forest, cases: Cases) -> Cases:
    return cases.take(np.flatnonzero(_has_known_target(forest, cases)))


def _has_known_target(forest: Forest, cases: Cases) -> Bools:
    """False for a class that the forest never saw, which is encoded as -1."""
    if forest.classes is None:
        return np.ones(len(cases), dtype=bool)
    return np.asarray(cases.target) >= 0


def seen_in_training(forest: Forest, training: Cases | None, test: Cases) -> Bools:
    """Which test rows are really training rows. Where some are but it is unknown which, all."""
    if _was_fitted_on(forest, training, test):
        return np.ones(len(test), dtype=bool)
    if training is None:
        return np.zeros(len(test), dtype=bool)
    with_targets = training.outcome is not None and test.outcome is not None
    known = _row_hashes(_as_table(without_copies(training), with_targets))
    candidates = _row_hashes(_as_table(test, with_targets))
    has_match = candidates.isin(known).to_numpy()
    # Among few distinct rows a new one has a match too, about as often as a training row does.
    # That rate is smoothed, raised by two standard errors, and used in a binomial test.
    by_chance = (known.duplicated(keep=False).sum() + 1) / (len(known) + 2)
    by_chance += 2 * np.sqrt(by_chance * (1 - by_chance) / len(known))
    p_value = bdtrc(has_match.sum() - 1, len(test), min(by_chance, 1))
    return has_match & (known.equals(candidates) or p_value < _OVERLAP_ALPHA)


def _was_fitted_on(forest: Forest, training: Cases | None, test: Cases) -> bool:
    """Whether the model itself shows that test rows took part in its fit."""
    n_fitted = _count_fitted_rows(forest)
    if training is not None and n_fitted == training.n_given + test.n_given:
        return True  # the table was split after the fit
    if in_bag_counts_for(forest, test) is not None:
        return True  # the test table is the training table
    if forest.is_boosted or (training is not None and n_fitted == training.n_given):
        return False
    # A threshold lies halfway between two training rows. If the thresholds can be explained
    # only with the test rows, those were training rows.
    trees, none = forest.trees[:MOST_CHECKED_TREES], no_variables(forest)
    if training is not None and account_for_splits(trees, training.rows, None, none):
        return False
    rows = test.rows if training is None else np.vstack([training.rows, test.rows])
    return are_training_rows(trees, rows, None, none, seed=0)


def _can_rule_out_overlap(forest: Forest, training: Cases | None) -> bool:
    """Whether X holds all training rows. If their number is unknown, it is taken to."""
    # Their counts include any weights, such as scale_pos_weight.
    n_fitted = None if forest.source in (XGBOOST, CATBOOST) else _count_fitted_rows(forest)
    return training is not None and (n_fitted is None or n_fitted <= training.n_given)


def _count_fitted_rows(forest: Forest) -> int | None:
    """How many rows the model was fitted on, if it records that."""
    if forest.in_bag is not None:
        return forest.in_bag.shape[1]
    counts = forest.trees[0].node_counts
    if counts is None or not forest.is_boosted or forest.tree_ids is not None:
        return forest.options.get("n_rows")
    if forest.aggregation.calibration:  # whose trees saw only some of the rows
        return None
    # XGBoost counts a row by its loss's Hessian, which in the first tree is the same for all.
    start = forest.output.of_total(np.zeros((1, forest.output.n_leaf_values)), 1)[0, 0]
    variance = start * (1 - start)
    hessians = {"identity": 1, "logistic": variance, "softmax": 2 * variance}
    hessian = hessians.get(forest.aggregation.link) if forest.source == XGBOOST else 1
    return round(counts[0] / hessian) if hessian else None


def without_copies(cases: Cases) -> Cases:
    """Keep one of each repeated row, since a test takes its rows to be independent."""
    originals = _find_originals(cases)
    return cases if originals is None else cases.take(np.unique(originals))


def _find_originals(cases: Cases) -> Ints | None:
    """For each row, the first that equals it; None unless rows repeat far more than by chance.

    Upsampling and careless joins make such copies. A table of a few categories repeats rows too,
    but those are different cases, and would repeat as often if its columns were permuted.
    """
    table = _as_table(cases, with_target=True)
    keys = _row_hashes(table)
    if keys.duplicated().mean() < _LEAST_SHARE_OF_COPIES:
        return None
    # Different cases with equal predictors often differ in their targets, which copies never do.
    if keys.duplicated().sum() < _LEAST_SHARE_AGREEING * _row_hashes(cases.rows).duplicated().sum():
        return None
    permuted = _row_hashes(np.random.default_rng(0).permuted(table, axis=0))
    if permuted.duplicated().mean() > keys.duplicated().mean() / 2:
        return None
    return np.flatnonzero(~keys.duplicated())[pd.factorize(keys)[0]]


def _as_table(cases: Cases, with_target: bool) -> Floats:
    has_target = with_target and cases.outcome is not None
    return np.column_stack([cases.rows, np.asarray(cases.outcome)]) if has_target else cases.rows


def _row_hashes(table: Floats) -> pd.Series:
    # Single precision, so that rows which went through a text file still match.
    with np.errstate(over="ignore"):
        return pd.util.hash_pandas_object(pd.DataFrame(table.astype(np.float32)), index=False)
