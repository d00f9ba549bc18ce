"""The file store, as `app.files` and `ctx.files` offer it."""

import asyncio
import copy
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO, Self

from surefoot.errors import InvalidInput
from surefoot.files import expiry, paths, scratch, sharing
from surefoot.files.file import File
from surefoot.files.location import Location
from surefoot.files.reader import Reader
from surefoot.files.threads import AsyncReader, Thread
from surefoot.files.upload import AsyncSource, Source, Upload, async_chunks, default_name


class Files(Reader):
    """A store at a directory, a file:// URL or an s3:// URL; by default at SUREFOOT_FILES, read at first use.

    `s3` holds obstore's settings, such as `endpoint` or `region`, for those that the AWS_* variables do not give.
    """

    def __init__(
        self, url: str | os.PathLike[str] | None = None, *, s3: Mapping[str, str | bool] | None = None
    ) -> None:
        super().__init__(Location(url, s3))
        self._fence: Callable[[], None] | None = None
        self._needed: expiry.Needed = lambda paths: set()
        self._database: Callable[[], str | None] = lambda: None  # the name of the one that `_needed` asks
        self._swept_at = -math.inf

    @property
    def url(self) -> str:
        """Where the store is, or nothing if none is set."""
        return self._location.url

    @property
    def directory(self) -> Path | None:
        """The store's root, if it is a directory. Raises `ConfigurationError` if its URL is wrong."""
        return self._location.directory

    @property
    def prefix(self) -> str:
        """What every path within reach starts with: a tenant's folder, or nothing."""
        return self._prefix

    def for_tenant(self, tenant: str | None, *, fence: Callable[[], None] | None = None) -> Self:
        """A view that reaches only this tenant's files. `fence` is called before each delete, and may raise."""
        view = copy.copy(self)
        view._fence = fence or self._fence
        if tenant is not None:
            view._prefix = paths.tenant_prefix(tenant)
            if self._prefix not in ("", view._prefix):
                raise InvalidInput("this store is one tenant's, and cannot reach another's; start from `app.files`")
        return view

    def put(self, source: Source, name: str | None = None, expires: float | timedelta | None = None) -> File:
        """Store the content at a new path that ends in `name`. It appears whole and synced, or not at all."""
        with self._upload(source, name, expires) as upload:
            upload.write_all(source)
            return upload.finish()._living_in(self)

    async def aput(
        self, source: AsyncSource, name: str | None = None, expires: float | timedelta | None = None
    ) -> File:
        """The async version of `put`."""
        async with Thread() as thread:
            upload = await thread.enter(await thread.call(self._upload, source, name, expires))
            try:
                if (chunks := async_chunks(source)) is None:
                    await thread.call(upload.write_all, source)
                else:
                    async for chunk in chunks:
                        await thread.call(upload.write, chunk)
            except asyncio.CancelledError:
                upload.cancelled = True
                raise
            return (await thread.call(upload.finish))._living_in(self)

    def open(self, file: File | str) -> BinaryIO:
        """A seekable binary stream. A known size and SHA-256 are checked before it is returned."""
        return self._open(_as_file(file))

    async def aopen(self, file: File | str) -> AsyncReader:
        """The async version of `open`."""
        return AsyncReader(await asyncio.to_thread(self.open, file))

    def local(self, file: File | str) -> AbstractContextManager[Path]:
        """A checked, private copy under the file's own name, for programs that want a path."""
        return self._local(_as_file(file))

    def alocal(self, file: File | str) -> AbstractAsyncContextManager[Path]:
        """The async version of `local`."""
        return self._alocal(_as_file(file))

    def delete(self, file: File | str) -> None:
        """Delete the file, if it is there."""
        path = self._within_reach(_as_file(file))
        backend = self._location.backend
        if self._fence:
            self._fence()
        if folder := paths.own_folder(path):
            backend.delete_own(path, folder)
        else:
            backend.delete(path, self._prefix)

    async def adelete(self, file: File | str) -> None:
        """The async version of `delete`."""
        await asyncio.to_thread(self.delete, file)

    def stored(self) -> Iterator[File]:
        """The files within reach that `put` made, lazily, and without their sizes and hashes."""
        for folder in [f"{self._prefix}stored"] if self._prefix else ["stored", "tenants"]:
            for path in filter(paths.own_folder, self._location.backend.walk(folder)):
                yield File(path)._living_in(self)

    def sweep(self, limit: int = 100) -> int:
        """Remove up to `limit` expired files and leftovers of crashes. A result of `limit` means that more may wait."""
        removed = scratch.sweep_temporary(limit)
        if self._location.url:
            backend = self._location.backend
            removed += backend.sweep_partial(limit - removed)
            if expiry.is_in_use(backend):
                removed += expiry.sweep(backend, limit - removed, self._needed, self._database())
                self._swept_at = time.monotonic()
        return removed

    async def asweep(self, limit: int = 100) -> int:
        """The async version of `sweep`."""
        return await asyncio.to_thread(self.sweep, limit)

    def _needs_sweeping(self) -> bool:
        """The store itself, as opposed to this host's scratch files."""
        if not self._location.url:
            return False
        backend = self._location.backend
        if time.monotonic() - self._swept_at > sharing.RENEW_EVERY and expiry.is_in_use(backend):
            return True  # so that other databases know of this one
        return backend.has_partial() or bool(expiry.due_records(backend, 1))

    def _has_expired(self, path: str) -> bool:
        """Whether its time is up, though a job may need it and no sweep may have come by."""
        return expiry.has_expired(self._location.backend, self._within_reach(File(path)))

    def _upload(self, source: object, name: str | None, expires: float | timedelta | None) -> Upload:
        path = paths.new_path(self._prefix, default_name(source) if name is None else name)
        return Upload(self._location.backend, path, expiry.lifetime(expires))


class AsyncFiles:
    """`ctx.files` in an async task. It has `prefix`, and an awaited `put`, `open`, `local` and `delete`."""

    def __init__(self, files: Files) -> None:
        self._files = files

    @property
    def prefix(self) -> str:
        """The same as `Files.prefix`."""
        return self._files.prefix

    async def put(self, source: AsyncSource, name: str | None = None, expires: float | timedelta | None = None) -> File:
        """The async version of `Files.put`."""
        return await self._files.aput(source, name, expires)

    async def open(self, file: File | str) -> AsyncReader:
        """The async version of `Files.open`."""
        return await self._files.aopen(file)

    def local(self, file: File | str) -> AbstractAsyncContextManager[Path]:
        """The async version of `Files.local`."""
        return self._files.alocal(file)

    async def delete(self, file: File | str) -> None:
        """The async version of `Files.delete`."""
        await self._files.adelete(file)


def _as_file(file: File | str) -> File:
    return file if isinstance(file, File) else File(file)
