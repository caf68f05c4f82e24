"""Progress bars: shown for long work on a terminal, silent anywhere else."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, desc=description, total=total, disable=None, delay=1, leave=False)
