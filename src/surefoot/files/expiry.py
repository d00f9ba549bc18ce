"""Expiry by records that name a path and sort by when it is due, so a sweep reads only what it must delete."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import islice, takewhile

from surefoot.errors import InvalidInput
from surefoot.files import sharing
from surefoot.files.backend import Backend, read_text, write_text
from surefoot.files.errors import FileError, FileMissing, PathRefused
from surefoot.files.paths import BOOKKEEPING, check_path, own_folder

MAX_SECONDS = 100 * 365 * 86400
GRACE_SECONDS = 3600

Needed = Callable[[list[str]], set[str]]  # those of these paths that must stay

_MOST_WATCHED = 10
_DEADLINES = f"{BOOKKEEPING}/deadlines"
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
    """Have `path` deleted that long from now, and return the record that says so."""
    return _record(backend, path, time.time() + seconds, secrets.token_hex(8))


def forget(backend: Backend, record: str) -> None:
    backend.delete_own(record, record.rsplit("/", 2)[0])


def note_deadline(backend: Backend, path: str, seconds: float) -> None:
    """Records cannot be found by path, so this tells whether one file has expired."""
    if deadline := _deadline_of(path):
        write_text(backend, deadline, f"{time.time() + seconds:.3f}")


def has_expired(backend: Backend, path: str) -> bool:
    with suppress(FileMissing, ValueError):
        if deadline := _deadline_of(path):
            return float(_read(backend, deadline)) <= time.time()
    return False


def due_records(backend: Backend, limit: int) -> list[str]:
    now = time.time() * 1000
    records = filter(None, map(_RECORD.fullmatch, backend.walk(_RECORDS)))
    return [match[0] for match in islice(takewhile(lambda match: int(match[1]) <= now, records), limit)]


def is_in_use(backend: Backend) -> bool:
    """Whether files in this store are given lifetimes. If not, a sweep writes nothing to it."""
    return any(any(backend.walk(folder)) for folder in (sharing.STATEMENTS, _RECORDS))


def sweep(backend: Backend, limit: int, needed: Needed, database: str | None) -> int:
    """Deal with up to `limit` files that are due. One that cannot be deleted is put off, and its error raised last."""
    due = due_records(backend, limit)
    paths: dict[str, str] = {}
    for record in due:
        with suppress(FileMissing):  # another sweep was faster
            paths[record] = _read(backend, record)
    kept = needed([*paths.values()]) if paths else set()
    spare = {record for record, path in paths.items() if path not in kept}
    awaited = spare - sharing.agreed(backend, database, spare, time.time())
    # A few stay due, to go as soon as their jobs are over. More would be read at each sweep, and block the rest.
    stay_due = len(due) < limit and len(kept) <= _MOST_WATCHED
    errors: list[Exception] = []
    for record, path in paths.items():
        if record in awaited:
            continue
        if path not in kept:
            try:
                _delete(backend, path)
            except (FileError, PathRefused) as error:
                errors.append(error)
                schedule(backend, path, GRACE_SECONDS)
        elif stay_due:
            continue
        else:
            _put_off(backend, path)
        forget(backend, record)
    if errors:
        raise errors[0]
    return len(due) - len(awaited) - (len(kept) if stay_due else 0)


def _delete(backend: Backend, path: str) -> None:
    if (folder := own_folder(path)) and (deadline := _deadline_of(path)):
        backend.delete_own(path, folder)
        backend.delete_own(deadline, deadline)


def _put_off(backend: Backend, path: str) -> None:
    """Until a time that follows from the path, so that sweeps which do this at once leave one record."""
    digest = hashlib.sha256(path.encode()).hexdigest()[:16]
    offset = int(digest, 16) % GRACE_SECONDS
    _record(backend, path, ((time.time() - offset) // GRACE_SECONDS + 1) * GRACE_SECONDS + offset, digest)


def _deadline_of(path: str) -> str | None:
    folder = own_folder(path)
    return folder and f"{_DEADLINES}/{folder.rpartition('stored/')[2]}"


def _record(backend: Backend, path: str, at: float, token: str) -> str:
    due = f"{int(at * 1000):014d}"
    record = f"{_RECORDS}/{due[:6]}/{due[6:9]}/{due}-{token}"  # folders of 28 hours and of 100 s
    write_text(backend, record, path)
    return record


def _read(backend: Backend, record: str) -> str:
    """The path or time in a record, or nothing if it is damaged."""
    try:
        path = read_text(backend, record)
        check_path(path)
    except ValueError:
        return ""
    return path
