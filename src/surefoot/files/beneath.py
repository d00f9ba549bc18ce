"""Reach a path without leaving a directory, even while others swap its parts for links.

Each step opens one name, relative to the descriptor of the step before and with O_NOFOLLOW. What was checked is
therefore what is used.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from surefoot.files.errors import PathRefused

MAX_LINKS = 40

# O_NONBLOCK, or opening a named pipe would wait for a writer.
_STEP = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def descend(root: Path, folders: Sequence[str], *, create_mode: int | None = None) -> Iterator[list[int]]:
    """Descriptors of the root and of each folder below it, none of which may be a link."""
    with ExitStack() as stack:
        chain = [stack.enter_context(closing(os.open(root, os.O_RDONLY | os.O_DIRECTORY)))]
        for depth, name in enumerate(folders, 1):
            created = False
            if create_mode is not None:
                with suppress(FileExistsError):
                    os.mkdir(name, create_mode & 0o777, dir_fd=chain[-1])
                    created = True
            descriptor = _step(chain[-1], name)
            if descriptor is None:
                link = root.joinpath(*folders[:depth])
                raise PathRefused(f"{link} is a symbolic link; the store's own folders must be real directories")
            chain.append(stack.enter_context(closing(descriptor)))
            if created and create_mode is not None:
                set_access(descriptor, create_mode, chain[0])
        yield chain


def set_access(descriptor: int, mode: int, root: int) -> None:
    """Give something new this mode, whatever the umask, and the root's group if it is shared with one.

    The group cannot be left to the set-group-ID bit, which systemd's RestrictSUIDSGID forbids setting.
    """
    found = os.fstat(descriptor)
    if mode & stat.S_IRWXG and found.st_gid != (group := os.fstat(root).st_gid):
        with suppress(PermissionError):  # this user owns the store, and is not in its group
            os.fchown(descriptor, -1, group)
    if stat.S_IMODE(found.st_mode) != mode:
        try:
            os.fchmod(descriptor, mode)
        except PermissionError:
            os.fchmod(descriptor, mode & ~stat.S_ISGID)


@contextmanager
def follow(base: int, base_path: Path, path: str) -> Iterator[int]:
    """A descriptor of `path` under `base`, by way of such links as stay under it."""
    escape = PathRefused(f"the path {path!r} has a symbolic link that leads out of {base_path}; put a copy there")
    pending = deque(Path(path).parts)
    chain = [base]
    links = 0

    def back_to(depth: int) -> None:
        while len(chain) > depth:
            os.close(chain.pop())

    try:
        while pending:
            name = pending.popleft()
            if name == "..":
                if len(chain) == 1:
                    raise escape
                back_to(len(chain) - 1)
            elif (descriptor := _step(chain[-1], name)) is not None:
                chain.append(descriptor)
            elif (links := links + 1) > MAX_LINKS:
                raise PathRefused(f"the path {path!r} has a loop of symbolic links; put a copy of the file there")
            else:
                target = _link_target(chain[-1], name)
                if target.is_absolute():
                    inside = next(filter(target.is_relative_to, (base_path, base_path.resolve())), None)
                    if inside is None:
                        raise escape
                    target = target.relative_to(inside)
                    back_to(1)
                pending.extendleft(reversed(target.parts))
        yield chain[-1]
    finally:
        back_to(1)


def _step(parent: int, name: str) -> int | None:
    """None if the name is a link."""
    try:
        return os.open(name, _STEP, dir_fd=parent)
    except OSError as error:
        if error.errno == errno.ELOOP:
            return None
        raise


def _link_target(parent: int, name: str) -> Path:
    try:
        return Path(os.readlink(name, dir_fd=parent))
    except OSError as error:
        if error.errno == errno.EINVAL:  # no longer a link, so look at the name again
            return Path(name)
        raise
