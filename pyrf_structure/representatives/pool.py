"""The trees to choose from, and what each of them does on the probe rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.representatives.probes import Probes

_CELLS_AT_ONCE = 4_000_000
_WEIGHT_OF_LEVEL = 20  # of an error in the mean output, against the same error in each row


@dataclass(frozen=True, eq=False)
class Pool:
    """``leaves[c]`` is where the probes end in tree ``trees[c]``; ``goal`` is the mean of all."""

    probes: Probes
    trees: Ints
    leaves: list[Ints]
    goal: Floats

    @property
    def forest(self) -> Forest:
        return self.probes.forest

    def tree(self, candidate: int) -> Tree:
        return self.forest.trees[int(self.trees[candidate])]

    @cached_property
    def scales(self) -> Floats:
        """Roots of the probes' weights in a refit."""
        return np.sqrt(self.forest.output.row_weights(self.goal))

    @cached_property
    def error_products(self) -> Floats:
        """The squared error of any set's mean is the mean of its block of this matrix."""
        products, biases = (
            np.zeros((len(self.trees),) * 2),
            np.zeros((len(self.trees), self.goal.shape[1])),
        )
        step = max(_CELLS_AT_ONCE // biases.size, 1)
        for block in (slice(start, start + step) for start in range(0, len(self.goal), step)):
            outputs = [
                self.tree(c).value.take(leaves[block], axis=0)
                for c, leaves in enumerate(self.leaves)
            ]
            errors = np.array(outputs) - self.goal[block]
            biases += errors.sum(axis=1)
            errors = errors.reshape(len(errors), -1)
            products += errors @ errors.T
        # Or the trees that seldom give a rare class would be preferred, since they vary least.
        products += _WEIGHT_OF_LEVEL * biases @ biases.T / len(self.goal)
        # Rounding keeps ties between equal trees from being broken by the order of a sum.
        return (products / (products.max() or 1)).round(12)


def make_pool(probes: Probes, least: int = 0) -> Pool:
    forest, leaves = probes.forest, dict(probes.leaves)
    others = [tree for tree in range(len(forest)) if tree not in leaves]
    others = others[: max(least - len(leaves), 0)]
    reached = find_leaves([forest.trees[tree] for tree in others], probes.rows)
    leaves.update(zip(others, reached, strict=True))
    trees = sorted(leaves)
    goal = probes.totals.sum(axis=0) / len(forest)
    return Pool(probes, np.array(trees), [leaves[tree] for tree in trees], goal)
