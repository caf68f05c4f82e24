"""Score a small model on test rows, beside a constant, a CART tree and its forest."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.cautions import collecting, warn
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure._support.text import counted
from pyrf_structure.errors import InputError, check_seed, quoted
from pyrf_structure.evidence.regression import fit_glm
from pyrf_structure.evidence.scores import Resamples, calibration_groups, interval, last_of_two
from pyrf_structure.evidence.units import describe_units, with_units
from pyrf_structure.evidence.unseen import (
    HeldOutRows,
    find_related,
    seen_in_training,
    with_known_targets,
)
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.checking import checked_rows
from pyrf_structure.forest.features import match_labels
from pyrf_structure.forest.horizon import at_horizon
from pyrf_structure.forest.output import Decisions, squared_errors
from pyrf_structure.forest.predicting import forest_outputs, is_summary
from pyrf_structure.forest.preprocessing.restating import Restatement
from pyrf_structure.forest.traversal import leaf_values
from pyrf_structure.inputs.cases import Cases, read_training_and_test
from pyrf_structure.inputs.offsets import offset_alone, with_offset
from pyrf_structure.inputs.readers import read_beside
from pyrf_structure.r.objects import is_r_object
from pyrf_structure.surrogates.rules.model import RuleModel, read_rows
from pyrf_structure.surrogates.scoring.scorecard import Scorecard
from pyrf_structure.surrogates.trees.summary import MAX_LEAVES, first_splits, grow_tree

FEWEST_ROWS = 10

_SCALES = {"fidelity": "r2", "agreement": "share"}  # on which intervals are taken
_FOLDS = 5
_MOST_CART_ROWS = 20_000
_MOST_SIZES = 12
_MOST_ROWS = 20_000
_SEEN = (
    "The test rows include rows that the forest was trained on, so the scores are too good, above "
    "all the forest's; split the table before fitting the forest."
)

_ON_CHANCES = (
    "Here Harrell's C ranks rows by that chance, which differs a little from the risk score."
)

# The calibration slope.
_LEAST_PROBABILITY = 0.001  # the log-odds of a smaller one would dominate the slope
_NEWTON_STEPS = 12
_STEEPEST = 20
_TINY_RIDGE = 1e-12  # only keeps the Hessian from being singular


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model's predictions for the test rows, at its own size and at others.

    ``size`` counts rules or leaves, and ``outputs`` are in the order of the forest's classes.
    """

    name: str
    size: int | None
    outputs: Floats
    decisions: Decisions
    at_other_sizes: dict[int, Floats] = field(default_factory=dict)

    def take(self, rows: Ints) -> "Predictions":
        others = {size: outputs[rows] for size, outputs in self.at_other_sizes.items()}
        return Predictions(self.name, self.size, self.outputs[rows], self.decisions[rows], others)


