"""Expiry by records that name a path and sort by when it is due, so a sweep reads only what it must delete."""

import io
import re
import secrets
import time
from contextlib import suppress
from datetime import timedelta
from itertools import islice, takewhile

from surefoot.errors import InvalidInput
from surefoot.files.backend import Backend
from surefoot.files.errors import FileError, FileMissing, PathRefused
from surefoot.files.paths import BOOKKEEPING, check_path, own_folder

MAX_SECONDS = 100 * 365 * 86400
GRACE_SECONDS = 3600

_RECORDS = f"{BOOKKEEPING}/expiry"
_RECORD = re.compile(rf"{re.escape(_RECORDS)}/\d{{6}}/\d{{3}}/(\d{{14}})-[0-9a-f]{{16}}")


def lifetime(expires: float | timedelta | None) -> float | None:
    seconds = expires.total_seconds() if isinstance(expires, timedelta) else expires
    if seconds is None:
        return None
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_SECONDS:
        raise InvalidInput(f"expires must be seconds or a timedelta, from 0 to 100 years, or None; got {expires!r}")
    return seconds


def schedule(backend: Backend, path: str, seconds: float) -> str:
    """Have `path` deleted that long from now, and give the record that says so."""
    due = f"{int((time.time() + seconds) * 1000):014d}"
    record = f"{_RECORDS}/{due[:6]}/{due[6:9]}/{due}-{secrets.token_hex(8)}"  # folders of 28 hours and of 100 s
    writer = backend.create(record)
    try:
        writer.write(memoryview(path.encode()))
        writer.commit()
    finally:
        writer.discard()
    return record


def forget(backend: Backend, record: str) -> None:
    backend.delete_own(record, record.rsplit("/", 2)[0])


def sweep(backend: Backend, limit: int) -> int:
    """Delete up to `limit` files that are due. One that cannot be is put off, and its error raised at the end."""
    now = time.time() * 1000
    records = filter(None, map(_RECORD.fullmatch, backend.walk(_RECORDS)))
    due = [match[0] for match in islice(takewhile(lambda match: int(match[1]) <= now, records), limit)]
    errors: list[Exception] = []
    for record in due:
        with suppress(FileMissing):  # another sweep was faster
            path = _read(backend, record)
            try:
                if folder := own_folder(path):
                    backend.delete_own(path, folder)
            except (FileError, PathRefused) as error:
                errors.append(error)
                schedule(backend, path, GRACE_SECONDS)
            forget(backend, record)
    if errors:
        raise errors[0]
    return len(due)


def _read(backend: Backend, record: str) -> str:
    """The path in a record, or nothing if it is damaged."""
    content = io.BytesIO()
    try:
        backend.copy(record, "", content)
        path = content.getvalue().decode()
        check_path(path)
    except ValueError:
        return ""
    return path
