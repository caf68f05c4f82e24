"""Differences between methods, with intervals that allow for overlapping splits."""

import numpy as np
import pandas as pd
from scipy import stats

from pyrf_structure.errors import InputError, check_choice


def paired_differences(
    scores: pd.DataFrame,
    baseline: str = "forest",
    *,
    test_size: float | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Each method's score less the baseline's, split by split.

    Splits share rows, so the plain t-interval is far too narrow. Following Nadeau and Bengio
    (2003), the variance of the mean is s² (1 / n_splits + n_test / n_train).

    Parameters
    ----------
    scores
        From ``repeated_splits``.
    test_size
        By default what ``repeated_splits`` used, or 0.25 for a table read back from a file.

    Returns
    -------
    DataFrame
        ``method``, ``baseline``, the mean ``difference``, its interval from ``low`` to ``high``,
        and a ``p_value``.
    """
    share = scores.attrs.get("test_size", 0.25) if test_size is None else test_size
    if not (0 < share < 1 and 0 < confidence < 1):
        raise InputError("test_size and confidence are shares; give numbers between 0 and 1.")
    if scores.duplicated(["split", "method"]).any():
        raise InputError("A method has several scores in one split; choose one n_clusters first.")
    wide = scores.pivot(index="split", columns="method", values="score")[scores["method"].unique()]
    check_choice("baseline", baseline, list(wide))
    differences, n = wide.drop(columns=baseline).sub(wide[baseline], axis=0), len(wide)
    mean, error = differences.mean(), np.sqrt(differences.var() * (1 / n + share / (1 - share)))
    margin = error * stats.t.ppf((1 + confidence) / 2, n - 1)
    table = pd.DataFrame(
        {
            "baseline": baseline,
            "difference": mean,
            "low": mean - margin,
            "high": mean + margin,
            "p_value": 2 * stats.t.sf((mean / error).abs(), n - 1),
        }
    )
    return table.rename_axis("method").reset_index()
