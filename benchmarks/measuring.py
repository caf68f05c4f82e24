"""What the benchmarks of speed share."""

import resource
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import pyrf_structure as prs


def seconds(work: Callable[[], object], repeats: int = 3, *, warm_up: bool = True) -> float:
    times = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[warm_up:])


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def report(what: str, value: float, *, least: float = -np.inf, most: float = np.inf) -> None:
    goal = f"at least {least:,g}" if least > -np.inf else f"at most {most:,g}"
    verdict = "met" if least <= value <= most else "MISSED"
    print(f"  {what}: {value:,.{2 * (value < 100)}f}  [{goal}: {verdict}]", flush=True)


def as_numbers(X: pd.DataFrame) -> np.ndarray:
    codes = X.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
    return codes.fillna(codes.median()).to_numpy(dtype=float)


def ames_model(n_trees: int, n_jobs: int) -> tuple[RandomForestRegressor, np.ndarray, pd.Series]:
    X, y = prs.datasets.load_ames()
    options = {"max_features": 1 / 3, "min_samples_split": 6, "random_state": 0, "n_jobs": n_jobs}
    return RandomForestRegressor(n_trees, **options), as_numbers(X), y
