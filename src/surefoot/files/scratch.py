"""Temporary files that their process holds locked. The lock dies with it, so a sweep needs no guess at their age."""

import fcntl
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from surefoot.files.beneath import closing
from surefoot.files.errors import explained

_NAME = re.compile(r"surefoot-scratch-[0-9a-f]{32}")


class Scratch:
    """A new file or directory in `parent`, locked until `close` removes it."""

    def __init__(self, parent: int, *, directory: bool = False) -> None:
        self.parent = parent
        while not self._create(directory):
            pass

    def _create(self, directory: bool) -> bool:
        """False if a sweep came between the creation and the lock."""
        self.name = f"surefoot-scratch-{secrets.token_hex(16)}"
        if directory:
            os.mkdir(self.name, 0o700, dir_fd=self.parent)
        flags = os.O_RDONLY | os.O_NOFOLLOW if directory else os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            self.descriptor = os.open(self.name, flags, 0o600, dir_fd=self.parent)
        except FileNotFoundError:
            if directory:
                return False
            raise
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            os.stat(self.name, dir_fd=self.parent)
        except OSError as error:
            self.close()
            if isinstance(error, FileNotFoundError):
                return False
            raise
        return True

    def close(self) -> None:
        with closing(self.descriptor), suppress(OSError):  # what stays is left to a sweep
            _remove(self.parent, self.name)


def sweep(parent: int, limit: int, *, owner: int | None = None) -> int:
    """Remove up to `limit` scratch files in `parent` whose processes are gone."""
    removed = 0
    with os.scandir(parent) as entries:
        for entry in entries:
            if removed >= limit:
                break
            if not _NAME.fullmatch(entry.name) or entry.is_symlink():
                continue
            # NFS locks only a file that is open for writing.
            flags = (os.O_RDONLY if entry.is_dir() else os.O_WRONLY) | os.O_NOFOLLOW | os.O_NONBLOCK
            with (
                suppress(BlockingIOError, FileNotFoundError, PermissionError),  # in use, just gone, or another user's
                closing(os.open(entry.name, flags, dir_fd=parent)) as descriptor,
            ):
                if owner in (None, os.fstat(descriptor).st_uid):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(parent, entry.name)
                    removed += 1
    return removed


def _remove(parent: int, name: str) -> None:
    try:
        os.unlink(name, dir_fd=parent)
    except (IsADirectoryError, PermissionError):  # macOS says the latter of a directory
        shutil.rmtree(name, dir_fd=parent)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder in the system's temporary directory, which `sweep_temporary` removes after a crash."""
    with ExitStack() as stack:
        with explained("make a temporary folder"):
            folder = Scratch(stack.enter_context(closing(_open_temporary())), directory=True)
        stack.callback(folder.close)
        yield Path(tempfile.gettempdir(), folder.name)


def sweep_temporary(limit: int) -> int:
    with suppress(OSError), closing(_open_temporary()) as parent:  # a read-only container may have none
        return sweep(parent, limit, owner=os.geteuid())
    return 0


def _open_temporary() -> int:
    return os.open(tempfile.gettempdir(), os.O_RDONLY | os.O_DIRECTORY)
