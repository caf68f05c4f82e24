"""Which training rows each tree was grown on."""

from collections.abc import Callable, Sequence
from threading import Lock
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
        self._find_counts: Callable[[], ArrayLike | None] | None = find_counts
        self._counts: Ints | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return bags_of, (self.counts,)

    @property
    def counts(self) -> Ints | None:
        with self._lock:
            if self._find_counts is not None:
                if (found := self._find_counts()) is not None:
                    counts = np.asarray(found)
                    self._counts = read_only(counts, np.min_scalar_type(int(counts.max(initial=0))))
                self._find_counts = None  # lets go of the model
            return self._counts

    def of_trees(self, trees: Sequence[int] | Ints) -> "Bags":
        return Bags(lambda: None if self.counts is None else self.counts[trees])


def bags_of(counts: ArrayLike | None) -> Bags | None:
    """For counts that are at hand. None where there are none, or too many to keep."""
    if counts is None or not 0 < np.size(counts) <= MAX_BAG_CELLS:
        return None
    bags = Bags(lambda: counts)
    return None if bags.counts is None else bags
