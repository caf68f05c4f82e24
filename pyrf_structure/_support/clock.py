"""CPU clocks that also count what a worker process spent on the caller's behalf."""

import threading
import time

_of_thread = threading.local()
_of_process = 0.0


def add_worker_seconds(seconds: float) -> None:
    global _of_process
    _of_thread.seconds = getattr(_of_thread, "seconds", 0.0) + seconds
    _of_process += seconds


def thread_seconds() -> float:
    return time.thread_time() + getattr(_of_thread, "seconds", 0.0)


def process_seconds() -> float:
    return time.process_time() + _of_process
