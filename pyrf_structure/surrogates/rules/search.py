"""Search for the few rules whose weighted sum best imitates the forest.

Each round proposes candidates near the current rules, selects among them by weighted least squares,
and refits the weights: by least squares for values, and by logistic regression for classes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pandas as pd
from scipy.special import logit

from pyrf_structure._support.arrays import Bools, Floats
from pyrf_structure._support.progress import progress
from pyrf_structure.evidence.regression import fit_glm, inverse_link
from pyrf_structure.evidence.search.candidates import (
    ALL_BINS,
    BinnedTable,
    Rule,
    extensions,
    shortenings,
    small_moves,
    subrules,
)
from pyrf_structure.evidence.search.counting import ROWS_A_BLOCK, Bits, packed, unpacked

N_RESAMPLES = 10

# The rounds of the search.
_GROWTH, _OVERSHOOT, _FINAL_ROUNDS = 1.5, 1.5, 4
_FEW_RULES = 4  # sets smaller than this get a second round, in which their rules gain conditions
_RUNNERS_UP, _GROWN_RUNNERS_UP = 150, 10
_SCREENED_ROWS = 6400
_MOST_SCREENED_SCORES = 4

# The selection within a round.
_MOST_SWAPS = 40
_UNIT = 2**24  # weights are scaled to whole numbers, which add up faster, and exactly
_LEAST_NEW_VARIANCE = 1e-3  # that a rule must have beyond those chosen, as a share of all weight
_NEGLIGIBLE_GAIN = 1e-6
_COST_OF_A_CONDITION = 1e-4  # as a share of the variance to explain

_LEAST_CORRELATION = 0.8  # for a rule from a resample to count as the same rule

# The weights.
RIDGE = 1e-5  # per row; keeps a weight finite where the forest is certain
_LEAST_HESSIAN = 0.05
_MOST_STEPS, _INTERCEPT_STEPS = 15, 20
_LEAST_PROBABILITY = 1e-6
_SMOOTHING = 0.02  # keeps the logarithm of a share of a few votes from being mostly noise
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class RuleTarget:
    """What the rules are fitted to: the forest's standardised values, or its probabilities.

    Of two classes only the last is given.
    """

    outputs: Floats
    are_classes: bool

    def fitted(self, scores: Floats) -> Floats:
        return inverse_link(scores, self.are_classes)

    def empirical_scores(self) -> Floats:
        """Scores that give about these outputs: for classes, smoothed log-odds."""
        if not self.are_classes:
            return self.outputs
        logs = np.log(self.outputs + _SMOOTHING)
        if logs.shape[1] == 1:
            return logs - np.log(1 - self.outputs + _SMOOTHING)
        return logs - logs.mean(axis=1, keepdims=True)

    def base_for(self, scores: Floats, mean: Floats, start: Floats) -> Floats:
        """The intercept with which the scores give this mean output."""
        if not self.are_classes:
            return mean - scores.mean(axis=0)
        link = logit if scores.shape[1] == 1 else np.log
        base = start
        for _ in range(_INTERCEPT_STEPS):
            means = [mean, self.fitted(scores + base).mean(axis=0)]
            wanted, reached = link(np.clip(means, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
            base = base + wanted - reached
        return base

    def hessians(self, fitted: Floats) -> Floats:
        """About the second derivative of each row's loss, which is small for a confident row."""
        if not self.are_classes:
            return np.ones(len(fitted))
        by_class = fitted * (1 - fitted)
        # Of many classes, most have no part in a given row.
        return np.maximum(by_class.max(axis=1), _LEAST_HESSIAN) * min(2 / fitted.shape[1] ** 0.5, 1)


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules with their weights (the base first), and the pool that they were selected from."""

    rules: list[Rule]
    weights: Floats
    loss: float
    pool: list[Rule]
    runners_up: list[Rule]


def search(
    binned: BinnedTable, target: RuleTarget, n_rules: int, max_conditions: int
) -> tuple[RuleSet, list[RuleSet]]:
    """The best set of rules, and those found on the way at clearly different sizes."""
    weights, loss = fit_weights(np.empty((0, len(binned.codes)), dtype=bool), target)
    found = best = RuleSet(rules=[], weights=weights, loss=loss, pool=[], runners_up=[])
    stages = {}
    for size in progress(list(_sizes(n_rules)), "Finding rules"):
        found = _improve(binned, target, found, size, max_conditions)
        stages[len(found.rules)] = found
        if len(found.rules) <= n_rules and found.loss < best.loss:
            best = found
    size = len(best.rules)
    return best, [one for n, one in stages.items() if n and not 0.8 * size < n < 1.25 * size]


def _sizes(n_rules: int) -> Iterator[int]:
    """The number of rules in each round: growing past ``n_rules``, and then back."""
    size, most = 1.0, _overshoot(n_rules)
    while size < most:
        yield from [int(size)] * (2 if size < _FEW_RULES else 1)
        size = max(_GROWTH * size, size + 1)
    yield most
    yield from [n_rules] * _FINAL_ROUNDS


def _overshoot(n_rules: int) -> int:
    """Growing too many and dropping some finds sets that no single swap leads to."""
    return int(_OVERSHOOT * n_rules) + 1


def _improve(
    binned: BinnedTable, target: RuleTarget, found: RuleSet, size: int, max_conditions: int
) -> RuleSet:
    """One round: propose rules, select ``size`` of them, and fit their weights."""
    scores = _scores_of(binned, found.rules, found.weights)
    proposed = _propose(binned, target, found, scores, max_conditions)
    pool = list(dict.fromkeys([*found.rules, *found.runners_up, *proposed]))
    pool = [rule for rule in pool if 0 < len(binned.conditions(rule)) <= max_conditions]
    if not pool:
        return found
    selector = _make_selector(binned, target, scores, pool, binned.bits(pool))
    chosen = selector.pick(list(range(len(found.rules))), size)
    rules = [pool[index] for index in chosen]
    known = dict(zip(found.rules, found.weights[1:], strict=True))
    start = np.array([found.weights[0], *(known.get(rule, 0 * found.weights[0]) for rule in rules)])
    next_best = np.argsort(-selector.gains(chosen), kind="stable")[:_RUNNERS_UP]
    fit = fit_weights(unpacked(binned.bits(rules)), target, start)
    return RuleSet(rules, *fit, pool, [pool[index] for index in next_best])


def _propose(
    binned: BinnedTable, target: RuleTarget, found: RuleSet, scores: Floats, max_conditions: int
) -> Iterator[Rule]:
    """New candidates: variations of the current rules, and short rules with one more condition."""
    parents: dict[Rule, None] = {(): None}
    for rule in found.rules:
        parents |= dict.fromkeys(subrules(binned, rule))
        yield from small_moves(binned, rule)
    parents |= dict.fromkeys(found.runners_up[:_GROWN_RUNNERS_UP])
    yield from parents
    short = [rule for rule in parents if len(binned.conditions(rule)) < max_conditions]
    n_screened = min(_SCREENED_ROWS, len(scores))
    fitted = target.fitted(scores[:n_screened])
    residuals = target.outputs[:n_screened] - fitted
    axes = np.linalg.eigh(residuals.T @ residuals)[1][:, -_MOST_SCREENED_SCORES:]
    values = np.column_stack([target.hessians(fitted), residuals @ axes])
    codes = np.ascontiguousarray(binned.codes[:n_screened])
    least = binned.least_coverage * values[:, 0].sum()

    def totals_of(rules: list[Rule]) -> Floats:
        bits = binned.bits(rules)[:, : n_screened // ROWS_A_BLOCK].copy()
        return binned.counting.histograms(bits, codes, values)

    totals = totals_of(short)
    yield from extensions(binned, short, totals, least)
    # What might replace one of a rule's conditions shows once the rule's effect is added back.
    own_totals = totals_of(found.rules)
    for rule, weight, own in zip(found.rules, found.weights[1:], own_totals, strict=True):
        shorter = shortenings(binned, rule)
        without = totals[[short.index(one) for one in shorter]]
        without[..., 1:] += own[..., :1] * (weight @ axes)
        yield from extensions(binned, shorter, without, least)


def arrange_for_reading(
    binned: BinnedTable, target: RuleTarget, rules: list[Rule], weights: Floats
) -> tuple[list[Rule], Floats]:
    """The same model with the most needed rule first, and lone conditions on their rarer side."""
    if not rules:
        return rules, weights
    bits = binned.bits(rules)
    selector = _make_selector(binned, target, _scores_of(binned, rules, weights), rules, bits)
    order = np.argsort(-selector.drop_costs(list(range(len(rules)))), kind="stable")
    rules, weights = list(rules), weights.copy()
    for index, rule in enumerate(rules):
        if len(binned.conditions(rule)) == 1 and unpacked(bits[index]).mean() > 0.5:
            rules[index] = binned.joined([(rule[0][0], ALL_BINS ^ rule[0][1])])
            weights[0] += weights[1 + index]
            weights[1 + index] *= -1
    if weights.shape[1] > 1:
        weights -= weights.mean(axis=1, keepdims=True)
    return [rules[index] for index in order], weights[[0, *(1 + order)]]


def selection_frequencies(
    binned: BinnedTable,
    found: RuleSet,
    rules: list[Rule],
    resamples: Iterable[tuple[Bools, RuleTarget]],
) -> Floats:
    """For each rule, the share of resamples that select it, its opposite or nearly the same."""
    if not rules:
        return np.empty(0)
    pool_bits, own = binned.bits(found.pool), _standardized(unpacked(binned.bits(rules)))
    reselected = []
    for is_drawn, target in resamples:
        # Near the rules' own scores, the loss would favour the rules themselves.
        scores = target.empirical_scores()
        selector = _make_selector(binned, target, scores, found.pool, pool_bits, is_drawn)
        too_many = selector.pick([], _overshoot(len(found.rules)))
        picked = unpacked(pool_bits[selector.pick(too_many, len(found.rules))])
        correlations = np.abs(own @ _standardized(picked).T)
        reselected.append(correlations.max(axis=1, initial=0) >= _LEAST_CORRELATION)
    return np.mean(reselected, axis=0)


def _standardized(is_met: Bools) -> Floats:
    centered = is_met - is_met.mean(axis=1, keepdims=True)
    return centered / np.linalg.norm(centered, axis=1, keepdims=True)


def _scores_of(binned: BinnedTable, rules: list[Rule], weights: Floats) -> Floats:
    return weights[0] + unpacked(binned.bits(rules)).T @ weights[1:]


def fit_weights(
    is_met: Bools, target: RuleTarget, start: Floats | None = None
) -> tuple[Floats, float]:
    """The weights, of shape (1 + n_rules, n_scores) with the base first, and the loss.

    ``is_met`` has shape (n_rules, n_rows).
    """
    # Rows that meet the same rules are grouped, and fitted as one.
    patterns = np.zeros(len(target.outputs), dtype=np.intp)
    for octet in np.packbits(is_met, axis=0):
        patterns = pd.factorize(256 * patterns + octet)[0]
    members = np.empty(patterns.max() + 1, dtype=np.intp)
    members[patterns] = np.arange(len(patterns))
    design = np.vstack([np.ones(len(members)), is_met[:, members]])
    counts = np.bincount(patterns).astype(np.float64)
    sums = np.column_stack([np.bincount(patterns, output) for output in target.outputs.T])
    ridge = np.full((len(design), 1), RIDGE * counts.sum())
    ridge[0] *= 1e-3
    fit = fit_glm(
        design,
        counts,
        sums.astype(np.float64),
        are_classes=target.are_classes,
        ridge=ridge,
        start=np.zeros((len(design), sums.shape[1])) if start is None else start,
        max_steps=_MOST_STEPS,
        tolerance=_TOLERANCE,
    )
    return fit.weights, float(fit.loss)


class RuleSelector:
    """Stepwise selection from a pool of rules, by weighted least squares.

    ``bits`` holds the rows that meet each rule. The rows of one block share a weight, so that
    weighting a set is counting its bits. ``responses`` are weighted and centred, and 0 outside the
    ``counted_rows``. Each rule's cost is subtracted from its gain.
    """

    def __init__(
        self,
        bits: Bits,
        counted_rows: Bits,
        block_weights: Floats,
        responses: Floats,
        costs: Floats,
        counting: ModuleType,
    ) -> None:
        self._bits, self._counted_rows = bits, counted_rows
        self._costs, self._counting = costs, counting
        self._block_weights = np.round(_UNIT * block_weights).astype(np.int64)
        self._total = float(np.bitwise_count(counted_rows) @ self._block_weights / _UNIT)
        self._least_variance = _LEAST_NEW_VARIANCE * self._total
        self._sizes = self._weight_shared_with(counted_rows)
        self._xty = counting.sums(bits, responses)
        self._variances = self._sizes * (1 - self._sizes / self._total)
        self._products: dict[int, Floats] = {}

    def pick(self, start: list[int], n_rules: int) -> list[int]:
        """Drop or add one rule at a time, then swap for as long as that helps."""
        chosen = list(start)
        while len(chosen) > n_rules:
            del chosen[int(self.drop_costs(chosen).argmin())]
        while len(chosen) < n_rules and (gains := self.gains(chosen)).max() > 0:
            chosen.append(int(gains.argmax()))
        for _ in range(_MOST_SWAPS if chosen else 0):
            gains = self._swap_gains(chosen)
            place, rule = np.unravel_index(gains.argmax(), gains.shape)
            if gains[place, rule] <= 1e-9 * self._total:
                break
            chosen[place] = int(rule)
        return chosen

    def gains(self, chosen: list[int]) -> Floats:
        """By how much each rule would lower the error, once all weights are fitted again."""
        _, _, variances, xty = self._fit(chosen)
        gains = (xty**2).sum(axis=1) / variances.clip(min=self._least_variance) - self._costs
        return np.where(variances > self._least_variance, gains, -np.inf)

    def drop_costs(self, chosen: list[int]) -> Floats:
        """By how much the error would rise without each of the chosen rules."""
        inverse, *_ = self._fit(chosen)
        weights = inverse @ self._xty[chosen]
        return (weights**2).sum(axis=1) / np.diag(inverse) - self._costs[chosen]

    def _swap_gains(self, chosen: list[int]) -> Floats:
        inverse, coefficients, variances, xty = self._fit(chosen)
        diagonal = np.diag(inverse).copy()  # a view would have the kernel compiled twice
        # The X'y that each chosen rule explains alone, and that dropping it would free.
        freed = inverse @ self._xty[chosen] / diagonal[:, None]
        freed_squares = (freed**2).sum(axis=1)
        gains = self._counting.swap_gains(
            coefficients=coefficients,
            crossed=np.dot(freed, xty.T),
            squares=(xty**2).sum(axis=1),
            variances=variances,
            costs=self._costs,
            freed_squares=freed_squares,
            inverse_diagonal=diagonal,
            losses=freed_squares * diagonal - self._costs[chosen],
            least_variance=self._least_variance,
        )
        gains[:, chosen] = -np.inf
        return gains

    def _fit(self, chosen: list[int]) -> tuple[Floats, Floats, Floats, Floats]:
        """Each rule regressed on the chosen ones, and what is left of its variance and its X'y."""
        products = np.array([self._covariances_with(rule) for rule in chosen])
        products = products.reshape(-1, len(self._bits))
        inverse = np.linalg.inv(products[:, chosen] + 1e-6 * self._total * np.eye(len(chosen)))
        coefficients = inverse @ products
        variances = self._variances - np.einsum("ij,ij->j", coefficients, products)
        xty = self._xty - np.dot(coefficients.T, self._xty[chosen])
        return inverse, coefficients, variances, xty

    def _covariances_with(self, rule: int) -> Floats:
        if rule not in self._products:
            shared = self._weight_shared_with(self._bits[rule] & self._counted_rows)
            self._products[rule] = shared - self._sizes * self._sizes[rule] / self._total
        return self._products[rule]

    def _weight_shared_with(self, other: Bits) -> Floats:
        return self._counting.shared_weights(self._bits, other, self._block_weights) / _UNIT


