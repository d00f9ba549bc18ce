"""One `put`: from a source of bytes to a file that is whole, or absent."""

import hashlib
import inspect
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

from typing_extensions import Buffer

from surefoot.errors import InvalidInput, SurefootError
from surefoot.files import expiry
from surefoot.files.backend import CHUNK_BYTES, Backend
from surefoot.files.file import File
from surefoot.files.paths import own_folder


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class AsyncReadable(Protocol):
    def read(self, size: int, /) -> Awaitable[bytes]: ...


Source: TypeAlias = Buffer | Readable | os.PathLike[str] | File | Iterable[Buffer]
AsyncSource: TypeAlias = Source | AsyncReadable | AsyncIterable[Buffer]


class Upload:
    """A context manager. Leaving it with an exception takes the file back, even after `finish`."""

    def __init__(self, backend: Backend, path: str, lifetime: float | None) -> None:
        self._backend = backend
        self._path = path
        self._lifetime = lifetime
        self._size = 0
        self._hash = hashlib.sha256()
        self._committing = False
        self.cancelled = False  # set from another thread, to stop `write_all`

    def __enter__(self) -> Self:
        self._writer = self._backend.create(self._path)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._writer.discard()
        if kind and self._committing and (folder := own_folder(self._path)):
            with suppress(SurefootError):
                self._backend.delete_own(self._path, folder)

    def write(self, chunk: Any) -> None:
        try:
            view = memoryview(chunk)
        except TypeError:
            raise InvalidInput(
                f"a file's source must give bytes, not {type(chunk).__name__}; open files with 'rb', and encode text"
            ) from None
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        for start in range(0, len(view), CHUNK_BYTES):
            if self.cancelled:
                raise InterruptedError
            piece = view[start : start + CHUNK_BYTES]
            self._writer.write(piece)
            self._hash.update(piece)
            self._size += len(piece)

    def write_all(self, source: object) -> None:
        for chunk in _chunks(source):
            self.write(chunk)

    def finish(self) -> File:
        if self._lifetime is None:
            self._commit()
        else:
            # The record comes first, so that no crash leaves a file that never expires. It must not fall due before
            # the file is there, or a sweep would spend it on nothing; so a short lifetime is recorded afterwards.
            record = expiry.schedule(self._backend, self._path, max(self._lifetime, expiry.GRACE_SECONDS))
            expiry.note_deadline(self._backend, self._path, self._lifetime)
            self._commit()
            if self._lifetime < expiry.GRACE_SECONDS:
                expiry.schedule(self._backend, self._path, self._lifetime)
                expiry.forget(self._backend, record)
        return File(self._path, self._size, self._hash.hexdigest())

    def _commit(self) -> None:
        self._committing = True
        self._writer.commit()


def default_name(source: object) -> str:
    if isinstance(source, File):
        return source.name
    return Path(source).name if isinstance(source, os.PathLike) else "file"


def async_chunks(source: Any) -> AsyncIterable[object] | None:
    """None unless the source is asynchronous."""
    if inspect.iscoroutinefunction(getattr(source, "read", None)):
        return _read_async(source)
    return source if isinstance(source, AsyncIterable) else None


async def _read_async(source: AsyncReadable) -> AsyncIterator[bytes]:
    while (chunk := await source.read(CHUNK_BYTES)) != b"":
        yield chunk


def _chunks(source: object) -> Iterator[object]:
    if isinstance(source, File | os.PathLike):
        with source.open() if isinstance(source, File) else open(source, "rb") as stream:
            yield from _chunks(stream)
    elif _is_buffer(source):
        yield source
    elif async_chunks(source) is not None:
        raise InvalidInput("this source is asynchronous; use `await files.aput(...)`")
    elif hasattr(source, "read"):
        yield from iter(lambda: source.read(CHUNK_BYTES), b"")
    elif isinstance(source, Iterable) and not isinstance(source, str):
        yield from source
    else:
        raise InvalidInput(
            f"a file's source must be bytes, a binary file, a Path or chunks of bytes, not {type(source).__name__}; "
            "encode text, and wrap a path in Path()"
        )


def _is_buffer(source: Any) -> bool:
    try:
        memoryview(source).release()
    except TypeError:
        return False
    return True
