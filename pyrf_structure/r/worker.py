"""An R in a process of its own, for calls that do not look out for Ctrl-C.

It starts on first use, serves one call at a time, and is killed when a call is interrupted. Only
Python values and files cross over. ``serving`` is the other end.
"""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pyrf_structure._support.clock import add_worker_seconds
from pyrf_structure.errors import DependencyError, PyrfError
from pyrf_structure.r.probe import package_remedy, require_installed
from pyrf_structure.r.serving import Reply, Request

# Not multiprocessing: that runs the user's script again, and Dask's workers may not use it.
_START = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
folder, *sys.path[:] = sys.argv[1:]
from pyrf_structure.r.serving import serve
serve(folder)
"""
# In case the package was found in a current folder that has since been left.
_PACKAGE_HOME = str(Path(__file__).absolute().parents[2])


class _Worker:
    def __init__(self) -> None:
        self.folder = Path(mkdtemp(prefix="pyrf_structure-"))
        self._log = self.folder / "log"
        # R keeps its own temporary files there too, and cannot delete them when it is killed.
        environment = os.environ | {"TMPDIR": str(self.folder), "OPENBLAS_NUM_THREADS": "1"}
        search_path = [*map(str, sys.path), _PACKAGE_HOME]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, self.folder, *search_path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
            )
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        self._requests, self._replies = self.process.stdin, self.process.stdout

    def ask(self, request: Request) -> Reply:
        try:
            pickle.dump(request, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
            return pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self._cause_of_death(request.function) from None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def disown(self) -> None:
        """In a forked child, whose copy of the pipe would keep the parent's worker alive."""
        nowhere = os.open(os.devnull, os.O_RDWR)
        for pipe in (self._requests, self._replies):
            os.dup2(nowhere, pipe.fileno(), inheritable=False)
        os.close(nowhere)
        self.process.poll()  # finds that it is not this process's child

    def _cause_of_death(self, function: str) -> BaseException:
        code = self.process.wait()
        if code == -signal.SIGINT:
            return KeyboardInterrupt()
        log_lines = self._log.read_text(errors="replace").strip().splitlines()
        detail = f"exit code {code}" + (f", {log_lines[-1][:160]}" if log_lines else "")
        return PyrfError(
            f"R ended during {function} ({detail}); if memory ran out, use fewer trees or rows."
        )


_lock = threading.RLock()
_worker: _Worker | None = None


def is_available(*packages: str) -> bool:
    try:
        require(*packages)
    except DependencyError:
        return False
    return True


def require(*packages: str) -> None:
    """Start the worker and load the packages, or say what is missing and how to get it."""
    require_installed(*packages)
    for package in packages:
        if problem := _load(package):
            raise DependencyError(
                f"The R package {package} does not load ({problem}); run: {package_remedy(package)}"
            )


def call(function: str, /, *args: Any, **kwargs: Any) -> Any:
    """Like ``session.call``. The arguments cannot be R objects."""
    with _lock:
        return _ask(_running(), Request(function, args, kwargs))


@contextmanager
def call_to_file(function: str, /, *args: Any, **kwargs: Any) -> Iterator[Path]:
    """Yield an ``.rds`` file of the result, which lasts as long as the block."""
    with _lock:
        worker = _running()
        path = worker.folder / "result.rds"
        try:
            _ask(worker, Request(function, args, kwargs, save_to=str(path)))
            yield path
        finally:
            path.unlink(missing_ok=True)


def stop() -> None:
    """End the worker, if there is one. The next call starts another."""
    global _worker
    worker, _worker = _worker, None
    if worker is not None:
        worker.stop()


def _running() -> _Worker:
    global _worker
    require_installed()
    # Cleaners of temporary files may remove the folder during a long session.
    if _worker is None or _worker.process.poll() is not None or not _worker.folder.exists():
        stop()
        _worker = _Worker()
    return _worker


def _ask(worker: _Worker, request: Request) -> Any:
    # Ctrl-C raises only in the main thread, so for the others the worker must heed it itself.
    heeds_ctrl_c = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        reply = worker.ask(request._replace(heeds_ctrl_c=heeds_ctrl_c))
    except BaseException:
        stop()
        raise
    add_worker_seconds(reply.seconds)
    if reply.error is not None:
        raise reply.error
    return reply.value


@cache
def _load(package: str) -> str:
    return call("problem_in_loading", package)[0]


def _forget_after_fork() -> None:
    global _lock, _worker
    if _worker is not None:
        _worker.disown()
    _lock, _worker = threading.RLock(), None


atexit.register(stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
