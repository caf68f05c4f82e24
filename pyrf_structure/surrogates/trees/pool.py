"""The trees from which a few are selected, with their answers for the synthetic rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.forest.tree import values_at
from pyrf_structure.surrogates.synthetic_rows import SyntheticRows

_CELLS_AT_ONCE = 2_000_000
_MOST_OUTPUTS, _FEWEST_SYNTHETIC_ROWS = 120_000, 4_000  # with many classes, fewer rows do
_WEIGHT_OF_BIAS = 20  # of an error in the mean output, against the same error in each row


@dataclass(frozen=True, eq=False)
class TreePool:
    """The candidate trees, with their leaves for the synthetic rows.

    ``leaves[c]`` is where the rows end in tree ``trees[c]``. ``target`` is the mean leaf value over
    the whole forest.
    """

    synthetic: SyntheticRows
    trees: Ints
    leaves: list[Ints]
    target: Floats

    @property
    def forest(self) -> Forest:
        return self.synthetic.forest

    def tree(self, candidate: int) -> Tree:
        return self.forest.trees[int(self.trees[candidate])]

    @cached_property
    def error_products(self) -> Floats:
        """The squared error of any set's mean is the mean of its block of this matrix."""
        # Of two classes, one's errors mirror the other's.
        outputs = slice(1, None) if self.target.shape[1] == 2 else slice(None)
        most_rows = max(_MOST_OUTPUTS // self.target.shape[1], _FEWEST_SYNTHETIC_ROWS)
        target = self.target[:most_rows, outputs]
        trees = list(map(self.tree, range(len(self.trees))))
        products, biases = np.zeros((len(trees),) * 2), np.zeros((len(trees), target.shape[1]))
        step = max(_CELLS_AT_ONCE // biases.size, 1)
        for start in range(0, len(target), step):
            wanted = target[start : start + step]
            errors = np.empty((len(trees), *wanted.shape))
            for of_tree, tree, leaves in zip(errors, trees, self.leaves, strict=True):
                values = values_at(tree, leaves[start : start + len(wanted)])
                np.subtract(values[:, outputs], wanted, out=of_tree)
            biases += np.ones(len(wanted)) @ errors
            errors = errors.reshape(len(errors), -1)
            products += errors @ errors.T
        # Without this, trees that seldom give a rare class would win, since they vary least.
        products += _WEIGHT_OF_BIAS * biases @ biases.T / len(target)
        # Rounding keeps ties between equal trees from being broken by the order of a sum.
        return (products / (products.max() or 1)).round(12)


def make_pool(synthetic: SyntheticRows, least: int = 0) -> TreePool:
    """A pool of the trees whose leaves were kept, and of more if they are fewer than ``least``."""
    forest, leaves = synthetic.forest, dict(synthetic.leaves)
    others = [tree for tree in range(len(forest)) if tree not in leaves]
    others = others[: max(least - len(leaves), 0)]
    reached = find_leaves([forest.trees[tree] for tree in others], synthetic.rows)
    leaves.update(zip(others, reached, strict=True))
    trees = sorted(leaves)
    target = synthetic.total / len(forest)
    return TreePool(synthetic, np.array(trees), [leaves[tree] for tree in trees], target)