def evaluate(
    model: Any,
    forest: Any,
    X_test: Any,
    y_test: Any = None,
    *,
    X: Any = None,
    y: Any = None,
    groups: Any = None,
    groups_test: Any = None,
    time: str | bool | None = None,
    offset: Any = None,
    offset_test: Any = None,
    seed: int = 0,
) -> Scorecard:
    """Score a small model beside a constant, a CART tree of its size, and its forest.

    Parameters
    ----------
    model : RuleModel, Forest, fitted estimator or path
        Such as one from ``distill``, ``summary_tree`` or ``select_trees``. The CART tree gets as
        many leaves as it has rules or leaves, and 8 if it has neither.
    forest : Forest, object or path
        The forest that it stands for.
    X_test, y_test : array-like
        Rows that neither has seen. Without their targets only fidelity is measured. For survival,
        ``y_test`` holds the time and the event.
    X, y : array-like, optional
        The training rows, on which the CART tree is grown. Without them it is cross-fitted on the
        test rows.
    groups, groups_test, time : optional
        The rows' subjects, or their order in time, as in ``consensus``. By default they are looked
        for.
    offset, offset_test : str or array-like, optional
        The offset that the forest was fitted with, as in ``consensus``. Every model gets it.
    seed : int, default 0
        Fixes the resamples that give the intervals.

    Returns
    -------
    Scorecard
        Print it for the scores; ``plot.scores`` draws them against size.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X[::2], y[::2], engine="sklearn", n_trees=20)
    >>> model = prs.distill(forest, X[::2], n_rules=3)
    >>> card = prs.evaluate(model, forest, X[1::2], y[1::2], X=X[::2], y=y[::2])
    >>> card.scores["model"].tolist()
    ['model', 'constant', 'cart', 'forest']
    """
    forest, seed = read_beside(forest, X), check_seed(seed)
    if X is None and offset_test is None:
        offset_test = offset
    training, test = read_training_and_test(forest, X, y, X_test, y_test, offset, offset_test)
    training, test = with_units(forest, training, test, groups, groups_test, time)
    if test is None or len(test) < FEWEST_ROWS:
        raise InputError(f"Scoring takes at least {FEWEST_ROWS} test rows; give them as X_test.")
    own = model._sum if isinstance(model, RuleModel) else model
    horizon = own.aggregation.horizon if isinstance(own, Forest) else None
    with collecting():  # the table's warnings have just been raised
        predictions = _predictions_of(model, forest, test.table.X)
    is_seen = seen_in_training(forest, training, test)
    held_out = HeldOutRows(test, is_seen, *find_related(training, test))
    test, notes = held_out.to_score, [_SEEN] if held_out.has_overlap else []
    if held_out.remark and not held_out.are_mostly_related:
        notes.append(held_out.remark)
    warn(*notes, *_on_withheld(test))
    return score_model(predictions, at_horizon(forest, horizon), training, test, seed, notes=notes)


def score_model(
    model: Predictions,
    forest: Forest,
    training: Cases | None,
    test: Cases,
    seed: int,
    *,
    notes: Iterable[str] = (),
    reference: Floats | None = None,
    cart_variables: Ints | None = None,
) -> Scorecard:
    """``evaluate`` on rows that are already encoded.

    ``model`` covers the user's whole table. ``reference`` replaces the forest's outputs for
    ``test``.
    """
    rng, output = np.random.default_rng(seed), forest.output
    kept = sample_indices(len(test), _MOST_ROWS, rng)
    test, model = test.take(kept), model.take(test.positions[kept])
    outputs = forest_outputs(forest, test.rows) if reference is None else reference[kept]
    reference, size = output.within_range(outputs), model.size or MAX_LEAVES
    if training is not None and training.target is not None:
        training = with_known_targets(forest, training)
    # A CART tree knows neither offsets nor quantiles, so it then learns from the forest.
    learned_from, folded = training, test
    if test.offset is not None or forest.aggregation.quantile is not None:
        learned_from, folded = training and training.without_targets(), test.without_targets()
    sizes = sorted({size, *model.at_other_sizes})
    carts = _cart_outputs(forest, learned_from, folded, sizes, rng, cart_variables)
    constant = np.tile(reference.mean(axis=0), (len(test), 1))
    decisions = output.decisions(outputs)
    compared = {
        "model": model,
        "constant": Predictions("constant", 1, constant, output.decisions(constant)),
        "cart": Predictions("CART", size, carts[size], output.decisions(carts[size]), carts),
        "forest": Predictions("forest", _count_leaves(forest), reference, decisions),
    }
    n_rows = len(test)
    resamples = Resamples.draw(n_rows, test.clusters, seed)
    scorer, n_units = _Scorer(forest, reference, test, resamples), resamples.n_units
    measured = {key: scorer.measure(one.outputs, one.decisions) for key, one in compared.items()}
    if test.target is not None and (test.offset is not None or "pinball" in measured["model"]):
        # The forest's mean output would be a needlessly weak baseline here.
        truth, offset = test.observed(), test.offset
        best = (
            output.best_constant(truth) if offset is None else offset_alone(forest, truth, offset)
        )
        measured["constant"] |= scorer.against_targets(np.broadcast_to(best, truth.shape))
    unit = describe_units([test])
    return Scorecard(
        name=model.name,
        scores=pd.DataFrame(
            {"model": key, "size": one.size or np.nan} | _with_intervals(measured[key], n_units)
            for key, one in compared.items()
        ),
        differences=pd.DataFrame(
            {"against": key, "measure": name}
            | _with_interval(values - measured[key][name], n_units)
            for key in ("constant", "cart", "forest")
            for name, values in measured["model"].items()
        ),
        by_size=_by_size(
            replace(scorer, resamples=replace(resamples, counts=resamples.counts[:, :1])), compared
        ),
        calibration=_calibration(forest, compared, test),
        n_rows=n_rows,
        classes=forest.classes,
        notes=(
            *notes,
            *_on_withheld(test),
            *[_ON_CHANCES] * (test.survival is not None and forest.aggregation.horizon is not None),
            _on_cart(size, learned_from, folded),
            *filter(None, [unit]),
        ),
    )


