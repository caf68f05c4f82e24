"""Which training rows each tree was grown on."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyrf_structure._support.arrays import Ints, read_only
from pyrf_structure._support.limits import MAX_BAG_CELLS


class Bags:
    """In-bag counts of shape (n_trees, n_rows), worked out when they are first wanted.

    scikit-learn keeps only seeds, and drawing the rows again costs as much as reading the trees.
    """

    def __init__(self, find_counts: Callable[[], ArrayLike | None]) -> None:
        self._find_counts = find_counts

    def __reduce__(self) -> tuple[Any, ...]:
        return bags_of, (self.counts,)

    @cached_property
    def counts(self) -> Ints | None:
        found = self._find_counts()
        self._find_counts = lambda: None  # lets go of the model
        if found is None:
            return None
        counts = np.asarray(found)
        return read_only(counts, np.min_scalar_type(int(counts.max(initial=0))))

    def of_trees(self, trees: Sequence[int] | Ints) -> "Bags":
        return Bags(lambda: None if self.counts is None else self.counts[trees])


def bags_of(counts: ArrayLike | None) -> Bags | None:
    """For counts that are at hand. None where there are none, or too many to keep."""
    if counts is None or not 0 < np.size(counts) <= MAX_BAG_CELLS:
        return None
    bags = Bags(lambda: counts)
    return None if bags.counts is None else bags
