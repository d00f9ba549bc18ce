"""Databases that share a store. A due file is deleted only once each of them has said that it can spare the file.

Each keeps one statement in the store: when it was made, and then the expiry records whose files no job there needs.
"""

import logging
from contextlib import suppress

from surefoot.files.backend import Backend, read_text, write_text
from surefoot.files.errors import FileError, FileMissing
from surefoot.files.paths import BOOKKEEPING

log = logging.getLogger("surefoot")

STATEMENTS = f"{BOOKKEEPING}/databases"
RENEW_EVERY = 600

_LONGEST_SILENCE = 7 * 86400
_LONGEST_SILENCE_OF_A_COPY = 3600  # which may well be this very database, before a failover or at another address


def agreed(backend: Backend, database: str | None, spare: set[str], now: float) -> set[str]:
    """Those of these records that the other databases can spare too. Copies' names differ only after the `-`."""
    own = f"{STATEMENTS}/{database}"
    if database:
        with suppress(FileError):  # a store that is full must still be swept
            write_text(backend, own, " ".join([f"{now:.0f}", *sorted(spare)]))
    for path in backend.walk(STATEMENTS):
        if path == own:
            continue
        with suppress(FileMissing, ValueError):
            made_at, *theirs = read_text(backend, path).split()
            silence = now - float(made_at)
            is_copy = path.rpartition("-")[0] == own.rpartition("-")[0]
            if silence > (_LONGEST_SILENCE_OF_A_COPY if is_copy else _LONGEST_SILENCE):
                backend.delete_own(path, path)
                continue
            if silence > _LONGEST_SILENCE_OF_A_COPY and not spare.issubset(theirs):
                log.warning(
                    "expired files are kept for another database with no worker: if it is gone, delete %s", path
                )
            spare = spare.intersection(theirs)
    return spare
