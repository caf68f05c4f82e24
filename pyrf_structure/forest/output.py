"""What a forest's leaves mean, how its trees add up, and how right the result is.

Code that needs any of this asks ``forest.output``, and need not know the task. Three forms occur:

- *leaf values*, as a tree stores them: values, class proportions, or margins before a link
- *outputs*, of shape (n_rows, n_outputs): class proportions, or the one value
- *decisions*, one a row: a class's position, or the value. Encoded targets have this form too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from pyrf_structure._support.arrays import Floats
from pyrf_structure._support.text import figure
from pyrf_structure.errors import InputError, check_choice, quoted
from pyrf_structure.forest.calibration import CalibratedFold
from pyrf_structure.forest.preprocessing.origins import PreprocessingStep, undo_steps
from pyrf_structure.forest.traversal import find_leaves, value_adder
from pyrf_structure.forest.tree import Tree, value_rows

# "logistic" gives class proportions, and "sigmoid" the same curve as a regression's value.
Link = Literal["identity", "logistic", "sigmoid", "softmax", "exp"]

ClassLabel = str | int | float | bool
Decisions = NDArray[Any]
Scale = Literal["values", "class proportions", "margins"]

_LEAST_ROW_WEIGHT = 0.03


@dataclass(frozen=True)
class Aggregation:
    """The model's output is ``link(intercept + slope * combined)``.

    Attributes
    ----------
    kind
        ``"vote"``: the mean of one-hot leaves. ``"mean"``: the mean of proportions or values.
        ``"sum"``: the sum, as in boosting, where no subset of the trees is a model.
    intercept
        One number an output: a boosted model's base score, or randomForest's bias correction.
    cutoff
        One number a class; the winner has the greatest output over cutoff.
    bounds
        The least and the greatest value that a regression gives; None for no limit on that side.
        Refitted trees have a least class proportion, after which the proportions are rescaled.
    threshold
        The first of two classes wins from this proportion on. It settles exactly the rows on
        which ``cutoff``, which then says the same, would tie.
    unread
        Steps that the source model takes after its trees and that cannot be taken here. With
        any, the trees can be compared, but the model as a whole does not predict.
    target_steps
        What was done to the target before fitting, which is undone after the link.
    is_risk
        The output ranks rows by how soon an event comes, as a survival forest's does.
    horizon
        The output is the chance of surviving to this time, in place of a risk score.
    offset
        A term that was added to the margin in fitting, and that predictions leave out. They are
        scored against the target only when it is given as ``offset=``.
    calibration
        For a calibrated classifier, each fold's maps from the result above to probabilities.
    quantile
        The quantile of the target that the model was fitted to, in place of its mean.
    unmodelled
        The kind of forest, such as ``"isolation"``, where its output is not modelled here. Its
        leaf values then only weigh the splits.
    """

    kind: Literal["vote", "mean", "sum"] = "mean"
    link: Link = "identity"
    intercept: tuple[float, ...] | None = None
    slope: float = 1.0
    cutoff: tuple[float, ...] | None = None
    bounds: tuple[float | None, float | None] | None = None
    threshold: float | None = None
    unread: tuple[str, ...] = ()
    target_steps: tuple[PreprocessingStep, ...] = ()
    is_risk: bool = False
    offset: str | None = None
    calibration: tuple[CalibratedFold, ...] = ()
    quantile: float | None = None
    unmodelled: str | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("vote", "mean", "sum"))
        check_choice("link", self.link, get_args(Link))

    @property
    def is_linear(self) -> bool:
        """Whether outputs are on the scale of the leaf values."""
        return self.link == "identity" and not self.target_steps and not self.calibration

    def as_risks(self, outputs: Any) -> Floats:
        """A survival model's outputs, such that a higher one means an earlier event."""
        return outputs if self.horizon is None else -outputs

    @property
    def why_no_output(self) -> str | None:
        if self.unmodelled:
            return f"the output of {self.unmodelled} forests is not modelled here"
        if self.unread:
            steps = quoted(self.unread)
            return f"the model's predictions depend on {steps}, which cannot be applied here"
        return None

    def require_output(self) -> None:
        if reason := self.why_no_output:
            remedy = "compare its trees without rows or, of a wrapper, read the bare forest inside"
            if self.unmodelled:
                remedy = "its trees can be compared by shape, and consensus lists their cuts"
            raise InputError(f"{reason[0].upper()}{reason[1:]}; {remedy}.")

    def require_modelled(self) -> None:
        """For work that needs the trees' own outputs, whatever steps come after them."""
        if self.unmodelled:
            self.require_output()

    def finish(self, total: Floats, n_trees: int, n_blocks: int = 1) -> Floats:
        """Turn leaf values summed over trees into values or class proportions, one row a row.

        The columns of ``total`` come in several blocks if they are those of ``side_by_side``.
        """
        self.require_output()
        scaled = self.slope * (total if self.kind == "sum" else total / n_trees)
        if not self.calibration:
            return self._through_link(scaled + np.asarray(self.intercept or 0.0))
        by_fold = []
        for fold, block in zip(self.calibration, cycle(np.hsplit(scaled, n_blocks))):
            margin = block + np.asarray(fold.intercept or 0.0)
            scores = margin if fold.on_margins else self._through_link(margin)
            by_fold.append(fold.probabilities(scores))
        return np.mean(by_fold, axis=0)

    def _through_link(self, margin: Floats) -> Floats:
        if self.link in ("logistic", "sigmoid"):
            second = np.exp(-np.logaddexp(0, -margin))
            is_two_classes = self.link == "logistic" and margin.shape[1] == 1
            return np.hstack([1 - second, second]) if is_two_classes else second
        if self.link == "softmax":
            odds = np.exp(margin - margin.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        values = undo_steps(self.target_steps, np.exp(margin) if self.link == "exp" else margin)
        if self.bounds is None:
            return values
        low, high = self.bounds
        return values.clip(-np.inf if low is None else low, np.inf if high is None else high)


def largest_scores(values: Floats) -> Floats:
    """What a boosted tree adds to its one class or, where it scores all, to the one it favours."""
    return np.where(np.count_nonzero(values, axis=-1) > 1, values.max(axis=-1), values.sum(axis=-1))


@dataclass(frozen=True)
class Output:
    """That of a regression; ``ClassOutput`` overrides what differs for classes."""

    aggregation: Aggregation
    n_leaf_values: int  # the width of Tree.value; one margin may stand for two classes

    scale: ClassVar[Scale] = "values"
    score_name: ClassVar[str] = "rmse"  # of a column
    score_in_words: ClassVar[str] = "RMSE"
    fidelity_in_words: ClassVar[str] = "R² against the forest's values"

    @property
    def is_summed(self) -> bool:
        return self.aggregation.kind == "sum"

    @property
    def tree_scale(self) -> Scale:
        """The scale of ``at_nodes`` and ``of_each_tree``. A tree that is summed is no model."""
        return "margins" if self.is_summed else self.scale

    @property
    def score_title(self) -> str:
        return self.score_in_words[0].upper() + self.score_in_words[1:]

    def require_averaging(self, work: str) -> None:
        if self.is_summed:
            raise InputError(
                f"{work} means nothing for a boosted model, whose trees each fit the errors of "
                "those before, nor where each tree scores one class; compare the trees' structure "
                "instead."
            )

    def at_nodes(self, tree: Tree) -> Floats:
        """One tree's output at each node, on ``tree_scale``. That of a split means nothing."""
        return self.of_leaf_values(tree.value)

    def of_leaf_values(self, values: Floats) -> Floats:
        """One tree's outputs, on ``tree_scale``."""
        own = replace(self.aggregation, calibration=())
        return values if self.is_summed or own.is_linear else own.finish(values, n_trees=1)

    def of_each_tree(self, trees: Sequence[Tree], rows: Floats) -> Iterator[Floats]:
        """Each tree's outputs for encoded rows, on ``tree_scale``."""
        self.aggregation.require_modelled()
        for tree, leaves in zip(trees, find_leaves(trees, rows), strict=True):
            yield self.of_leaf_values(tree._values).take(value_rows(tree, leaves), axis=0)

    def of_trees(self, trees: Sequence[Tree], rows: Floats) -> Floats:
        """The outputs of the trees together for encoded rows, on ``scale``."""
        total = np.zeros((len(rows), trees[0]._values.shape[1]))
        add_values = value_adder(trees, len(rows))
        for tree, leaves in zip(trees, find_leaves(trees, rows), strict=True):
            add_values(total, tree, leaves)
        return self.of_total(total, len(trees))

    def of_total(self, total: Floats, n_trees: int) -> Floats:
        """The outputs, on ``scale``, from leaf values that are summed over some trees."""
        return self.aggregation.finish(total, n_trees, total.shape[1] // self.n_leaf_values)

    def row_losses(self, outputs: Floats, truth: Floats) -> Floats:
        """The loss that the model is scored by: squared error, or a quantile's pinball loss."""
        if self.aggregation.quantile is None:
            return squared_errors(outputs, truth)
        return pinball_losses(outputs, truth, self.aggregation.quantile)

    def best_constant(self, truth: Floats) -> Floats:
        """The one output with the least of ``row_losses``."""
        if self.aggregation.quantile is None:
            return truth.mean(axis=0)
        return np.quantile(truth, self.aggregation.quantile, axis=0, method="inverted_cdf")

    def leaf_predictions(self, tree: Tree) -> NDArray[Any]:
        """What one tree says at each node: a label, a value or a margin."""
        if self.is_summed:
            return largest_scores(tree.value)
        return self.predictions(self.leaf_decisions(tree))

    def score_outputs(self, outputs: Floats, target: Decisions) -> float:
        return self.score(self.decisions(outputs), target)

    def score_sharing_ties(self, outputs: Floats, target: Decisions) -> float:
        """The score in which a tied vote earns what drawing lots would on average."""
        return self.score_outputs(outputs, target)

    def row_weights(self, mean_leaf_values: Floats) -> Floats:
        """How much each row matters to a model that imitates the forest."""
        return np.ones(len(mean_leaf_values))

    def sharpened(self, mean_leaf_values: Floats, power: float) -> Floats:
        """Votes made clearer, with the same winners."""
        return mean_leaf_values

    def as_leaf_values(self, fitted: Floats) -> Floats:
        """Leaf values from a numerical fit, made to obey what leaf values must."""
        return fitted

    def constant_fidelity(self, reference: Decisions) -> float:
        """What the best single answer reaches, and so what any fidelity is to be read against."""
        constant = self.outputs_for(reference).mean(axis=0, keepdims=True)
        bare = replace(self, aggregation=Aggregation())
        return self.fidelity(bare.decisions(constant).repeat(len(reference)), reference)

    def within_range(self, outputs: Floats) -> Floats:
        """Refitted leaves can overshoot what outputs may be."""
        return outputs

    def leaf_decisions(self, tree: Tree) -> Decisions:
        """One averaged tree's decision at each node. Cutoffs apply to the forest, not to a tree."""
        return self.at_nodes(tree)[:, 0]

    def decisions(self, outputs: Floats) -> Decisions:
        """The model's decisions, after its cutoffs."""
        return outputs[..., 0]

    def outputs_for(self, decisions: Decisions) -> Floats:
        """The outputs of a model that is sure of these decisions."""
        return decisions[:, None]

    def predictions(self, decisions: Decisions) -> NDArray[Any]:
        """The decisions in the user's terms: labels or values."""
        return decisions

    def losses(self, decisions: Decisions, target: Decisions) -> Floats:
        """One a row: the squared error, or 1 for a wrong class."""
        return squared_errors(self.outputs_for(decisions), self.outputs_for(target))

    def score(self, decisions: Decisions, target: Decisions) -> float:
        """The root mean squared error, or the accuracy."""
        return float(np.sqrt(self.losses(decisions, target).mean()))

    def fidelity(self, decisions: Decisions, reference: Decisions) -> float:
        """How closely one model follows another: R squared, or the share of equal classes."""
        if not np.ptp(reference):
            return float(np.allclose(decisions, reference))
        return float(1 - self.losses(decisions, reference).mean() / np.var(reference))

    def center_and_spread(self, outputs: Floats) -> tuple[float, float]:
        """What to subtract and to divide by, for outputs of about the size of 1."""
        return outputs.mean(), outputs.std() or 1.0


@dataclass(frozen=True)
class ClassOutput(Output):
    classes: tuple[ClassLabel, ...]

    scale = "class proportions"
    score_name = "accuracy"
    score_in_words = "accuracy"
    fidelity_in_words = "the share of rows given the forest's class"

    def leaf_decisions(self, tree: Tree) -> Decisions:
        return self.at_nodes(tree).argmax(axis=1)

    def score_sharing_ties(self, outputs: Floats, target: Decisions) -> float:
        is_top = outputs == outputs.max(axis=1, keepdims=True)
        is_right = is_top[np.arange(len(target)), target] & (target >= 0)
        return float(np.mean(is_right / is_top.sum(axis=1)))

    def row_weights(self, mean_leaf_values: Floats) -> Floats:
        """Votes that are close, after any calibration and cutoffs, count most."""
        if self.n_leaf_values == 1:
            return super().row_weights(mean_leaf_values)
        votes = self.of_total(mean_leaf_values, 1) / np.asarray(self.aggregation.cutoff or 1.0)
        runner_up, winner = np.sort(votes / votes.sum(axis=1, keepdims=True), axis=1)[:, -2:].T
        return (1 - winner + runner_up) ** 2 + _LEAST_ROW_WEIGHT

    def sharpened(self, mean_leaf_values: Floats, power: float) -> Floats:
        if not self.aggregation.is_linear:
            return mean_leaf_values
        cutoff = np.asarray(self.aggregation.cutoff or 1.0)
        odds = cutoff * (self.within_range(mean_leaf_values) / cutoff) ** power
        return odds / odds.sum(axis=1, keepdims=True)

    def as_leaf_values(self, fitted: Floats) -> Floats:
        """Proportions add up to 1."""
        if self.n_leaf_values == 1:
            return fitted
        shortfall = 1 - fitted.sum(axis=1, keepdims=True)
        return fitted + shortfall / self.n_leaf_values

    def within_range(self, outputs: Floats) -> Floats:
        if self.aggregation.bounds is None and not (outputs < 0).any():
            return outputs
        shares = outputs.clip(min=0)
        return shares / shares.sum(axis=1, keepdims=True)

    def decisions(self, outputs: Floats) -> Decisions:
        """A tie goes to the first class."""
        if self.aggregation.threshold is not None:
            return (outputs[..., 0] < self.aggregation.threshold).astype(np.intp)
        return (outputs / np.asarray(self.aggregation.cutoff or 1.0)).argmax(axis=-1)

    def outputs_for(self, decisions: Decisions) -> Floats:
        return np.eye(len(self.classes))[decisions]

    def predictions(self, decisions: Decisions) -> NDArray[Any]:
        has_text = any(isinstance(label, str) for label in self.classes)
        return np.array(self.classes, dtype=object if has_text else None)[decisions]

    def losses(self, decisions: Decisions, target: Decisions) -> Floats:
        return (decisions != target).astype(np.float64)

    def score(self, decisions: Decisions, target: Decisions) -> float:
        return float(np.mean(decisions == target))

    def fidelity(self, decisions: Decisions, reference: Decisions) -> float:
        return self.score(decisions, reference)

    def center_and_spread(self, outputs: Floats) -> tuple[float, float]:
        return 0.0, 1.0


def make_output(
    aggregation: Aggregation, classes: tuple[ClassLabel, ...] | None, n_leaf_values: int
) -> Output:
    if classes is None:
        return Output(aggregation, n_leaf_values)
    return ClassOutput(aggregation, n_leaf_values, classes)


def squared_errors(outputs: Floats, truth: Floats) -> Floats:
    """Summed over the last axis: the squared error of a value, or the Brier score of classes."""
    errors = outputs - truth
    return np.einsum("...k,...k", errors, errors)


def pinball_losses(outputs: Floats, truth: Floats, quantile: float) -> Floats:
    """Summed over the last axis. For the median it is half of the absolute error."""
    errors = truth - outputs
    return np.maximum(quantile * errors, (quantile - 1) * errors).sum(axis=-1)


def name_of_survival_output(horizon: float | None) -> str:
    if horizon is None:
        return "the risk score"
    return f"the chance of surviving to time {figure(horizon, 6)}"


def score_name_of(task: str) -> str:
    """For work that has no forest yet."""
    return Output.score_name if task == "regression" else ClassOutput.score_name