def _predictions_of(model: Any, forest: Forest, X: Any) -> Predictions:
    if isinstance(model, RuleModel):
        return predictions_of_rules(model, forest, read_rows(model._reader, X))
    if isinstance(model, str | os.PathLike) or is_r_object(model):
        model = read_beside(model, X)
    if isinstance(model, Forest):
        rows = checked_rows(model, X)
        name = "summary tree" if is_summary(model) else counted(len(model), "tree")
        stages = {_count_leaves(one): forest_outputs(one, rows) for one in _smaller_models(model)}
        return _of_trees(name, _count_leaves(model), model, rows, stages, forest)
    if not hasattr(model, "predict"):
        raise InputError(
            f"Cannot evaluate this {type(model).__name__}; give a RuleModel, a Forest, or a fitted "
            "estimator with predict."
        )
    mapping = _class_mapping(getattr(model, "classes_", None), forest)
    if forest.classes is None:
        outputs = np.asarray(model.predict(X), dtype=np.float64).reshape(-1, 1)
        decisions: Decisions = outputs[:, 0]
    elif hasattr(model, "predict_proba"):
        outputs = np.asarray(model.predict_proba(X)) @ mapping
        labels, codes = np.unique(model.predict(X), return_inverse=True)
        decisions = match_labels(labels.tolist(), forest.classes)[codes]
    else:
        raise InputError(f"The {type(model).__name__} gives no probabilities; use one that does.")
    size = int(model.get_n_leaves()) if hasattr(model, "get_n_leaves") else None
    return Predictions(type(model).__name__, size, outputs, decisions)


def predictions_of_rules(model: RuleModel, forest: Forest, rows: Floats) -> Predictions:
    """A rule model's predictions for rows from its reader."""
    stages = {len(one): forest_outputs(one, rows) for one in model._other_sizes}
    return _of_trees(counted(len(model), "rule"), len(model), model._sum, rows, stages, forest)


def _of_trees(
    name: str, size: int, model: Forest, rows: Floats, stages: dict[int, Floats], forest: Forest
) -> Predictions:
    mapping, outputs = _class_mapping(model.classes, forest), forest_outputs(model, rows)
    decisions = model.output.decisions(outputs)
    if model.classes is not None:
        decisions = mapping.argmax(axis=1)[decisions]
    others = {size: one @ mapping for size, one in stages.items()}
    return Predictions(name, size, model.output.within_range(outputs) @ mapping, decisions, others)


def _class_mapping(classes: Any, forest: Forest) -> Floats:
    """The matrix that takes a model's outputs to the order of the forest's."""
    if (classes is None) != (forest.classes is None):
        raise InputError("One model predicts classes and the other values; give two of one task.")
    if forest.classes is None:
        return np.eye(1)
    positions = match_labels(list(classes), forest.classes)
    if (positions < 0).any():
        raise InputError(
            f"The model has the classes {quoted(classes)} and the forest {quoted(forest.classes)}; "
            "give the forest that it stands for."
        )
    return np.eye(len(forest.classes))[positions]


def _count_leaves(forest: Forest) -> int:
    return sum(tree.n_leaves for tree in forest.trees)


