"""The files that the demo works on."""

import hashlib
import os
import stat
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

from surefoot import InvalidInput

MOST_FILES = 1000
MOST_BYTES = 64 << 20
_NOT_THE_LIBRARY = {"test", "idle_test", "site-packages", "dist-packages"}


@dataclass
class Sources:
    directory: Path
    digests: dict[str, str] = field(default_factory=dict)  # by URI, which spells any file's name in plain ASCII
    unreadable: int = 0
    capped: bool = False


def find_sources(directory: Path | None) -> Sources:
    """The files in a directory, or else the modules of the standard library."""
    sources = Sources((directory or Path(sysconfig.get_path("stdlib"))).absolute())
    try:
        os.scandir(sources.directory).close()
    except OSError as error:
        raise InvalidInput(
            f"cannot read {str(directory)!r}: {error.strerror}; name a directory, or none for Python's standard library"
        ) from None
    room = MOST_BYTES
    for path, size in _walk(sources, library=directory is None):
        if len(sources.digests) == MOST_FILES:
            sources.capped = True
            break
        if size > room:
            sources.capped = True
        elif sha256 := digest(path.as_uri()):
            sources.digests[path.as_uri()] = sha256
            room -= size
        else:
            sources.unreadable += 1
    if not sources.digests:
        raise InvalidInput(
            f"{str(sources.directory)!r} has no readable file of at most {MOST_BYTES >> 20} MiB that is not hidden; "
            "name another directory, or none for Python's standard library"
        )
    return sources


def path_of(uri: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix("file://"))))


def read(uri: str) -> bytes | None:
    """None if the file cannot be read, or is gone."""
    try:
        with path_of(uri).open("rb") as file:
            return file.read(os.fstat(file.fileno()).st_size)  # A file of the kernel's may have no end.
    except OSError:
        return None


def digest(uri: str) -> str | None:
    content = read(uri)
    return None if content is None else hashlib.sha256(content).hexdigest()


def _walk(sources: Sources, *, library: bool) -> Iterator[tuple[Path, int]]:
    """Regular files and their sizes: no links, pipes or devices, and nothing hidden."""

    def count_unreadable(_: OSError) -> None:
        sources.unreadable += 1

    skipped = {"__pycache__", *(_NOT_THE_LIBRARY if library else ())}
    for parent, directories, names in os.walk(sources.directory, onerror=count_unreadable):
        directories[:] = sorted(name for name in directories if name[0] != "." and name not in skipped)
        for name in sorted(names):
            if name[0] == "." or (library and not name.endswith(".py")):
                continue
            try:
                found = Path(parent, name).lstat()
            except OSError as error:
                count_unreadable(error)
                continue
            if stat.S_ISREG(found.st_mode):
                yield Path(parent, name), found.st_size
