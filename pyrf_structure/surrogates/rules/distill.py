"""Fit a sum of a few short rules to a forest, and turn it into a ``RuleModel``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyrf_structure._support.arrays import Bools, Floats, Ints
from pyrf_structure._support.threads import one_blas_thread
from pyrf_structure.errors import check_count, check_seed, refuse_targets
from pyrf_structure.evidence.search.bins import bins_of_levels, bins_of_numbers
from pyrf_structure.evidence.search.candidates import Rule, is_large_search
from pyrf_structure.evidence.search.counting import ROWS_A_BLOCK
from pyrf_structure.evidence.search.space import BinnedColumn, RuleSpace, typical_value
from pyrf_structure.forest import Aggregation, Forest
from pyrf_structure.forest.conditions import are_met, rule_as_tree
from pyrf_structure.forest.features import MISSING_LEVEL, refuses_missing
from pyrf_structure.forest.horizon import Horizon, at_horizon, choose_horizon
from pyrf_structure.forest.identifiers import identifier_notes
from pyrf_structure.forest.output import name_of_survival_output
from pyrf_structure.forest.preprocessing.restating import Restatement, in_users_terms
from pyrf_structure.forest.preprocessing.standalone import find_obstacle
from pyrf_structure.inputs.cases import require_cases
from pyrf_structure.inputs.readers import read_beside
from pyrf_structure.surrogates.rules.model import RuleModel, make_reader, rows_of_table
from pyrf_structure.surrogates.rules.search import (
    N_RESAMPLES,
    RuleSet,
    RuleTarget,
    arrange_for_reading,
    search,
    selection_frequencies,
)
from pyrf_structure.surrogates.synthetic_rows import SyntheticRows, synthetic_and_spare_rows

N_RULES, MAX_CONDITIONS = 20, 3

_MOST_VARIABLES = 60
_FEWEST_ROWS, _LEAST_COVERAGE = 8, 0.005  # that a rule must hold for
_MOST_OUTPUTS, _FEWEST_SYNTHETIC_ROWS = 100_000, 6_400  # the search's time grows with the classes


def distill(
    forest: Any,
    X: Any,
    n_rules: int = N_RULES,
    max_conditions: int = MAX_CONDITIONS,
    seed: int = 0,
    *,
    horizon: Horizon = None,
) -> RuleModel:
    """Fit a sum of a few short rules to the forest's values or probabilities.

    Parameters
    ----------
    forest : Forest, object or path
        Anything that ``read_forest`` takes, boosted models included.
    X : DataFrame or array
        The training rows, without targets. Keep test rows for ``evaluate``.
    n_rules : int, default 20
        The most rules. There are fewer where no further one would help.
    max_conditions : int, default 3
        The most conditions in a rule. A number between two bounds counts as two.
    seed : int, default 0
        Fixes the synthetic rows on which the rules learn from the forest.
    horizon : float or False, optional
        For a survival forest that keeps its curves, the rules give the chance of surviving to this
        time. By default it is a round time near the middle of the curves; False gives the risk
        score.

    Returns
    -------
    RuleModel
        Print it to read it. It predicts, and can be written in SQL, R and ONNX.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> forest = prs.fit_forest(X, y, engine="sklearn", n_trees=20)
    >>> model = prs.distill(forest, X, n_rules=4, max_conditions=1)
    >>> model.rules["n_conditions"].tolist()
    [1, 1, 1, 1]
    """
    refuse_targets(n_rules, "distill(forest, X, n_rules=20)")
    sizes = check_count("n_rules", n_rules), check_count("max_conditions", max_conditions)
    forest = read_beside(forest, X)
    horizon, cases = choose_horizon(forest, horizon), require_cases(forest, X)
    synthetic, _ = synthetic_and_spare_rows(at_horizon(forest, horizon), cases, check_seed(seed))
    return find_rules(synthetic, *sizes, seed)


@one_blas_thread()
def find_rules(synthetic: SyntheticRows, n_rules: int, max_conditions: int, seed: int) -> RuleModel:
    """``distill`` on synthetic rows that are already made."""
    rng = np.random.default_rng(seed)
    problem = _Problem(synthetic, rng)
    binned = problem.space.binned
    found, stages = search(binned, problem.target, n_rules, max_conditions)
    rules, weights = problem.finish(found)
    table = pd.DataFrame(
        {
            "rule": pd.Series(map(problem.space.describe, rules), dtype=object),
            "n_conditions": np.array([len(binned.conditions(rule)) for rule in rules], dtype=int),
            "weight": weights[1:][np.arange(len(rules)), np.abs(weights[1:]).argmax(axis=1)],
            "coverage": problem.meets(rules, problem.rows).mean(axis=1),
            "stability": selection_frequencies(binned, found, rules, problem.resamples(rng)),
        }
    )
    classes = synthetic.forest.classes or ()
    if has_many := weights.shape[1] > 1:
        table["class"] = synthetic.forest.output.predictions(np.abs(weights[1:]).argmax(axis=1))
        by_class = pd.DataFrame(weights[1:], columns=[f"weight_{label}" for label in classes])
        table = pd.concat([table, by_class], axis=1)
    return RuleModel(
        rules=table,
        base=tuple(weights[0].tolist()) if has_many else float(weights[0, 0]),
        notes=tuple(problem.notes(rules)),
        _reader=problem.reader,
        _sum=problem.as_forest(rules, weights),
        _other_sizes=tuple(problem.as_forest(*problem.finish(stage)) for stage in stages),
    )


def _order_by_confidence(synthetic: SyntheticRows, rng: np.random.Generator) -> Ints:
    """Rows in random blocks, each of similar confidence, so that a block can share one weight."""
    outputs = synthetic.outputs
    most_rows = max(_MOST_OUTPUTS // outputs.shape[1], _FEWEST_SYNTHETIC_ROWS)
    n_blocks = min(len(synthetic), most_rows) // ROWS_A_BLOCK
    order = rng.permutation(len(synthetic))[: ROWS_A_BLOCK * n_blocks]
    if synthetic.forest.classes is not None:
        confidence = outputs[order, -1] if outputs.shape[1] == 2 else outputs[order].max(axis=1)
        order = order[np.argsort(confidence, kind="stable")]
    return rng.permutation(order.reshape(n_blocks, ROWS_A_BLOCK)).ravel()


def _make_space(synthetic: SyntheticRows, reader: Forest, rows: Floats, order: Ints) -> RuleSpace:
    """Bin the leading variables of the synthetic rows, on the user's own values."""
    forest, columns, codes = synthetic.forest, [], []
    restatement, features = Restatement(forest), in_users_terms(reader).features
    place_of = {feature.name: place for place, feature in enumerate(features)}
    on_sets = np.concatenate([tree.feature[tree.category_row >= 0] for tree in forest.trees])
    by_set, flags = set(restatement.variable_of[on_sets].tolist()), synthetic.cases.table.flags
    for variable in synthetic.leading_variables(_MOST_VARIABLES).tolist():
        place = place_of[restatement.features[variable].name]
        feature, values = features[place], rows[synthetic.cases.positions, place]
        sources = synthetic.sources[variable, order]
        is_category = bool(feature.levels) or variable in by_set
        if is_category:
            n_levels = len(feature.levels or ()) or int(np.nanmax(values, initial=0)) + 1
            bins = bins_of_levels(values[sources], n_levels, synthetic.outputs[order])
        else:
            splits = synthetic.splits.on(variable)
            bins = bins_of_numbers(values, splits.threshold, splits.gain)
        fill = None if is_category else restatement.fill_of(variable)
        typical = typical_value(feature.fill if fill is None else fill, values, is_category)
        columns.append(BinnedColumn(place, feature, bins, typical, variable in flags))
        # With all its rows in one bin, no rule can ask about an identifier.
        codes.append(bins.codes(values).take(0 * sources if feature.is_identifier else sources))
    least = float(np.clip(_FEWEST_ROWS / len(synthetic.real), _LEAST_COVERAGE, 0.25))
    compiled = is_large_search(rows, forest.trees, len(synthetic))
    return RuleSpace(columns, np.column_stack(codes), least, compiled)


