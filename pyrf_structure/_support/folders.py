"""An output folder that holds wholly one run's results, beside the user's own files."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyrf_structure._support import scratch
from pyrf_structure._support.cautions import warn
from pyrf_structure._support.signals import HeldSignals
from pyrf_structure._support.switching import Switch, remove_empty_folders, require_writable
from pyrf_structure.errors import InputError

_TURN = f"{scratch.PREFIX}lock"
_SECONDS_BETWEEN_TRIES = 0.02


@dataclass(frozen=True)
class Layout:
    """What one command leaves in a folder.

    Attributes
    ----------
    listing
        The hidden file that lists what the last run wrote, with checksums.
    outputs
        The names of the files and folders that a run may write at the top.
    find_unlisted
        Finds the results in a folder that has no listing, as the first release left it.
    giving_way
        The stems of results that are not written where the user has a file of that name.
    """

    listing: str
    outputs: tuple[str, ...]
    find_unlisted: Callable[[Path], Iterable[Path]]
    giving_way: tuple[str, ...] = ()


def check_folder(folder: Path, layout: Layout) -> None:
    """Before long work: mend what a killed run left, and refuse a folder that denies writing."""
    with _explained(folder):
        require_writable(next(path for path in (folder, *folder.parents) if path.exists()))
        if not folder.exists():
            return
        with HeldSignals() as signals, _turn(folder, signals):
            _mend(folder, layout)
            inner = [Path(name) for name in layout.outputs if (folder / name).is_dir()]
            for name in sorted({*inner, *_folders_of(_earlier_files(folder, layout))}):
                require_writable(folder / name)


@contextmanager
def staged_folder(folder: Path, layout: Layout) -> Iterator[Path]:
    """Yield a scratch folder whose files replace the earlier results if the block finishes."""
    with (
        HeldSignals() as signals,
        _existing(folder),
        _explained(folder),
        scratch.scratch_folder(folder, "run") as staged,
    ):
        try:
            with signals.let_through():
                yield staged
                _give_way(folder, staged, layout)
                _write_listing(folder, staged, layout)
            with _turn(folder, signals):
                _mend(folder, layout)
                _replace_results(folder, staged, layout)
        finally:
            if not Switch(folder, staged).has_begun():  # or links may still lead into it
                scratch.remove(staged)


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Keep other runs from changing the folder during a short block."""
    with HeldSignals() as signals, _existing(folder), _explained(folder), _turn(folder, signals):
        yield


@contextmanager
def _turn(folder: Path, signals: HeldSignals) -> Iterator[None]:
    lock = scratch.Lock(folder / _TURN)
    while not lock.try_acquire():
        with signals.let_through():
            time.sleep(_SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        lock.release()


def _mend(folder: Path, layout: Layout) -> None:
    """Switches happen in turns, so one that is found during a turn was cut short."""
    for staged, kind in scratch.scratch_folders(folder).items():
        switch = Switch(folder, staged)
        if kind == "run" and switch.has_begun():
            switch.settle()
            scratch.remove(staged)
    scratch.clear_abandoned(folder, ("file", "run"), layout.outputs)


def _replace_results(folder: Path, staged: Path, layout: Layout) -> None:
    switch = Switch(folder, staged)
    names, earlier = switch.new_files(), _earlier_files(folder, layout)
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(f"{target} is a folder; move it, or write elsewhere.")
    added = [name for name in _folders_of(names) if not (folder / name).exists()]
    try:
        switch.run(earlier)
    except OSError:
        switch.settle()
        scratch.remove(staged)
        remove_empty_folders(folder, added)
        raise
    try:
        switch.settle()
    except OSError as error:
        raise InputError(
            f"The new results are in {folder}, but some as links into {staged.name} "
            f"({error.strerror}); keep that folder, and the next run there will put them in place."
        ) from None
    scratch.remove(staged)
    remove_empty_folders(folder, _folders_of(earlier))


def _give_way(folder: Path, staged: Path, layout: Layout) -> None:
    listed = _listed(folder, layout) or {}
    for name in Switch(folder, staged).new_files():
        is_the_users = (folder / name).exists() and name.as_posix() not in listed
        if is_the_users and name.stem in layout.giving_way:
            (staged / name).unlink()
            warn(f"{folder / name} is yours, so the result of that name is not written; move it.")


def _listed(folder: Path, layout: Layout) -> dict[str, str] | None:
    try:
        return dict(json.loads((folder / layout.listing).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return None


def _write_listing(folder: Path, staged: Path, layout: Layout) -> None:
    names = Switch(folder, staged).new_files()
    checksums = {name.as_posix(): _checksum(staged / name) for name in names}
    (staged / layout.listing).write_text(json.dumps(checksums, indent=1), encoding="utf-8")


def _earlier_files(folder: Path, layout: Layout) -> list[Path]:
    """The last run's files. One that was edited since has become the user's."""
    checksums = _listed(folder, layout)
    if checksums is None:
        found = layout.find_unlisted(folder)
        return [path.relative_to(folder) for path in found if _is_plain_file(path)]
    earlier = []
    for text, checksum in checksums.items():
        name = Path(str(text))
        is_inside = bool(name.parts) and name.parts[0] in layout.outputs and ".." not in name.parts
        if is_inside and _is_plain_file(folder / name) and _checksum(folder / name) == checksum:
            earlier.append(name)
    return earlier


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folders_of(names: Iterable[Path]) -> set[Path]:
    return {parent for name in names for parent in name.parents if parent.parts}


@contextmanager
def _existing(folder: Path) -> Iterator[None]:
    """Make the folder and its parents, and take back those that are left empty."""
    with _explained(folder):
        added = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        with _explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        remove_empty_folders(Path(), added)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Name the place that the user knows, not the scratch file that stood in for it."""
    try:
        yield
    except (OSError, InputError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if not isinstance(cause, OSError):
            raise
        place = str(cause.filename2 or cause.filename or folder)
        raise InputError(
            f"Cannot write to {folder if scratch.PREFIX in place else place}: "
            f"{cause.strerror or cause}, so nothing was changed; put that right, or choose "
            "another folder."
        ) from None
