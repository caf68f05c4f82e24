"""Refit a few trees together, and choose the trees whose splits suit that best.

The refit is one ridge regression of the forest's outputs on the trees' nodes.
"""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Aggregation, Forest
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.surrogates.synthetic_rows import leaves_and_total
from pyrf_structure.surrogates.trees.pool import TreePool
from pyrf_structure.surrogates.trees.regression import RIDGE, Nodes, Regression
from pyrf_structure.surrogates.trees.thresholds import with_moved_thresholds

_WEIGHT_OF_A_REAL_ROW = 3  # with more, the trees learn the noise that the forest memorised
_SHARPNESS = 1.5  # votes are closer on synthetic rows than on new ones, and the ridge evens them
_FLOOR = 0.01  # the least probabilities of all classes together
_MATCHING_ROUNDS, _MATCHED = 30, 1e-9

# Swapping.
QUICK, THOROUGH = 12, 100  # how many trees are tried for each place
_MOST_SWAPPED_TREES = 9
_TURNS = 12
_FEWEST_TRIED, _VALUES_OF_A_TRIAL = 6, 2_000  # a tree with more counts as several
_ENOUGH_FOR_SMALL_TREES = 20  # and one more for each node, since rough gains rank those well
_TRIED_FOR_A_FINALIST = 5
_TRIAL_ITERATIONS = 6
_MOST_COMPONENTS = 3
_TIE = 1e-9

_Set = tuple[int, ...]


