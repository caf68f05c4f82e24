"""What runs inside the worker process: requests on standard input, replies on standard output."""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO, NamedTuple, NoReturn

from pyrf_structure.errors import PyrfError
from pyrf_structure.r import session

_BYTES_WORTH_COLLECTING = 50_000_000


class Request(NamedTuple):
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    save_to: str | None = None
    heeds_ctrl_c: bool = False


class Reply(NamedTuple):
    value: Any
    error: Exception | None
    seconds: float


def serve(folder: str) -> NoReturn:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # R must neither read the requests nor print into the replies.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: SimpleQueue[Request] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests, folder), daemon=True).start()
    for name in ("SIGTERM", "SIGHUP"):  # sent to the whole group, they end the parent, and so this
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    session.start()
    while True:
        pickle.dump(_answer(requests.get()), outgoing, pickle.HIGHEST_PROTOCOL)
        outgoing.flush()


def _listen(incoming: BinaryIO, requests: SimpleQueue[Request], folder: str) -> NoReturn:
    """The pipe closes when the parent ends, in whatever way. R's work does not hold the GIL."""
    try:
        while True:
            requests.put(pickle.load(incoming))
    except (EOFError, pickle.UnpicklingError):
        shutil.rmtree(folder, ignore_errors=True)
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def _answer(request: Request) -> Reply:
    started, value, error = time.process_time(), None, None
    signal.signal(signal.SIGINT, signal.SIG_DFL if request.heeds_ctrl_c else signal.SIG_IGN)
    try:
        value = _evaluate(request)
    except (PyrfError, MemoryError) as raised:
        error = raised
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return Reply(value, error, time.process_time() - started)


def _evaluate(request: Request) -> Any:
    result = session.evaluate(request.function, *request.args, **request.kwargs)
    if request.save_to is None:
        return session.from_r(result)
    session.evaluate("saveRDS", result, request.save_to, compress=False)
    del result
    if Path(request.save_to).stat().st_size > _BYTES_WORTH_COLLECTING:
        session.evaluate("gc")  # an idle R would keep that memory
    return None