def _make_selector(
    binned: BinnedTable,
    target: RuleTarget,
    scores: Floats,
    pool: list[Rule],
    bits: Bits,
    is_drawn: Bools | None = None,
) -> RuleSelector:
    """A selector for the loss's quadratic approximation at these scores, as in a Newton step."""
    is_drawn = np.ones(len(scores), dtype=bool) if is_drawn is None else is_drawn
    fitted = target.fitted(scores)
    block_weights = target.hessians(fitted).reshape(-1, ROWS_A_BLOCK).mean(axis=1)
    weights = np.repeat(block_weights, ROWS_A_BLOCK)[:, None]
    responses = scores + (target.outputs - fitted) / weights
    weights = weights * is_drawn[:, None]
    responses -= (weights * responses).sum(axis=0) / weights.sum()
    lengths = np.array(list(map(binned.length, pool)))
    costs = (_COST_OF_A_CONDITION * (weights * responses**2).sum() + _NEGLIGIBLE_GAIN) * lengths
    coverage = np.bitwise_count(bits).sum(axis=1) / len(scores)
    costs[np.minimum(coverage, 1 - coverage) < binned.least_coverage] = np.inf
    weighted = weights * responses
    return RuleSelector(bits, packed(is_drawn), block_weights, weighted, costs, binned.counting)
