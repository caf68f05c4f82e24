"""Keeping BLAS to one thread.

On thousands of small matrices its threads mostly wait for each other, above all on a busy machine.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

from threadpoolctl import threadpool_limits

# The limit belongs to the whole process, so it lasts from the first caller in to the last one out.
_lock, _limit, _n_callers = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _n_callers
    with _lock:
        if not _n_callers:
            _limit.enter_context(threadpool_limits(1, user_api="blas"))
        _n_callers += 1
    try:
        yield
    finally:
        with _lock:
            _n_callers -= 1
            if not _n_callers:
                _limit.close()
