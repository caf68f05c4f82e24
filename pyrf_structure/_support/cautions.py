"""Doubts about the user's data: raised as warnings, collected, or kept among a forest's notes."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pyrf_structure.errors import DataWarning

_PACKAGE = __name__.partition(".")[0]


class Caution(str):
    """A note that the user should not overlook. It is text, since a forest's notes are."""

    message: str

    def __new__(cls, message: str) -> "Caution":
        caution = super().__new__(cls, f"Warning: {message}")
        caution.message = message
        return caution

    def __getnewargs__(self) -> tuple[str]:
        return (self.message,)


# Each thread has its own, whereas the filters of ``warnings`` belong to the whole process.
_collected: ContextVar[list[Caution] | None] = ContextVar("collected", default=None)


def warn(message: str) -> Caution:
    """Raise a ``DataWarning`` at the user's own line, unless cautions are being collected."""
    caution, collected = Caution(message), _collected.get()
    if collected is None:
        warnings.warn(message, DataWarning, stacklevel=_frames_to_user())
    elif caution not in collected:
        collected.append(caution)
    return caution


@contextmanager
def collecting() -> Iterator[list[Caution]]:
    """Within the block, this thread's cautions go into the list, once each, and are not raised."""
    collected: list[Caution] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def cautions_in(notes: Iterable[str]) -> list[Caution]:
    return [note for note in notes if isinstance(note, Caution)]


def plain_notes(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if not isinstance(note, Caution)]


def _frames_to_user() -> int:
    frame, level = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    return level
