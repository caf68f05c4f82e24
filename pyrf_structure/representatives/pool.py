"""The trees to choose from, and what each of them does on the probe rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.limits import check_memory
from pyrf_structure._support.sampling import sample_indices
from pyrf_structure.forest import Forest, Tree
from pyrf_structure.forest.traversal import find_leaves
from pyrf_structure.representatives.probes import make_probes

MOST_CANDIDATES = 500


@dataclass(frozen=True, eq=False)
class Pool:
    """``leaves[c]`` is where the probes end in tree ``trees[c]``; ``goal`` is the mean of all."""

    forest: Forest
    trees: Ints
    leaves: list[Ints]
    goal: Floats

    def tree(self, candidate: int) -> Tree:
        return self.forest.trees[int(self.trees[candidate])]

    @cached_property
    def scales(self) -> Floats:
        """Roots of the probes' weights in a refit."""
        return np.sqrt(self.forest.output.row_weights(self.goal))

    @cached_property
    def error_products(self) -> Floats:
        """The squared error of any set's mean is the mean of its block of this matrix."""
        errors = np.empty((len(self.trees), self.goal.size))
        for candidate, leaves in enumerate(self.leaves):
            outputs = self.tree(candidate).value.take(leaves, axis=0)
            errors[candidate] = (outputs - self.goal).ravel()
        products = errors @ errors.T
        # Rounding keeps ties between equal trees from being broken by the order of a sum.
        return (products / (products.max() or 1)).round(12)


def make_pool(forest: Forest, rows: Floats, rng: np.random.Generator, least: int = 0) -> Pool:
    probes = make_probes(forest, rows, rng)
    candidates = sample_indices(len(forest), max(MOST_CANDIDATES, least), rng)
    total = np.zeros((len(probes), forest.output.n_leaf_values))
    check_memory(12 * len(candidates) * total.size, "Selecting trees", "select from a subset")
    kept, is_candidate = [], np.isin(np.arange(len(forest)), candidates)
    for index, leaves in enumerate(find_leaves(forest.trees, probes)):
        total += forest.trees[index].value.take(leaves, axis=0)
        if is_candidate[index]:
            kept.append(leaves)
    return Pool(forest, candidates, kept, total / len(forest))
