"""The compiled twin of ``means_plainly``. Importing this loads numba."""

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.compiled import kernel


@kernel
def means(left: Ints, right: Ints, weights: Floats, leaf_values: Floats) -> tuple[Floats, Floats]:
    counts, values = weights.copy(), leaf_values.copy()
    for node in range(len(left) - 1, -1, -1):  # children come after their parents
        first, second = left[node], right[node]
        if first >= 0:
            counts[node] = counts[first] + counts[second]
            share = counts[second] / counts[node]
            for output in range(values.shape[1]):
                rise = values[second, output] - values[first, output]
                values[node, output] = values[first, output] + share * rise
    return counts, values
