"""A ridge regression on the nodes of a few trees.

Its penalty is on the difference between a node's value and its parent's, which shrinks each leaf
towards its ancestors.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Tree
from pyrf_structure.forest.traversal import find_leaves

RIDGE = 10.0  # in rows
_MOST_ITERATIONS, _TOLERANCE = 200, 1e-6


class Nodes:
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


class Regression:
    """Its unknowns are the values of all trees' nodes, and a row's leaves add up to its output."""

    def __init__(self, trees: Sequence[Nodes], weights: Floats) -> None:
        ends = np.cumsum([0, *(tree.size for tree in trees)], dtype=np.int32)
        self.starts, self._size, self._weights = ends[:-1], ends[-1], weights[:, None]
        self._parts = list(zip(trees, map(slice, ends[:-1], ends[1:]), strict=True))
        self.reached = self.indicators([tree.leaves for tree in trees])

    @classmethod
    def on_rows(cls, trees: Sequence[Tree], rows: Floats, weights: Floats) -> "Regression":
        walks = zip(trees, find_leaves(trees, rows), strict=True)
        return cls([Nodes(tree, leaves, weights) for tree, leaves in walks], weights)

    def indicators(self, leaves: Sequence[Ints]) -> sparse.csr_array:
        """Of shape (n_rows, n_nodes), from each tree's leaves for the rows."""
        columns = np.column_stack([one + at for one, at in zip(leaves, self.starts, strict=True)])
        row_starts = np.arange(0, columns.size + 1, len(leaves), dtype=np.int32)
        cells = np.ones(columns.size), columns.ravel(), row_starts
        return sparse.csr_array(cells, shape=(len(columns), self._size))

    def fit(
        self, target: Floats, n_iterations: int = _MOST_ITERATIONS, start: Floats | None = None
    ) -> tuple[Floats, float]:
        """The values, and by how much they lower the penalised error."""
        return self.solve(self.reached.T @ (self._weights * target), n_iterations, start)

    def solve(
        self, sums: Floats, n_iterations: int = _MOST_ITERATIONS, start: Floats | None = None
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