class _Problem:
    """The synthetic rows in the search's ``order``, and the user's ``rows`` from the reader."""

    def __init__(self, synthetic: SyntheticRows, rng: np.random.Generator) -> None:
        self.synthetic, self.reader = synthetic, make_reader(synthetic.forest)
        self.rows = rows_of_table(self.reader, synthetic.cases.table)
        self.order = _order_by_confidence(synthetic, rng)
        self.space = _make_space(synthetic, self.reader, self.rows, self.order)
        self.center, self.spread = synthetic.forest.output.center_and_spread(synthetic.outputs)
        self.target = self._target_of(synthetic.outputs[self.order])

    def _target_of(self, outputs: Floats) -> RuleTarget:
        return RuleTarget(self._standardize(outputs), self.reader.classes is not None)

    def _standardize(self, outputs: Floats) -> Floats:
        return (outputs[..., 1:] if outputs.shape[-1] == 2 else outputs - self.center) / self.spread

    def resamples(self, rng: np.random.Generator) -> Iterator[tuple[Bools, RuleTarget]]:
        """Half of the rows and half of the trees, several times."""
        totals, sizes = self.synthetic.totals_by_group(self.order)
        for _ in range(N_RESAMPLES):
            is_drawn = rng.permutation(len(self.synthetic.cases)) % 2 == 0
            groups = rng.permutation(len(sizes))[: -(-len(sizes) // 2)]
            outputs = self.synthetic.outputs_of(totals[groups].sum(axis=0), sizes[groups].sum())
            yield is_drawn[self.synthetic.origins[self.order]], self._target_of(outputs)

    def meets(self, rules: list[Rule], rows: Floats) -> Bools:
        met = [are_met(self.space.conditions(rule), rows) for rule in rules]
        return np.array(met, dtype=bool).reshape(len(rules), len(rows))

    def finish(self, found: RuleSet) -> tuple[list[Rule], Floats]:
        """Weights in the target's units, rounded, and with the forest's mean on real rows."""
        target, center, spread = self.target, self.center, self.spread
        rules, weights = arrange_for_reading(self.space.binned, target, found.rules, found.weights)
        largest = spread * np.abs(weights[1:]).max(initial=0) or abs(center) or 1
        decimals = 2 if target.are_classes else 2 - int(np.floor(np.log10(largest)))
        weights = (spread * weights).round(decimals)
        kept = np.flatnonzero(weights[1:].any(axis=1))
        rules, weights = [rules[index] for index in kept], weights[[0, *(1 + kept)]]
        is_met = self.meets(rules, self.rows[self.synthetic.real.positions])
        mean = self._standardize(self.synthetic.mean_output)
        base = target.base_for(is_met.T @ weights[1:] / spread, mean, start=weights[0] / spread)
        weights[0] = (center + spread * base).round(decimals)
        return rules, weights

    def as_forest(self, rules: list[Rule], weights: Floats) -> Forest:
        """The rules as a sum of trees, so that they predict and export as any forest does."""
        trees = map(rule_as_tree, map(self.space.conditions, rules), weights[1:])
        own = self.synthetic.forest.aggregation
        link: Any = "softmax" if len(self.reader.classes or ()) != 2 else "logistic"
        aggregation = Aggregation(
            kind="sum",
            link="identity" if self.reader.classes is None else link,
            intercept=tuple(weights[0].tolist()),
            cutoff=own.cutoff,
            threshold=own.threshold,
            bounds=None if own.horizon is None else (0.0, 1.0),
            horizon=own.horizon,
        )
        return replace(
            in_users_terms(self.reader),
            trees=tuple(trees) or (rule_as_tree([], 0 * weights[0]),),
            aggregation=aggregation,
            target_name=name_of_survival_output(own.horizon)
            if own.is_risk
            else self.reader.target_name,
            precision="float64",
            needs_transform=False,
            transform=None,
        )

    def notes(self, rules: list[Rule]) -> Iterator[str]:
        """How the rules treat missing values and unseen categories."""
        used = [self.space.columns[k] for k in sorted({k for rule in rules for k, _ in rule})]
        filled = [
            f"{column.feature.name} = {column.describe_value(float(f'{column.typical:.7g}'))}"
            for column in used
            if column.typical is not None and not refuses_missing(column.feature)
        ]
        typical = [text for text in filled if not text.endswith(MISSING_LEVEL)]
        if len(typical) < sum(not refuses_missing(column.feature) for column in used):
            yield 'A missing value meets a condition only where it says "missing".'
        if typical:
            values = "; ".join(typical)
            yield f"These were never missing in the rows given. If one is, it counts as: {values}."
        unseen = {column.feature.name: column.describe_unseen() for column in used}
        if named := [f"{name} = {level}" for name, level in unseen.items() if level]:
            yield f"A category that the forest never saw counts as: {'; '.join(named)}."
        if find_obstacle(self.reader) and (remark := Restatement(self.reader).remark):
            yield remark
        yield from identifier_notes(self.synthetic.forest)
