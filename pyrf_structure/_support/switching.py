"""Replacing many files of a folder in one step, without moving the folder or its other files.

No system call renames several files at once. Exchanging two folders would take the user's own
files along, strand a shell that stands in the folder, and fail on a mount point. So:

1. Each file concerned is kept under ``old``, and its path becomes a link through ``current``,
   which leads to ``old``. The folder still reads as the old result, and every write that could be
   denied has been tried.
2. One rename points ``current`` at the new files. The folder now reads as the new result.
3. Each link is replaced by the file that it leads to.

``settle`` is step 3. Before step 2 it undoes the switch, so it also mends a run that was killed.
Where there are no symbolic links, step 1 moves the old files away instead: some may then be absent
until the switch is settled, but old and new are never side by side.
"""

import errno
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pyrf_structure._support.scratch import LOCK

_CONTROLS = ".switch"


class Switch:
    """From the files in ``folder`` to those in ``scratch``, which lies directly inside it."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._new = folder, scratch
        self._controls = scratch / _CONTROLS
        self._old = self._controls / "old"
        self._current = self._controls / "current"
        self._spare = self._controls / "spare"
        self._mark = self._controls / "switched"

    def new_files(self) -> list[Path]:
        return [name for name in _files_in(self._new) if name.parts[0] not in (_CONTROLS, LOCK)]

    def has_begun(self) -> bool:
        return os.path.lexists(self._controls)

    def run(self, outdated: Iterable[Path]) -> None:
        """Steps 1 and 2. The ``outdated`` files go without a successor."""
        self._old.mkdir(parents=True)
        has_links = self._can_link()
        for name in dict.fromkeys([*self.new_files(), *outdated]):
            target, kept = self._folder / name, self._old / name
            target.parent.mkdir(parents=True, exist_ok=True)
            kept.parent.mkdir(parents=True, exist_ok=True)
            if has_links:
                self._put_link(name)
            elif os.path.lexists(target):
                target.replace(kept)
            else:
                require_writable(target.parent)
        if has_links:
            self._spare.symlink_to("..", target_is_directory=True)
            self._spare.replace(self._current)
        else:
            self._mark.touch()

    def settle(self) -> None:
        """Leave plain files of the side that counts. Safe to repeat, and to cut short."""
        if self._is_switched():
            self._restore(self._new, self.new_files(), dropped=_files_in(self._old))
            # First, or what is left of it could be taken for a switch to undo.
            if self._old.exists():
                shutil.rmtree(self._old)
        else:
            self._restore(self._old, _files_in(self._old), dropped=self.new_files())

    def _is_switched(self) -> bool:
        is_turned = self._current.is_symlink() and self._current.readlink() == Path("..")
        return is_turned or self._mark.exists()

    def _can_link(self) -> bool:
        if os.name != "posix":  # Windows cannot rename over a link to a folder
            return False
        try:
            self._current.symlink_to(self._old.name, target_is_directory=True)
        except OSError:
            return False
        return True

    def _put_link(self, name: Path) -> None:
        target, kept = self._folder / name, self._old / name
        if os.path.lexists(target):
            try:
                os.link(target, kept, follow_symlinks=False)
            except OSError:  # no hard links here, or none to another user's file
                shutil.copy2(target, self._spare, follow_symlinks=False)
                self._spare.replace(kept)
        self._spare.symlink_to(self._link_for(name))
        self._spare.replace(target)

    def _link_for(self, name: Path) -> Path:
        """Relative, so that it survives a move or a copy of the folder."""
        through = self._controls.resolve() / self._current.name / name
        return Path(os.path.relpath(through, (self._folder / name).parent.resolve()))

    def _is_link(self, name: Path) -> bool:
        target = self._folder / name
        return target.is_symlink() and self._new.name in target.readlink().parts

    def _restore(self, side: Path, names: list[Path], dropped: list[Path]) -> None:
        for name in names:
            target = self._folder / name
            if self._is_link(name) or not os.path.lexists(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                (side / name).replace(target)
        for name in dropped:
            if self._is_link(name):
                (self._folder / name).unlink()


def require_writable(folder: Path) -> None:
    if not folder.is_dir():
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(folder))
    if not os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(folder))


def remove_empty_folders(folder: Path, inner: Iterable[Path]) -> None:
    for name in sorted(inner, reverse=True):
        with suppress(OSError):
            (folder / name).rmdir()


def _files_in(folder: Path) -> list[Path]:
    """Without following links, and counting a link to a folder as a file."""
    found = []
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [Path(parent, name).relative_to(folder) for name in [*files, *links]]
    return sorted(found)
