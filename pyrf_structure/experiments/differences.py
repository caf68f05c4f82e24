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
    scores : pandas.DataFrame
        From ``repeated_splits``.
    baseline : str, default "forest"
        The method that the others are set against.
    test_size : float, optional
        By default what ``repeated_splits`` used, or 0.25 for a table read back from a file.
    confidence : float, default 0.95
        The level of the intervals.

    Returns
    -------
    pandas.DataFrame
        ``method``, ``baseline``, the mean ``difference``, its interval from ``low`` to ``high``,
        and a ``p_value``.

    Examples
    --------
    >>> import pyrf_structure as prs
    >>> X, y = prs.datasets.load_iris()
    >>> scores = prs.repeated_splits(X, y, 3, engine="sklearn", n_trees=10,
    ...                              methods=["forest", "random_trees"])
    >>> prs.experiments.paired_differences(scores)["method"].tolist()
    ['random_trees']
    """
    share = scores.attrs.get("test_size", 0.25) if test_size is None else test_size
    if not (0 < share < 1 and 0 < confidence < 1):
        raise InputError("test_size and confidence are shares; give numbers between 0 and 1.")
    if scores.duplicated(["split", "method"]).any():
        raise InputError("A method has several scores in one split; choose one n_clusters first.")
    wide = scores.pivot(index="split", columns="method", values="score")[scores["method"].unique()]
    check_choice("baseline", baseline, list(wide))
    differences = wide.drop(columns=baseline).sub(wide[baseline], axis=0)
    n = len(differences)
    test_to_train = share / (1 - share)
    mean = differences.mean()
    error = np.sqrt(differences.var() * (1 / n + test_to_train))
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
