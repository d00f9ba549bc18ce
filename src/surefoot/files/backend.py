"""What a store needs of the place that holds its bytes."""

import io
from collections.abc import Iterator
from typing import BinaryIO, Protocol

CHUNK_BYTES = 1024 * 1024


class Writer(Protocol):
    def write(self, chunk: memoryview) -> None: ...

    def commit(self) -> None:
        """Make the whole content visible and durable."""

    def discard(self) -> None:
        """Drop what was not committed. Harmless after `commit`, and never fails."""


class Backend(Protocol):
    """Paths are checked already. `prefix` is the part of a path that no link may lead out of."""

    def create(self, path: str) -> Writer: ...

    def open(self, path: str, prefix: str) -> BinaryIO: ...

    def copy(self, path: str, prefix: str, target: BinaryIO) -> None: ...

    def delete(self, path: str, prefix: str) -> None:
        """Delete any file, if it is there."""

    def delete_own(self, path: str, folder: str) -> None:
        """Delete what `create` made, following no link, and then the folders left empty, up to and with `folder`."""

    def walk(self, folder: str) -> Iterator[str]:
        """The paths under a folder, lazily and in order."""

    def has_partial(self) -> bool:
        """Whether `sweep_partial` might find anything."""

    def sweep_partial(self, limit: int) -> int:
        """Remove what dead writers left, and count it."""


def write_text(backend: Backend, path: str, text: str) -> None:
    writer = backend.create(path)
    try:
        writer.write(memoryview(text.encode()))
        writer.commit()
    finally:
        writer.discard()


def read_text(backend: Backend, path: str) -> str:
    content = io.BytesIO()
    backend.copy(path, "", content)
    return content.getvalue().decode()
