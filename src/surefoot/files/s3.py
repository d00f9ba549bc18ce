"""A store in an S3 bucket, through obstore."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, BinaryIO

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from surefoot.errors import ConfigurationError
from surefoot.files.backend import CHUNK_BYTES
from surefoot.files.errors import CHECK_THE_PATH, FileDenied, FileError, FileMissing, explained

PART_BYTES = 5 * 1024 * 1024  # the least that S3 takes, since parts are held in memory
MAX_BYTES = 10_000 * PART_BYTES  # S3 takes no more parts
_PARTS_IN_FLIGHT = 2

# obstore's threads do not survive a fork, and a child that used it would wait for them forever.
_owner_pid: int | None = None


class Bucket:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url = url
        # Deleting in bulk hides a refusal inside a 200, and not every server offers it.
        options = {"disable_bulk_delete": True, **options}
        endpoints = [
            options.get("endpoint"),
            *map(os.getenv, ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]),
        ]
        try:
            self._store = S3Store.from_url(
                url,
                client_options={
                    "allow_http": next(filter(None, endpoints), "").startswith("http://"),
                    "timeout": timedelta(days=1),  # this one includes the body, however large
                    "read_timeout": timedelta(seconds=60),
                },
                retry_config={"max_retries": 5},
                **options,
            )
        except (BaseError, ValueError, TypeError) as error:
            raise ConfigurationError(f"the S3 settings for {url} are wrong: {_summary(error)}") from None

    def create(self, path: str) -> "_Writer":
        return _Writer(self, path)

    def open(self, path: str, prefix: str) -> BinaryIO:
        """A download, so that the content can be checked before any of it is used. It has no name to leave behind."""
        with explained(f"download {path!r} to {tempfile.gettempdir()}"), ExitStack() as stack:
            download = stack.enter_context(tempfile.TemporaryFile())
            self.copy(path, prefix, download)
            download.flush()
            download.seek(0)
            return open(os.dup(download.fileno()), "rb")

    def copy(self, path: str, prefix: str, target: BinaryIO) -> None:
        with self.request(f"read {path!r}") as store:
            for chunk in store.get(path).stream(min_chunk_size=CHUNK_BYTES):
                with explained(f"download {path!r} to {tempfile.gettempdir()}"):
                    target.write(chunk)

    def delete(self, path: str, prefix: str) -> None:
        with suppress(FileMissing), self.request(f"delete {path!r}") as store:
            store.delete(path)

    def delete_own(self, path: str, folder: str) -> None:
        self.delete(path, "")

    def walk(self, folder: str) -> Iterator[str]:
        with self.request(f"list {folder!r}") as store:
            for page in store.list(folder):
                yield from (found["path"] for found in page)

    def has_partial(self) -> bool:
        return False

    def sweep_partial(self, limit: int) -> int:
        return 0  # obstore cannot list unfinished multipart uploads; a lifecycle rule removes them

    @contextmanager
    def request(self, action: str) -> Iterator[S3Store]:
        global _owner_pid
        _owner_pid = _owner_pid or os.getpid()
        if _owner_pid != os.getpid():
            raise ConfigurationError(
                "S3 cannot be used in a process forked from one that had used it; "
                "fork before the first use, or start the process with 'spawn'"
            )
        try:
            yield self._store
        except FileError:
            raise
        except (BaseError, OSError) as error:
            raise _explain(error, f"cannot {action} in {self._url}") from error


class _Writer:
    """One request for a small file, and a multipart upload for a larger one. Either appears whole or not at all."""

    def __init__(self, bucket: Bucket, path: str) -> None:
        self._bucket = bucket
        self._action = f"write {path!r}"
        self._size = 0
        self._finished = False
        with bucket.request(self._action) as store:
            self._upload = obstore.open_writer(store, path, buffer_size=PART_BYTES, max_concurrency=_PARTS_IN_FLIGHT)

    def write(self, chunk: memoryview) -> None:
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            raise FileError(f"cannot {self._action}: a file on S3 may have at most {MAX_BYTES:,} bytes", errno.EFBIG)
        with self._bucket.request(self._action):
            self._upload.write(bytes(chunk))  # a copy, since the caller may reuse its buffer

    def commit(self) -> None:
        self._finished = True
        with self._bucket.request(self._action):
            self._upload.close()

    def discard(self) -> None:
        if not self._finished:
            self._finished = True
            with suppress(BaseError, OSError):  # leaving with an exception is obstore's way to abort
                self._upload.__exit__(InterruptedError, InterruptedError(), None)


def _explain(error: Exception, failure: str) -> Exception:
    # The class does not tell: a listing or a streamed write raises a general error, whatever the server said.
    text = str(error)
    answer = re.search(r"status code: (\d{3})(?:.*?<Code>(\w+)</Code>)?", text, re.DOTALL)
    status, code = answer.groups() if answer else (None, None)
    if code == "NoSuchBucket":
        return ConfigurationError(f"{failure}: the bucket does not exist; create it, or correct the URL")
    if status in ("401", "403"):
        remedy = "check the credentials, and that they may list, get, put and delete objects there"
        return FileDenied(f"{failure}: the server refused access ({code or status}); {remedy}", errno.EACCES)
    if status == "404" and code in (None, "NoSuchKey"):
        return FileMissing(f"{failure}: there is no such file; {CHECK_THE_PATH}", errno.ENOENT)
    if status == "507":
        return FileError(f"{failure}: the server's disk is full, so free some space", errno.ENOSPC)
    if status:
        return FileError(f"{failure}: the server answered {status} {code or ''}".rstrip())
    return FileError(f"{failure}: {_summary(error)}; check the endpoint and the network")


def _summary(error: Exception) -> str:
    return str(error).partition("\n")[0]