def _smaller_models(model: Forest) -> list[Forest]:
    """A summary tree's first splits, or the first of some trees that are each a model."""
    tree = model.trees[0]
    if is_summary(model) and tree.node_counts is not None:
        return [replace(model, trees=(first_splits(tree, n),)) for n in _spaced(2, tree.n_leaves)]
    if model.is_boosted or model._is_refitted:
        return []
    return [model.subset(range(n_trees)) for n_trees in _spaced(1, len(model))]


def _spaced(first: int, end: int) -> list[int]:
    sizes = np.unique(np.geomspace(first, max(end, first), _MOST_SIZES).round()).astype(int)
    return sizes[sizes < end].tolist()


def _cart_outputs(
    forest: Forest,
    training: Cases | None,
    test: Cases,
    sizes: list[int],
    rng: np.random.Generator,
    variables: Ints | None,
) -> dict[int, Floats]:
    """The outputs of a CART tree at each size.

    It is grown on the training rows, or else cross-fitted on the test rows. Without targets it
    learns the forest's outputs.
    """
    features = Restatement(forest).features

    def grow(cases: Cases) -> Tree:
        cases = cases.take(sample_indices(len(cases), _MOST_CART_ROWS, rng))
        if cases.target is None:
            fitted_to = forest.output.within_range(forest_outputs(forest, cases.rows))
        else:
            fitted_to = forest.output.outputs_for(cases.target)
        return grow_tree(features, cases.restated, fitted_to, max(*sizes, 2), variables=variables)

    def outputs_by_size(tree: Tree, rows: Floats) -> Floats:
        return np.array(list(leaf_values([first_splits(tree, size) for size in sizes], rows)))

    if training is not None:
        return dict(zip(sizes, outputs_by_size(grow(training), test.restated), strict=True))
    outputs = np.empty((len(sizes), len(test), len(forest.classes or [None])))
    for fold in np.array_split(rng.permutation(len(test)), _FOLDS):
        tree = grow(test.take(np.setdiff1d(np.arange(len(test)), fold)))
        outputs[:, fold] = outputs_by_size(tree, test.restated[fold])
    return dict(zip(sizes, outputs, strict=True))


def _on_cart(size: int, training: Cases | None, test: Cases) -> str:
    has_targets = (test if training is None else training).target is not None
    fitted_to = "the targets, not to follow the forest" if has_targets else "the forest's outputs"
    note = f"The CART tree has up to {size:,} leaves, and was fitted to {fitted_to}."
    if training is not None:
        return note
    return (
        f"{note} It was cross-fitted on the test rows, so it learned from fewer rows than the "
        "others; give the training rows as X= and y= to even that out."
    )


def _on_withheld(test: Cases) -> list[str]:
    return [f"Nothing is scored on the targets, since {test.withheld}."] if test.withheld else []


def _with_interval(values: Floats, n_units: int, measure: str | None = None) -> dict[str, float]:
    low, high = interval(values, n_units, measure)
    return {"value": values[0], "low": low, "high": high}


