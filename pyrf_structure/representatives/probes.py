"""Rows on which to ask the forest what it thinks.

A forest has all but memorised its training rows, so they say little about it. Rows mixed from
near neighbours (Bucila, Caruana and Niculescu-Mizil, 2006) look like data that it has not seen.
Moving all numbers along the difference of two neighbours keeps their correlations.
"""

import numpy as np

from pyrf_structure._support.arrays import Floats, Ints
from pyrf_structure._support.limits import check_memory
from pyrf_structure._support.sampling import hold_out, sample_indices
from pyrf_structure.errors import InputError
from pyrf_structure.forest import Forest

_N_MIXED = 24_000
_MOST_ROWS = 4_000
_NEIGHBORS = 30
_STEP = 0.6
_SWAPPED_SHARE = 0.25
_CHECKED_SHARE = 0.25
_FEWEST_TO_SPLIT = 8


def make_probes(forest: Forest, rows: Floats, rng: np.random.Generator) -> Floats:
    """The given rows, then copies with their numbers moved and some categories swapped."""
    if not len(rows):
        raise InputError("X has no rows; give the rows that the forest was trained on.")
    check_memory(30 * _N_MIXED * rows.shape[1], "Mixing rows", "fit on fewer variables")
    rows = rows[sample_indices(len(rows), _MOST_ROWS, rng)]
    neighbors = _nearest(_comparable(forest, rows))
    origins = np.arange(_N_MIXED) % len(rows)
    near, far = neighbors[origins, rng.integers(neighbors.shape[1], size=(2, _N_MIXED))]
    is_swapped = rng.random((rows.shape[1], _N_MIXED), dtype=np.float32) < _SWAPPED_SHARE
    mixed = np.empty(is_swapped.shape)
    for index, (feature, values) in enumerate(zip(forest.features, rows.T.copy(), strict=True)):
        mixed[index] = values[np.where(is_swapped[index], near, origins)]
        if not feature.levels:
            with np.errstate(invalid="ignore", over="ignore"):
                moved = values[origins] + _STEP * (values[near] - values[far])
            is_known = np.isfinite(moved)
            mixed[index, is_known] = _closest_seen(moved[is_known], values)
    return np.vstack([rows, mixed.T])


def _closest_seen(moved: Floats, values: Floats) -> Floats:
    """Counts stay whole, and nothing leaves the range of the data."""
    seen = np.unique(values[np.isfinite(values)])
    return seen[np.searchsorted(seen[:-1] / 2 + seen[1:] / 2, moved)]


def split_rows(n_rows: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows for choosing, and a quarter for checking what was chosen."""
    if n_rows < _FEWEST_TO_SPLIT:
        raise InputError(
            f"X has {n_rows} rows, too few to keep some for checking; give {_FEWEST_TO_SPLIT}."
        )
    return hold_out(n_rows, round(_CHECKED_SHARE * n_rows), rng)


def _comparable(forest: Forest, rows: Floats) -> Floats:
    """Columns on one scale: standard scores, and an indicator for each common category."""
    columns = []
    for feature, values in zip(forest.features, rows.T, strict=True):
        if feature.levels:
            codes, counts = np.unique(values, return_counts=True)
            columns += [values == code for code in codes[100 * counts > len(values)]]
        elif (known := values[np.isfinite(values)]).size and known.std():
            columns.append(np.where(np.isfinite(values), values - known.mean(), 0) / known.std())
    return np.column_stack(columns or [np.zeros(len(rows))]).astype(np.float64)


def _nearest(points: Floats) -> Ints:
    check_memory(16 * len(points) ** 2, "Finding similar rows", "give fewer rows")
    # Whole numbers make the products exact, so neighbours do not depend on BLAS or its threads.
    points = np.round(64 * points)
    distances = (points**2).sum(axis=1) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    count = max(min(_NEIGHBORS, len(points) // 4), 1)
    return np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1)
