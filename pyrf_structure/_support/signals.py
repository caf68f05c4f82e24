"""Putting off the signals that stop a program until its files are in order."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_STOPS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class _Stopped(BaseException):
    """Unwinds the stack for a signal that would have ended the process on the spot."""


class HeldSignals:
    """Within the block, SIGINT, SIGTERM and SIGHUP wait, and take their usual effect after it."""

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._waiting: list[int] = []
        self._is_open = False

    def __enter__(self) -> "HeldSignals":
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        for number in self._waiting:
            signal.raise_signal(number)

    @contextmanager
    def let_through(self) -> Iterator[None]:
        """For slow work that may be abandoned: a signal ends it at once, with an exception."""
        self._is_open = True
        try:
            waiting, self._waiting = self._waiting, []
            for number in waiting:
                self._receive(number, None)
            yield
        finally:
            self._is_open = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        handler = self._handlers[number]
        if not self._is_open:
            self._waiting.append(number)
        elif callable(handler):
            handler(number, frame)
        else:
            self._waiting.append(number)
            self._is_open = False
            raise _Stopped