def _with_intervals(measures: dict[str, Floats], n_units: int) -> dict[str, float]:
    return {
        name if part == "value" else f"{name}_{part}": number
        for name, values in measures.items()
        for part, number in _with_interval(values, n_units, _SCALES.get(name, name)).items()
    }


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Measures the test rows and their resamples. ``reference`` is the forest's outputs."""

    forest: Forest
    reference: Floats
    test: Cases
    resamples: Resamples

    def measure(self, outputs: Floats, decisions: Decisions) -> dict[str, Floats]:
        output, offset = self.forest.output, self.test.offset
        measures = {"fidelity": self.resamples.r2(outputs, self.reference)}
        if output.scale != "values":
            measures["agreement"] = self.resamples.mean(
                decisions == output.decisions(self.reference)
            )
        if outputs.shape[1] <= 2:
            measures["mean"] = self.resamples.mean(outputs[:, -1])
        if self.test.survival is not None:
            risks = self.forest.aggregation.as_risks(outputs[:, 0])
            measures["concordance"] = self.resamples.concordance(risks, self.test.survival)
        if self.test.target is None:
            return measures
        if offset is None:
            return measures | self.against_targets(outputs, decisions)
        return measures | self.against_targets(with_offset(self.forest, outputs, offset))

    # A resample may lack a class.
    @np.errstate(invalid="ignore", divide="ignore", over="ignore")
    def against_targets(
        self, outputs: Floats, decisions: Decisions | None = None
    ) -> dict[str, Floats]:
        output, truth = self.forest.output, self.test.observed()
        if output.scale != "values":
            decided = output.decisions(outputs) if decisions is None else decisions
            return self._of_classes(last_of_two(outputs), last_of_two(truth), decided)
        rmse = np.sqrt(self.resamples.mean(squared_errors(outputs, truth)))
        measures = {"rmse": rmse, "r2": self.resamples.r2(outputs, truth)}
        if self.forest.aggregation.quantile is not None:
            measures["pinball"] = self.resamples.mean(output.row_losses(outputs, truth))
        return measures

    def _of_classes(self, shares: Floats, events: Floats, decided: Decisions) -> dict[str, Floats]:
        measures = {"auc": self.resamples.ranking(shares, events)["auc"]}
        measures["brier"] = self.resamples.mean(squared_errors(shares, events))
        measures["accuracy"] = self.resamples.mean(decided == self.test.target)
        if shares.shape[1] == 1:
            measures["observed_over_expected"] = self.resamples.mean(
                events[:, 0]
            ) / self.resamples.mean(shares[:, 0])
        return measures | {"calibration_slope": self._calibration_slope(shares, events)}

    def _calibration_slope(self, shares: Floats, events: Floats) -> Floats:
        """From a logistic regression of the outcomes on the log-odds; under 1 is overconfident."""
        log_odds = logit(shares.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)).round(2)
        if not np.ptp(log_odds, axis=0).any():
            return np.full(self.resamples.counts.shape[1], np.nan)
        values, groups = np.unique(log_odds.ravel(), return_inverse=True)
        groups = groups.reshape(shares.shape)
        hits, totals = (
            self.resamples.tally(groups, events).T,
            self.resamples.tally(groups, np.ones(events.shape)).T,
        )
        rates = hits.sum(axis=1) / totals.sum(axis=1)
        can_fit = (rates > 0) & (rates < 1) & (np.count_nonzero(totals, axis=1) > 1)
        fit = fit_glm(
            np.vstack([np.ones(len(values)), values]),
            totals,
            hits[..., None],
            are_classes=True,
            ridge=np.full((2, 1), _TINY_RIDGE),
            start=np.outer(logit(np.where(can_fit, rates, 0.5)), [1, 0])[..., None],
            max_steps=_NEWTON_STEPS,
        )
        slope, step = fit.weights[:, 1, 0], fit.step[:, 1, 0]
        # Where the classes are separated without error, it grows without end.
        has_converged = (np.abs(step) < 1e-3) & (np.abs(slope) < _STEEPEST)
        return np.where(can_fit & has_converged, slope, np.nan)


def _by_size(scorer: _Scorer, compared: dict[str, Predictions]) -> pd.DataFrame:
    records = []
    for key in ("model", "cart"):
        one = compared[key]
        own = {} if one.size is None else {one.size: one.outputs}
        for size, outputs in sorted((one.at_other_sizes | own).items()):
            measures = scorer.measure(outputs, scorer.forest.output.decisions(outputs))
            records.append({"model": key, "size": size} | {n: v[0] for n, v in measures.items()})
    return pd.DataFrame(records)


def _calibration(
    forest: Forest, compared: dict[str, Predictions], test: Cases
) -> pd.DataFrame | None:
    if test.target is None or forest.aggregation.quantile not in (None, 0.5):
        return None
    parts = []
    for key in ("model", "forest"):
        outputs = with_offset(forest, compared[key].outputs, test.offset)
        predicted, observed = last_of_two(outputs), last_of_two(test.observed())
        pairs = pd.DataFrame({"predicted": predicted.ravel(), "observed": observed.ravel()})
        groups = pairs.groupby(calibration_groups(predicted.ravel(), len(test)))
        parts.append(groups.mean().assign(n_rows=groups.size(), model=key))
    return pd.concat(parts, ignore_index=True)[["model", "predicted", "observed", "n_rows"]]
