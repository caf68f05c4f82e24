"""Folders for unfinished output, each locked for as long as the run that made it lives."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PREFIX = ".partial-"
LOCK = ".lock"

_NAME = re.compile(r"\.partial-(?P<kind>file|run)-(?P<process>\d{1,9})-[0-9a-f]{8}")


class Lock:
    """A lock on a file, which the system releases however its holder ends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self.is_supported = True

    def try_acquire(self) -> bool:
        """False while another holds it. Where there are no locks, nobody does."""
        try:
            import fcntl
        except ImportError:
            self.is_supported = False
            return True
        descriptor = self._open()
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder deletes the file, and a lock on a deleted file keeps nobody out.
            is_held = os.path.samestat(os.fstat(descriptor), self._path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        except OSError:  # some network file systems
            self.is_supported, is_held = False, True
        if is_held:
            self._descriptor = descriptor
        else:
            os.close(descriptor)
        return is_held

    def release(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self._path.unlink()
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        try:
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except PermissionError:
            if not self._path.exists():
                raise
            return os.open(self._path, os.O_RDONLY)  # another user's, in a shared folder


@contextmanager
def scratch_folder(parent: Path, kind: str) -> Iterator[Path]:
    """A new folder, for a "file" or a whole "run", that others leave alone during the block.

    The caller removes what is in it.
    """
    while True:
        folder = parent / f"{PREFIX}{kind}-{os.getpid()}-{secrets.token_hex(4)}"
        folder.mkdir()
        lock = Lock(folder / LOCK)
        try:
            if lock.try_acquire():
                break
        except FileNotFoundError:
            pass  # another run cleared it before it was locked
        except OSError:
            remove(folder)
            raise
    try:
        yield folder
    finally:
        lock.release()
        with suppress(OSError):
            folder.rmdir()  # over NFS, a file that is still open outlasts its deletion


def scratch_folders(parent: Path) -> dict[Path, str | None]:
    """Each one's kind, or None if it is named otherwise than ``scratch_folder`` does it."""
    found: dict[Path, str | None] = {}
    for folder in parent.glob(f"{PREFIX}*"):
        if folder.is_dir() and not folder.is_symlink():
            name = _NAME.fullmatch(folder.name)
            found[folder] = name["kind"] if name else None
    return found


def clear_abandoned(parent: Path, kinds: Collection[str], outputs: Collection[str]) -> None:
    """Remove what killed runs left.

    The first release did not mark its scratch folders, so they are known by holding nothing but
    the named ``outputs``.
    """
    for folder, kind in scratch_folders(parent).items():
        with suppress(OSError):  # another user's, or just removed by another run
            if kind in kinds:
                _remove_if_abandoned(folder)
            elif kind is None and _holds_only(folder, outputs):
                remove(folder)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _remove_if_abandoned(folder: Path) -> None:
    lock, process = Lock(folder / LOCK), int(folder.name.split("-")[2])
    try:
        if lock.try_acquire() and (lock.is_supported or not psutil.pid_exists(process)):
            remove(folder)
    finally:
        lock.release()


def _holds_only(folder: Path, outputs: Collection[str]) -> bool:
    names = [path.name for path in folder.iterdir()]
    if not names:
        return re.fullmatch(r"\.partial-\w{8}", folder.name) is not None
    return all(name in outputs or name.startswith(PREFIX) for name in names)
