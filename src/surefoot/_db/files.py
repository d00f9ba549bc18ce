"""Which stored files jobs still need."""

import os
import re
from collections.abc import Iterable

from psycopg.conninfo import conninfo_to_dict

from surefoot._db.session import Session, array

_NAMED = re.compile(r"stored(?:\\*/|%2[Ff])([0-9a-f]{2})(?:\\*/|%2[Ff])([0-9a-f]{14})[0-9a-f]{16}")


def references_in(text: str) -> list[str]:
    """For each stored file that the text names, as little of its path as `file_keys` in SQL needs."""
    return list(dict.fromkeys(f"stored/{first}/{rest}" for first, rest in _NAMED.findall(text)))


async def needed(session: Session, paths: Iterable[str]) -> set[str]:
    """Those of these paths that a job names which can still run or be retried."""
    keys = {path: found[1] + found[2] for path in paths if (found := _NAMED.search(path))}
    if not keys:
        return set()
    rows = await session.fetch("select surefoot.needed_files($1::text::text[])", array(keys.values()))
    return {path for path, key in keys.items() if (key,) in rows}


async def database_name(session: Session, conninfo: str) -> str:
    """For a store that other databases may use too. Only its address tells a disk's snapshot from the original."""
    options = conninfo_to_dict(conninfo)
    address = " ".join(str(options.get(part, os.environ.get(f"PG{part.upper()}"))) for part in ("host", "port"))
    [(name,)] = await session.fetch("select surefoot.database_name($1::text)", address)
    return str(name)
