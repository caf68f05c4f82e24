"""Some libraries round a row to float32 before they compare it with a threshold."""

from typing import Literal

import numpy as np

from pyrf_structure._support.arrays import Floats

Precision = Literal["float64", "float32"]


def at_precision(rows: Floats, precision: Precision) -> Floats:
    with np.errstate(over="ignore"):
        return rows.astype(precision, copy=False).astype(np.float64, copy=False)


def float64_thresholds(thresholds: Floats) -> Floats:
    """The greatest float64 values that would still go left after rounding to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
        rounds_down = halfway.astype(np.float32) <= below
    return np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf))
