"""Refit the leaves of a few trees together, and choose the trees whose splits suit that best.

The refit is one ridge regression of the forest's outputs on the trees' nodes. Its penalty is on the
difference between a node's value and its parent's, which shrinks each leaf towards its ancestors.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Aggregation, Forest, Tree
from pyrf_structure.forest.traversal import find_leaves, value_adder
from pyrf_structure.surrogates.trees.pool import TreePool

RIDGE = 10.0  # in rows
_WEIGHT_OF_A_REAL_ROW = 3  # with more, the trees learn the noise that the forest memorised
_SHARPNESS = 1.5  # votes are closer on synthetic rows than on new ones, and the ridge evens them
_MOST_ITERATIONS, _TOLERANCE = 200, 1e-6
_FLOOR = 0.01  # the least probabilities of all classes together
_MATCHING_ROUNDS = 30

# Swapping.
QUICK, THOROUGH = 12, 100  # how many trees are tried for each place
_MOST_SWAPPED_TREES = 9
_TURNS = 12
_FEWEST_TRIED, _VALUES_OF_A_TRIAL = 6, 2_000  # a tree with more counts as several
_TRIAL_ITERATIONS = 6
_MOST_COMPONENTS = 3
_TIE = 1e-9


class Refitter:
    """Fits to the synthetic rows and to the cases that they were made from.

    ``leaves``, ``target`` and ``weights`` have the synthetic rows first.
    """

    def __init__(self, pool: TreePool, n_tried: int) -> None:
        forest, real = pool.forest, pool.synthetic.cases.rows
        self.pool, self._n_tried, self._real_leaves = pool, n_tried, list[Ints]()
        total = np.zeros((len(real), forest.output.n_leaf_values))
        add_values = value_adder(forest.trees, len(real))
        known = dict(zip(pool.trees.tolist(), pool.leaves, strict=True))
        for index, reached in enumerate(find_leaves(forest.trees, real)):
            add_values(total, forest.trees[index], reached)
            if index in known:
                self._real_leaves.append(reached.astype(known[index].dtype))
        means = np.vstack([pool.target, total / len(forest)])
        self.weights = forest.output.row_weights(means)
        self.weights[len(pool.target) :] *= _WEIGHT_OF_A_REAL_ROW
        self.target = forest.output.sharpened(means, _SHARPNESS)

    def leaves(self, candidate: int) -> Ints:
        return np.append(self.pool.leaves[candidate], self._real_leaves[candidate])

    def refit(self, candidates: list[int]) -> Forest:
        """The candidates as a forest, with leaf values from the regression."""
        subset = self.pool.forest.subset(self.pool.trees[candidates])
        regression = _Regression(list(map(self._nodes, candidates)), self.weights)
        mean = self.target.mean(axis=0)
        values = mean / len(subset) + regression.fit(self.target - mean, _MOST_ITERATIONS)[0]
        subset = replace(subset, aggregation=self._aggregation(), _curves=None)
        if subset.aggregation.is_linear:
            values = self._with_mean_output(subset, regression, values)
        by_tree = np.split(
            subset.output.as_leaf_values(len(subset) * values), regression.starts[1:]
        )
        parts = zip(subset.trees, by_tree, strict=True)
        return replace(subset, trees=tuple(tree.replace(value=value) for tree, value in parts))

    def swap(self, candidates: list[int]) -> list[int]:
        """Replace the trees in turn by the one of a shortlist that lowers the error most."""
        target, nodes_of = self._leading_components(), cache(self._nodes)
        n_values = target.shape[1] * self.pool.tree(candidates[0]).n_nodes
        n_tried = self._n_tried // -(-n_values // _VALUES_OF_A_TRIAL)
        if len(candidates) > _MOST_SWAPPED_TREES or n_tried < _FEWEST_TRIED:
            return candidates
        leaves = list(map(self.leaves, range(len(self.pool.trees))))
        sizes = [np.bincount(one, self.weights) + RIDGE for one in leaves]
        chosen, n_settled = candidates, 0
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
            tried = [current, *(k for k in _best_first(rough)[:n_tried] if k not in chosen)]
            trials = (_Regression([*kept, nodes_of(one)], self.weights) for one in tried)
            gains = [trial.fit(target, _TRIAL_ITERATIONS, start)[1] for trial in trials]
            best = int(tried[_best_first(np.array(gains))[0]])
            chosen, n_settled = [*others, best], n_settled + 1 if best == current else 1
            if n_settled == len(chosen):
                break
        return sorted(chosen)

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

    def _leading_components(self) -> Floats:
        """Of many classes, a few directions are enough to choose trees by."""
        centered = self.target - self.target.mean(axis=0)
        n_free = max(centered.shape[1] - 1, 1)  # since the classes' shares add up to 1
        axes = np.linalg.eigh((self.weights * centered.T) @ centered)[1]
        return centered @ axes[:, -min(n_free, _MOST_COMPONENTS) :]

    def _with_mean_output(self, small: Forest, regression: "_Regression", values: Floats) -> Floats:
        """The values that fit best among those with the forest's mean output on real rows.

        This moves the leaves of sure votes most, and so changes few decisions.
        """
        synthetic, output = self.pool.synthetic, small.output
        real = regression.indicators(list(find_leaves(small.trees, synthetic.real.rows)))
        shift = regression.solve(real.mean(axis=0)[:, None], _MOST_ITERATIONS)[0]
        shift /= (real @ shift).mean()
        fitted, moved, amounts = real @ values, real @ shift, np.zeros(values.shape[1])
        for _ in range(_MATCHING_ROUNDS):  # one would do if outputs had no bounds
            outputs = output.within_range(output.of_total(fitted + moved * amounts, 1))
            amounts += (synthetic.mean_output - outputs.mean(axis=0)) / (
                small.aggregation.slope or 1
            )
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
            return members @ (self._weights * (self.reached @ values)) + penalties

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
