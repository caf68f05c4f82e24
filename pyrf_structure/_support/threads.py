"""Thread pools for work that releases the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from pyrf_structure._support.memory import MB, find_shortage
from pyrf_structure._support.progress import progress
from pyrf_structure.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_STACK = 9 * MB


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
    if shortage := find_shortage(0, mapped=n_threads * _STACK):
        raise InputError(f"Starting {n_threads} threads {shortage}; lower n_jobs (--jobs).")
    pool = ThreadPoolExecutor(n_threads)
    try:
        return list(progress(pool.map(function, items), description, len(items)))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the queue
