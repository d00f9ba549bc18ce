"""The schema's version: checking it, and migrating to it."""

import hashlib
import re
import time
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

import psycopg

from surefoot._db.session import Session, not_permitted
from surefoot.errors import ConfigurationError, SchemaError

_HERE = files("surefoot._db")
_LOCK_TIMEOUT = "1s"  # whoever queues behind a waiting migration stalls for at most this long
_PATIENCE = 30.0
_SILENCE = "5 seconds"  # a live worker renews its lease every second


@dataclass(frozen=True)
class Migration:
    version: int
    compatible_from: int  # the oldest version of the code that still works once this is applied
    sql: str


class _WorkersRunning(SchemaError):
    """Some could not go on after the migration. They may be about to stop."""


def _read(folder: Traversable) -> str:
    """All its files, and those of its folders, in the order of their names."""
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return "\n".join(_read(entry) if entry.is_dir() else entry.read_text("utf-8") for entry in entries)


@cache
def migrations() -> list[Migration]:
    """Each is a folder named by its number, whose first file starts with `-- compatible from: N`."""
    texts = sorted((int(folder.name), _read(folder)) for folder in (_HERE / "migrations").iterdir())
    return [Migration(number, int(re.findall(r"compatible from: (\d+)", sql)[0]), sql) for number, sql in texts]


def version() -> int:
    return migrations()[-1].version


async def check(session: Session) -> None:
    """Raise unless this code can use the schema. No statement here fails, so a caller's transaction survives it."""
    installed = await session.fetch(
        "select has_schema_privilege(n.oid, 'usage') and has_function_privilege(p.oid, 'execute'), current_user::text "
        "from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace "
        "where n.nspname = 'surefoot' and p.proname = 'schema_version'"
    )
    if not installed:
        raise SchemaError("this database has no surefoot schema: run `surefoot migrate`")
    [(permitted, role)] = installed
    if not permitted:
        raise not_permitted(f"the role {role} may not use surefoot")
    [(found, compatible_from)] = await session.fetch("select * from surefoot.schema_version()")
    if found < version():
        raise SchemaError(
            f"the database's schema is version {found}, and this surefoot needs {version()}: run `surefoot migrate`"
        )
    _refuse_newer(found, compatible_from)


def _refuse_newer(found: int, compatible_from: int) -> None:
    if compatible_from > version():
        raise SchemaError(
            f"the database's schema is version {found}, which needs code for version {compatible_from} or later, "
            f"and this surefoot is for version {version()}: upgrade surefoot"
        )


def migrate(conn: psycopg.Connection, assuming: str = "") -> tuple[int, int]:
    """Bring the schema up to date in one transaction, and give its versions before and after.

    `assuming` is a statement that sets the role for that transaction.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with conn.transaction():
                conn.execute(assuming)
                return _apply(conn)
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            if time.monotonic() > deadline:
                raise SchemaError(
                    "the migration timed out waiting for a lock that a long transaction holds, and changed nothing: "
                    "run `surefoot migrate` again when that has ended"
                ) from None
        except _WorkersRunning as error:
            if time.monotonic() > deadline:
                raise SchemaError(str(error)) from None
        time.sleep(1)


def _apply(conn: psycopg.Connection) -> tuple[int, int]:
    conn.execute("set transaction isolation level read committed; set local statement_timeout = 0")
    _check_server(conn)
    conn.execute("select pg_advisory_xact_lock(hashtextextended('surefoot.migrate', 0))")
    conn.execute(f"set local lock_timeout = '{_LOCK_TIMEOUT}'; set local search_path = surefoot, pg_temp")
    [(has_schema, owner)] = conn.execute(
        "select count(*) > 0, min(pg_get_userbyid(c.relowner)) from pg_namespace n "
        "left join pg_class c on c.relnamespace = n.oid and c.relname = 'migration' where n.nspname = 'surefoot'"
    )
    if not has_schema:
        conn.execute("create schema surefoot")
    if owner:
        # What a superuser or a member of the owner made would be theirs, and closed to the owner's own functions.
        conn.execute("select set_config('role', %s, true)", [owner])
    else:
        conn.execute(
            "create table surefoot.migration (version integer primary key, compatible_from integer not null, "
            "functions text, applied_at timestamptz not null default now())"
        )
    [(found, compatible_from)] = conn.execute(
        "select coalesce(max(version), 0), coalesce(max(compatible_from), 0) from migration"
    )
    if found > version():
        _refuse_newer(found, compatible_from)
        return found, found  # its functions are newer than ours

    pending = [migration for migration in migrations() if migration.version > found]
    if found and any(migration.compatible_from > found for migration in pending):
        _refuse_running_workers(conn)
    for migration in pending:
        conn.execute(migration.sql)
        conn.execute("insert into migration values (%s, %s)", [migration.version, migration.compatible_from])
    functions = _read(_HERE / "sql")
    digest = hashlib.sha256(functions.encode()).hexdigest()
    outdated = "update migration set functions = %s where version = %s and functions is distinct from %s"
    if conn.execute(outdated, [digest, version(), digest]).rowcount:
        conn.execute(functions)
    conn.execute("select apply_access(), is_recognized()")
    return found, version()


def _refuse_running_workers(conn: psycopg.Connection) -> None:
    """They could neither renew their leases nor store outcomes, so their runs would overlap their own retries."""
    conn.execute("lock table worker in share mode")  # none starts meanwhile
    running = conn.execute(
        "select pid, host from worker where renewed_at > clock_timestamp() - %s::interval order by host, pid",
        [_SILENCE],
    ).fetchall()
    if running:
        pid, host = running[0]
        raise _WorkersRunning(
            f"{len(running)} running worker(s), such as pid {pid} on {host}, cannot use schema version {version()}, "
            "so the migration changed nothing: stop them, and run `surefoot migrate` again"
        )


def _check_server(conn: psycopg.Connection) -> None:
    if conn.info.server_version < 150000:
        raise ConfigurationError(
            f"this is PostgreSQL {conn.info.server_version // 10000}: surefoot needs version 15 or later"
        )
    [(encoding,)] = conn.execute("show server_encoding")
    if encoding != "UTF8":
        raise ConfigurationError(f"this database's encoding is {encoding}: create one with `createdb -E UTF8`")
