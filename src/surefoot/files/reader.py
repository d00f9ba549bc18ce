"""The half of a store that a `File` needs to be read, and how it finds one when it has none of its own."""

import hashlib
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Protocol

from surefoot.files import scratch
from surefoot.files.backend import CHUNK_BYTES
from surefoot.files.errors import FileChanged, PathRefused, explained
from surefoot.files.location import URL_VARIABLE, Location
from surefoot.files.threads import Thread

_provider: "Callable[[], Reader | None] | None" = None


class Reference(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def size(self) -> int | None: ...
    @property
    def sha256(self) -> str | None: ...


class Reader:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._prefix = ""

    def _open(self, file: Reference) -> BinaryIO:
        self._within_reach(file)
        stream = self._location.backend.open(file.path, self._prefix)
        try:
            with explained(f"read {file.path!r}"):
                _verify(stream, file)
        except BaseException:
            stream.close()
            raise
        return stream

    @contextmanager
    def _local(self, file: Reference) -> Iterator[Path]:
        # Never the store's own path, which could be swapped for a link after it was checked.
        name = self._within_reach(file).rpartition("/")[2]
        backend = self._location.backend
        with scratch.temporary_folder() as folder:
            path = folder / name
            with explained(f"copy {file.path!r} to {folder.parent}"), path.open("x+b") as target:
                backend.copy(file.path, self._prefix, target)
                _verify(target, file)
            yield path

    @asynccontextmanager
    async def _alocal(self, file: Reference) -> AsyncIterator[Path]:
        async with Thread() as thread:
            yield await thread.enter(self._local(file))

    def _within_reach(self, file: Reference) -> str:
        if not file.path.startswith(self._prefix):
            raise PathRefused(f"the path {file.path!r} is not this tenant's, whose paths start with {self._prefix!r}")
        return file.path


def set_provider(provider: Callable[[], Reader | None] | None) -> None:
    """Say how to find the running job's store. It is asked only when a file is read, and returns None outside a job."""
    global _provider
    _provider = provider


def current_store() -> Reader:
    store = _provider() if _provider else None
    return store or _default_store(os.environ.get(URL_VARIABLE) or None)


@lru_cache(maxsize=1)
def _default_store(url: str | None) -> Reader:
    return Reader(Location(url, None))


def _verify(stream: BinaryIO, file: Reference) -> None:
    def changed(difference: str) -> FileChanged:
        return FileChanged(f"{file.path!r} {difference}; restore it, or give the bare path to accept it as it is")

    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if file.size not in (None, size):
        raise changed(f"has {size:,} bytes, not the {file.size:,} expected")
    if file.sha256 is not None:
        digest = hashlib.sha256()
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
        if digest.hexdigest() != file.sha256:
            raise changed("does not have the SHA-256 expected")
        stream.seek(0)
