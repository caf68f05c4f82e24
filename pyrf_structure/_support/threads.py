"""Thread pools for work that releases the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from pyrf_structure._support.progress import progress
from pyrf_structure.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def count_workers(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is 1 outside a joblib context, -1 is all cores."""
    from joblib import effective_n_jobs

    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs is {n_jobs!r}; give a number of workers, or -1 for all cores.")
    return int(effective_n_jobs(n_jobs))


def map_threads(
    function: Callable[[T], R], items: Sequence[T], n_threads: int, description: str
) -> list[R]:
    if n_threads == 1 or len(items) == 1:
        return [function(item) for item in progress(items, description)]
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(progress(pool.map(function, items), description, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the queue
