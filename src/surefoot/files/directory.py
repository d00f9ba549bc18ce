"""A store in a directory."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from surefoot.files import scratch
from surefoot.files.backend import CHUNK_BYTES
from surefoot.files.beneath import closing, descend, follow, set_access
from surefoot.files.errors import NotAFile, explained
from surefoot.files.paths import BOOKKEEPING

_PARTIAL = (BOOKKEEPING, "partial")
_PUBLISH_ATTEMPTS = 10


class Directory:
    def __init__(self, root: Path) -> None:
        self._root = root

    def create(self, path: str) -> "_Writer":
        return _Writer(self._root, path)

    def open(self, path: str, prefix: str) -> BinaryIO:
        with explained(f"read {path!r} in {self._root}"), self._reach(path, prefix) as descriptor:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise NotAFile(f"cannot read {path!r} in {self._root}: it is not a regular file")
            os.set_blocking(descriptor, True)
            return open(os.dup(descriptor), "rb")

    def copy(self, path: str, prefix: str, target: BinaryIO) -> None:
        with self.open(path, prefix) as source:
            shutil.copyfileobj(source, target, CHUNK_BYTES)

    def delete(self, path: str, prefix: str) -> None:
        folder, _, name = path.rpartition("/")
        with (
            explained(f"delete {path!r} in {self._root}"),
            suppress(FileNotFoundError),
            self._reach(f"{folder}/" if folder else "", prefix) as parent,
        ):
            with suppress(OSError), self._reach(path, prefix):
                pass  # refuses a link that escapes
            os.unlink(name, dir_fd=parent)
            _sync(parent)

    def delete_own(self, path: str, folder: str) -> None:
        *folders, name = path.split("/")
        with (
            explained(f"delete {path!r} in {self._root}"),
            suppress(FileNotFoundError),
            descend(self._root, folders) as chain,
        ):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=chain[-1])
                _sync(chain[-1])
            with suppress(OSError):  # not empty
                for depth in reversed(range(folder.count("/"), len(folders))):
                    os.rmdir(folders[depth], dir_fd=chain[depth])

    def walk(self, folder: str) -> Iterator[str]:
        listing: list[tuple[str, bool]] = []
        with (
            explained(f"list {folder!r} in {self._root}"),
            suppress(FileNotFoundError),
            descend(self._root, folder.split("/")) as chain,
            os.scandir(chain[-1]) as entries,
        ):
            listing = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
        for name, is_folder in listing:
            if is_folder:
                yield from self.walk(f"{folder}/{name}")
            else:
                yield f"{folder}/{name}"

    def has_partial(self) -> bool:
        with explained(f"sweep {self._root}"), suppress(FileNotFoundError), descend(self._root, _PARTIAL) as chain:
            return bool(os.listdir(chain[-1]))
        return False

    def sweep_partial(self, limit: int) -> int:
        with explained(f"sweep {self._root}"), suppress(FileNotFoundError), descend(self._root, _PARTIAL) as chain:
            return scratch.sweep(chain[-1], limit)
        return 0

    @contextmanager
    def _reach(self, path: str, prefix: str) -> Iterator[int]:
        with (
            descend(self._root, Path(prefix).parts) as chain,
            follow(chain[-1], self._root / prefix, path.removeprefix(prefix)) as descriptor,
        ):
            yield descriptor


class _Writer:
    """Writes under a scratch name, and renames the file once it is whole and synced."""

    def __init__(self, root: Path, path: str) -> None:
        self._root = root
        self._path = path
        self._action = f"write {path!r} in {root}"
        with explained(self._action), ExitStack() as stack:
            self._folder_mode = _prepare_root(root)
            chain = stack.enter_context(descend(root, _PARTIAL, create_mode=self._folder_mode))
            self._scratch = scratch.Scratch(chain[-1])
            stack.callback(self._scratch.close)
            set_access(self._scratch.descriptor, self._folder_mode & 0o666, chain[0])
            self._cleanup = stack.pop_all()

    def write(self, chunk: memoryview) -> None:
        with explained(self._action):
            while chunk:
                chunk = chunk[os.write(self._scratch.descriptor, chunk) :]

    def commit(self) -> None:
        with explained(self._action):
            _sync(self._scratch.descriptor)
            for _ in range(_PUBLISH_ATTEMPTS - 1):
                with suppress(FileNotFoundError):  # a sweep took a folder of expiry records while it was empty
                    return self._publish()
            return self._publish()

    def discard(self) -> None:
        with suppress(OSError):
            self._cleanup.close()

    def _publish(self) -> None:
        *folders, name = self._path.split("/")
        with descend(self._root, folders, create_mode=self._folder_mode) as chain:
            os.rename(self._scratch.name, name, src_dir_fd=self._scratch.parent, dst_dir_fd=chain[-1])
            for folder in reversed(chain):  # all of them: whoever made one may not have synced it yet
                _sync(folder)


def _prepare_root(root: Path) -> int:
    """Make the root if it is missing, and return the mode for folders: private, unless the root is set-group-ID."""
    if not root.is_dir():
        missing = [folder for folder in (root, *root.parents) if not folder.exists()]
        root.mkdir(0o700, parents=True, exist_ok=True)
        if missing:
            root.chmod(0o700)  # without a set-group-ID bit that it inherited
        for folder in missing:
            with closing(os.open(folder.parent, os.O_RDONLY)) as parent:
                _sync(parent)
    mode = root.stat().st_mode
    return 0o700 | mode & (stat.S_ISGID | stat.S_IRWXG) if mode & stat.S_ISGID else 0o700


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        with suppress(OSError):  # not every file system there can flush the drive's cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
