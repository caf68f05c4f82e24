"""Refit the leaves of a few trees together, and choose the trees whose splits suit that best.

The refit is one ridge regression of the forest's outputs on the trees' nodes. Its penalty is on the
difference between a node's value and its parent's, which shrinks each leaf towards its ancestors.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Aggregation, Forest, Tree
from pyrf_structure.forest.predicting import forest_decisions
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.surrogates.synthetic_rows import leaves_and_total
from pyrf_structure.surrogates.trees.pool import TreePool

RIDGE = 10.0  # in rows
_WEIGHT_OF_A_REAL_ROW = 3  # with more, the trees learn the noise that the forest memorised
_SHARPNESS = 1.5  # votes are closer on synthetic rows than on new ones, and the ridge evens them
_MOST_ITERATIONS, _TOLERANCE = 200, 1e-6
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

    def __init__(self, pool: TreePool, n_tried: int = QUICK) -> None:
        self.pool, self._n_tried = pool, n_tried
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
        return min(refitted, key=self.regret) if len(refitted) > 1 else refitted[0]

    def refit(self, candidates: list[int]) -> Forest:
        """The candidates as a forest, with leaf values from the regression."""
        subset = self.pool.forest.subset(self.pool.trees[candidates])
        subset = replace(subset, aggregation=self._aggregation(), _curves=None)
        regression = _Regression(list(map(self._nodes, candidates)), self.weights)
        values = self._mean / len(subset) + regression.fit(self.target, _MOST_ITERATIONS)[0]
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
        """The set that swapping ends at and, for classes, the next best that it tried."""
        n_nodes, n_free = self.pool.tree(candidates[0]).n_nodes, self._n_components
        n_tried = self._n_tried // -(-n_free * n_nodes // _VALUES_OF_A_TRIAL)
        if len(candidates) > _MOST_SWAPPED_TREES or n_tried < _FEWEST_TRIED:
            return [candidates]
        chosen, gains = self._swap(candidates, min(n_tried, _ENOUGH_FOR_SMALL_TREES + n_nodes))
        tried = [list(one) for one in gains]
        others = [tried[k] for k in _best_first(np.array([*gains.values()])) if tried[k] != chosen]
        n_finalists = n_tried // _TRIED_FOR_A_FINALIST if self.pool.forest.classes else 1
        return [chosen, *others][:n_finalists]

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
                without = _Regression(kept, self.weights)
                start, _ = without.fit(target, 2 * _TRIAL_ITERATIONS)
                residuals = target - without.reached @ start
            # The gain if each leaf were fitted alone, and the other trees stayed as they are.
            rough, by_output = np.zeros(len(sizes)), (self.weights * residuals.T).copy()
            for one in {*range(len(sizes))} - {*chosen}:
                sums = np.array([np.bincount(leaves[one], part) for part in by_output])
                rough[one] = (sums**2 / sizes[one]).sum()
            tried = [current, *(int(k) for k in _best_first(rough)[:n_tried] if k not in chosen)]
            trials = (_Regression([*kept, nodes_of(one)], self.weights) for one in tried)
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

    def _nodes(self, candidate: int) -> "_Nodes":
        return _Nodes(self.pool.tree(candidate), self.leaves(candidate), self.weights)

    @property
    def _n_components(self) -> int:
        """Of many classes, a few directions are enough to choose trees by. Shares add up to 1."""
        return min(max(self.target.shape[1] - 1, 1), _MOST_COMPONENTS)

    @cached_property
    def _leading_components(self) -> Floats:
        axes = np.linalg.eigh((self.weights * self.target.T) @ self.target)[1]
        return self.target @ axes[:, -self._n_components :]

    def _with_mean_output(self, small: Forest, regression: "_Regression", values: Floats) -> Floats:
        """The values that fit best among those with the forest's mean output on real rows.

        This moves the leaves of sure votes most, and so changes few decisions.
        """
        synthetic, output, width = self.pool.synthetic, small.output, values.shape[1]
        real = regression.indicators(list(find_leaves(small.trees, synthetic.real.rows)))
        shift = regression.solve(real.mean(axis=0)[:, None], _MOST_ITERATIONS)[0]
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


class _Nodes:
    """One tree's part of the regression."""

    def __init__(self, tree: Tree, leaves: Ints, weights: Floats) -> None:
        self.size, self.leaves = tree.n_nodes, leaves
        every, below, above = np.arange(self.size), np.arange(1, self.size), tree.parent[1:]
        degrees = 1 + np.bincount(above, minlength=self.size)
        cells = np.r_[every, below, above], np.r_[every, above, below]
        penalties = RIDGE * np.r_[degrees, -np.ones(2 * len(below))]
        self.penalty = sparse.csr_array((penalties, cells))
        penalties[: self.size] += np.bincount(leaves, weights, self.size)
        alone = sparse.csc_array((penalties, cells))
        self.solve_alone = splu(alone, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve


class _Regression:
    """Its unknowns are the values of all trees' nodes, and a row's leaves add up to its output."""

    def __init__(self, trees: Sequence[_Nodes], weights: Floats) -> None:
        ends = np.cumsum([0, *(tree.size for tree in trees)], dtype=np.int32)
        self.starts, self._size, self._weights = ends[:-1], ends[-1], weights[:, None]
        self._parts = list(zip(trees, map(slice, ends[:-1], ends[1:]), strict=True))
        self.reached = self.indicators([tree.leaves for tree in trees])

    def indicators(self, leaves: Sequence[Ints]) -> sparse.csr_array:
        """Of shape (n_rows, n_nodes), from each tree's leaves for the rows."""
        columns = np.column_stack([one + at for one, at in zip(leaves, self.starts, strict=True)])
        row_starts = np.arange(0, columns.size + 1, len(leaves), dtype=np.int32)
        cells = np.ones(columns.size), columns.ravel(), row_starts
        return sparse.csr_array(cells, shape=(len(columns), self._size))

    def fit(
        self, target: Floats, n_iterations: int, start: Floats | None = None
    ) -> tuple[Floats, float]:
        """The values, and by how much they lower the penalised error."""
        return self.solve(self.reached.T @ (self._weights * target), n_iterations, start)

    def solve(
        self, sums: Floats, n_iterations: int, start: Floats | None = None
    ) -> tuple[Floats, float]:
        """Conjugate gradients on the normal equations, for all outputs at once as SciPy's cannot.

        The preconditioner solves each tree alone, exactly and in linear time. ``start`` has the
        values of the first trees' nodes.
        """
        members = self.reached.T

        def response(values: Floats) -> Floats:
            penalties = np.vstack([tree.penalty @ values[part] for tree, part in self._parts])
            outputs = self.reached @ values
            outputs *= self._weights
            return members @ outputs + penalties

        def precondition(sums: Floats) -> Floats:
            return np.vstack([tree.solve_alone(sums[part]) for tree, part in self._parts])

        values = np.zeros(sums.shape)
        if start is not None:
            values[: len(start)] = start
        gradient = sums - response(values)
        direction = precondition(gradient)
        first = size = np.vdot(gradient, direction)
        for _ in range(n_iterations):
            if size <= _TOLERANCE**2 * first:
                break
            change = response(direction)
            length = size / np.vdot(direction, change)
            values += length * direction
            gradient -= length * change
            improved = precondition(gradient)
            earlier, size = size, np.vdot(gradient, improved)
            direction = improved + size / earlier * direction
        return values, float(np.vdot(values, sums + gradient))


def _best_first(gains: Floats) -> Ints:
    """Ties go to the earliest, so that rounding errors never decide between equal trees."""
    return np.argsort(-np.round(gains / (gains.max() or 1) / _TIE), kind="stable")