class Refitter:
    """Fits to the synthetic rows and to the cases that they were made from.

    ``leaves``, ``weights`` and ``target``, from which its mean is taken off, have the synthetic
    rows first.
    """

    def __init__(
        self, pool: TreePool, n_tried: int = QUICK, moves_thresholds: bool = False
    ) -> None:
        self.pool, self._n_tried, self.moves_thresholds = pool, n_tried, moves_thresholds
        forest, real = pool.forest, pool.synthetic.cases.rows
        self._real_leaves, total = leaves_and_total(forest, real, set(pool.trees.tolist()))
        self._real_outputs = pool.synthetic.outputs_of(total, len(forest))
        means = np.vstack([pool.target, total / len(forest)])
        self.weights = forest.output.row_weights(means)
        self.weights[len(pool.target) :] *= _WEIGHT_OF_A_REAL_ROW
        self.target = forest.output.sharpened(means, _SHARPNESS)
        self._mean = self.target.mean(axis=0)
        self.target -= self._mean

    def leaves(self, candidate: int) -> Ints:
        return np.append(self.pool.leaves[candidate], self._real_leaves[self.pool.trees[candidate]])

    def best_from(self, candidates: list[int]) -> Forest:
        """Swap the candidates, refit the finalists, and take the one that decides best."""
        refitted = list(map(self.refit, self.finalists(candidates)))
        best = min(refitted, key=self.regret) if len(refitted) > 1 else refitted[0]
        if not self.moves_thresholds:
            return best
        rows = np.vstack([self.pool.synthetic.rows, self.pool.synthetic.cases.rows])
        trees = with_moved_thresholds(best.trees, rows, self.target, self.weights)
        regression = Regression.on_rows(trees, rows, self.weights)
        return self._with_fitted_leaves(replace(best, trees=trees), regression)

    def refit(self, candidates: list[int]) -> Forest:
        """The candidates as a forest, with leaf values from the regression."""
        subset = self.pool.forest.subset(self.pool.trees[candidates])
        subset = replace(subset, aggregation=self._aggregation(), _curves=None)
        regression = Regression(list(map(self._nodes, candidates)), self.weights)
        return self._with_fitted_leaves(subset, regression)

    def _with_fitted_leaves(self, subset: Forest, regression: Regression) -> Forest:
        values = self._mean / len(subset) + regression.fit(self.target)[0]
        values = len(subset) * self._with_mean_output(subset, regression, values)
        by_tree = np.split(subset.output.as_leaf_values(values), regression.starts[1:])
        parts = zip(subset.trees, by_tree, strict=True)
        return replace(subset, trees=tuple(tree.replace(value=value) for tree, value in parts))

    def regret(self, small: Forest) -> float:
        """Over the rows, the squared margin by which the forest prefers another class."""

        def on(rows: Floats, outputs: Floats) -> float:
            votes = outputs / np.asarray(small.aggregation.cutoff or 1.0)
            decided = votes[np.arange(len(votes)), forest_decisions(small, rows)]
            return float(((votes.max(axis=1) - decided) ** 2).sum())

        synthetic = self.pool.synthetic
        on_real = on(synthetic.cases.rows, self._real_outputs)
        return on(synthetic.rows, synthetic.outputs) + _WEIGHT_OF_A_REAL_ROW * on_real

    def finalists(self, candidates: list[int]) -> list[list[int]]:
        """The set that swapping ends at and, for classes, the best that it tried and its start."""
        n_nodes, n_free = self.pool.tree(candidates[0]).n_nodes, self._n_components
        n_tried = self._n_tried // -(-n_free * n_nodes // _VALUES_OF_A_TRIAL)
        if len(candidates) > _MOST_SWAPPED_TREES or n_tried < _FEWEST_TRIED:
            return [candidates]
        chosen, gains = self._swap(candidates, min(n_tried, _ENOUGH_FOR_SMALL_TREES + n_nodes))
        if self.pool.forest.classes is None:
            return [chosen]
        tried, ranks = list(gains), _best_first(np.array([*gains.values()]))
        best = [tried[k] for k in ranks[: n_tried // _TRIED_FOR_A_FINALIST]]
        # With many classes, the leading components can lead away from a better start.
        return list(map(list, dict.fromkeys([tuple(chosen), *best, tuple(candidates)])))

    def _swap(self, chosen: list[int], n_tried: int) -> tuple[list[int], dict[_Set, float]]:
        """Replace the trees in turn by the one of a shortlist that lowers the error most."""
        target, nodes_of = self._leading_components, cache(self._nodes)
        leaves = list(map(self.leaves, range(len(self.pool.trees))))
        sizes = [np.bincount(one, self.weights) + RIDGE for one in leaves]
        gain_of, n_settled = dict[_Set, float](), 0
        for _ in range(_TURNS):
            current, *others = chosen
            kept, start, residuals = list(map(nodes_of, others)), None, target
            if kept:
                without = Regression(kept, self.weights)
                start, _ = without.fit(target, 2 * _TRIAL_ITERATIONS)
                residuals = target - without.reached @ start
            # The gain if each leaf were fitted alone, and the other trees stayed as they are.
            rough, by_output = np.zeros(len(sizes)), (self.weights * residuals.T).copy()
            for one in {*range(len(sizes))} - {*chosen}:
                sums = np.array([np.bincount(leaves[one], part) for part in by_output])
                rough[one] = (sums**2 / sizes[one]).sum()
            tried = [current, *(int(k) for k in _best_first(rough)[:n_tried] if k not in chosen)]
            trials = (Regression([*kept, nodes_of(one)], self.weights) for one in tried)
            gains = [trial.fit(target, _TRIAL_ITERATIONS, start)[1] for trial in trials]
            gain_of.update(zip((tuple(sorted([*others, k])) for k in tried), gains, strict=True))
            best = tried[_best_first(np.array(gains))[0]]
            chosen, n_settled = [*others, best], n_settled + 1 if best == current else 1
            if n_settled == len(chosen):
                break
        return sorted(chosen), gain_of

    def _aggregation(self) -> Aggregation:
        """A sum of leaves can fall below 0, which must not pass for an impossible class."""
        forest = self.pool.forest
        own = replace(forest.aggregation, kind="mean")
        if forest.classes is None or not own.is_linear:
            return own
        rarest = min(*self.pool.synthetic.mean_output, *own.cutoff or [1])
        return replace(own, bounds=(float(min(_FLOOR / len(forest.classes), rarest / 10)), None))

    def _nodes(self, candidate: int) -> Nodes:
        return Nodes(self.pool.tree(candidate), self.leaves(candidate), self.weights)

    @property
    def _n_components(self) -> int:
        """Of many classes, a few directions are enough to choose trees by. Shares add up to 1."""
        return min(max(self.target.shape[1] - 1, 1), _MOST_COMPONENTS)

    @cached_property
    def _leading_components(self) -> Floats:
        axes = np.linalg.eigh((self.weights * self.target.T) @ self.target)[1]
        return self.target @ axes[:, -self._n_components :]

    def _with_mean_output(self, small: Forest, regression: Regression, values: Floats) -> Floats:
        """The values that fit best among those with the forest's mean output on real rows.

        This moves the leaves of sure votes most, and so changes few decisions.
        """
        synthetic, output, width = self.pool.synthetic, small.output, values.shape[1]
        real = regression.indicators(list(find_leaves(small.trees, synthetic.real.rows)))
        shift = regression.solve(real.mean(axis=0)[:, None])[0]
        shift /= (real @ shift).mean()
        fitted, moved = real @ values, real @ shift

        def shortfall_at(amounts: Floats) -> Floats:
            outputs = output.within_range(output.of_total(fitted + moved * amounts, 1))
            return (synthetic.mean_output - outputs.mean(axis=0))[-width:]

        # Links and calibrations can be steep, flat or falling, so a step must prove that it helps.
        amounts, spread = np.zeros(width), synthetic.outputs.std() or 1.0
        shortfall, step = shortfall_at(amounts), self.pool.target.std() / spread
        for _ in range(_MATCHING_ROUNDS):
            if np.linalg.norm(shortfall) <= _MATCHED * spread:
                break
            after = shortfall_at(amounts + step * shortfall)
            if np.linalg.norm(after) < np.linalg.norm(shortfall):
                amounts, shortfall = amounts + step * shortfall, after
            else:
                step /= -2
        return values + shift * amounts


def _best_first(gains: Floats) -> Ints:
    """Ties go to the earliest, so that rounding errors never decide between equal trees."""
    return np.argsort(-np.round(gains / (gains.max() or 1) / _TIE), kind="stable")
