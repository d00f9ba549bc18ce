"""Checks of PostgreSQL and the way to it. They read only catalogs, which any role may."""

from collections.abc import Iterator

from surefoot._cli.doctor.connection import Connection, connect
from surefoot._cli.doctor.findings import Finding, failed, listed, ok, warning
from surefoot._db import monitor
from surefoot._db.address import Address
from surefoot.errors import DatabaseUnavailable

_LOCAL_HOSTS = "/", "@", "localhost", "127.", "::1"
_MANY_TRANSACTIONS = 100_000

# Other roles' sessions show their xmin, but not their times. Autovacuum, which holds nothing back, has no user.
_HOLDERS = """
select 'session', pid::text, date_part('epoch', now() - xact_start), greatest(age(backend_xmin), age(backend_xid))
from pg_stat_activity
where (datname = current_database() or datname is null) and usesysid is not null and pid <> pg_backend_pid()
  and (backend_xmin is not null or backend_xid is not null)
union all
select 'prepared transaction', quote_literal(gid), date_part('epoch', now() - prepared), age(transaction)
from pg_prepared_xacts where database = current_database()
union all
select 'replication slot', quote_literal(slot_name), null, age(xmin) from pg_replication_slots where xmin is not null
order by 4 desc, 3 desc nulls last
"""
_RELEASES = {
    "session": "end its transaction, or run `select pg_terminate_backend({})`",
    "prepared transaction": "run `commit prepared {0}` or `rollback prepared {0}`",
    "replication slot": "bring its standby back, or run `select pg_drop_replication_slot({})`",
}

# What follows when each is off.
_NEEDED = {
    "fsync": "a power cut can corrupt the database, and repeat at-most-once jobs",
    "full_page_writes": "a power cut can corrupt the database",
    "synchronous_commit": "a crash can lose enqueues that had committed",
    "autovacuum": "the queue's tables grow without end",
    "track_counts": "autovacuum does nothing, and the queue's tables grow without end",
}

# With any other value, the server logs some statements.
_QUIET = {"log_min_duration_statement": "-1", "log_min_duration_sample": "-1", "log_transaction_sample_rate": "0"}


def check_connection(db: Connection) -> Iterator[Finding]:
    info = db.info
    version = db.value("select current_setting('server_version_num')::integer") // 10000
    if db.call(monitor.is_writable(db.link)):
        yield ok(f"PostgreSQL {version} at {info.host}:{info.port}, database {info.dbname}, as {info.user}")
    elif db.value("select pg_is_in_recovery()"):
        yield failed("this server is a read-only standby", "connect to the primary, or list every host in the URL")
    else:
        yield failed("this connection is read-only", "turn off default_transaction_read_only for this role or database")
    if not (info.host.startswith(_LOCAL_HOSTS) or db.link.conn.pgconn.ssl_in_use):
        yield warning(f"the connection to {info.host} does not use TLS", "add sslmode=verify-full to the URL")
    [(used, most)] = db.rows(
        "select count(*), current_setting('max_connections')::integer from pg_stat_activity "
        "where datname is not null and usesysid is not null"
    )
    if used > 0.8 * most:
        yield warning(f"{used} of {most} connections are in use", "raise max_connections, or connect through PgBouncer")


def check_pooler(db: Connection, address: Address) -> Iterator[Finding]:
    if db.link.pooled and not _allows_transactions(address.conninfo):
        yield failed("the pooler refuses transactions", "set its pool_mode to transaction")
    elif address.session_conninfo != address.conninfo:
        yield _check_direct(db, address.session_conninfo)
    elif db.link.pooled:
        yield warning(
            "the URL leads to a pooler, so workers poll for jobs and their leases share its connections",
            "set it as DATABASE_URL and a direct URL as DATABASE_URL_UNPOOLED, and unset SUREFOOT_DATABASE_URL",
        )
    else:
        yield ok("none: the connection is direct")


def _allows_transactions(conninfo: str) -> bool:
    with connect(conninfo) as db:  # one of its own, since the pooler hangs up
        try:
            db.call(db.link.script("begin"))
            db.call(db.link.script("rollback"))
        except DatabaseUnavailable:
            return False
    return True


def _check_direct(db: Connection, conninfo: str) -> Finding:
    remedy = "set DATABASE_URL_UNPOOLED to a direct URL of the database that DATABASE_URL leads to"
    try:
        with connect(conninfo) as direct:
            if not is_same_database(db, direct):
                return failed("DATABASE_URL_UNPOOLED leads to another database", remedy)
            if direct.link.pooled:
                return warning("DATABASE_URL_UNPOOLED leads to a pooler", remedy)
    except DatabaseUnavailable as error:
        return failed(f"DATABASE_URL_UNPOOLED: {error}", remedy)
    return ok("listening, leases and migrations use the direct URL")


def is_same_database(one: Connection, other: Connection) -> bool:
    identity = "select current_database(), date_part('epoch', pg_postmaster_start_time())"
    return one.rows(identity) == other.rows(identity)


def check_settings(db: Connection) -> Iterator[Finding]:
    findings = list(_unsafe_settings(db))
    yield from findings or [ok("commits are durable, autovacuum is on, and the server logs no statement's parameters")]


def _unsafe_settings(db: Connection) -> Iterator[Finding]:
    settings: dict[str, str] = dict(db.rows("select name, setting from pg_settings"))
    for name, harm in _NEEDED.items():
        if settings[name] == "off":
            yield warning(f"{name} is off: {harm}", f"set {name} = on")
    if unvacuumed := db.rows(
        "select relname::text from pg_class, pg_options_to_table(reloptions) "
        "where relnamespace = to_regnamespace('surefoot') "
        "and case when option_name = 'autovacuum_enabled' then not option_value::boolean end"
    ):
        yield warning(
            f"autovacuum is off for {listed(name for (name,) in unvacuumed)}",
            "run `alter table surefoot.NAME reset (autovacuum_enabled)`",
        )
    logs_statements = settings["log_statement"] == "all" or any(settings[name] != off for name, off in _QUIET.items())
    leaks = {"log_parameter_max_length": logs_statements, "log_parameter_max_length_on_error": True}
    for name, applies in leaks.items():
        if applies and settings[name] != "0":
            yield warning("the server logs statements' parameters, which hold payloads and results", f"set {name} = 0")


def check_snapshots(db: Connection, oldest: float) -> Iterator[Finding]:
    old = [row for row in db.rows(_HOLDERS) if (row[2] or 0) >= oldest or row[3] >= _MANY_TRANSACTIONS]
    for what, name, seconds, transactions in old[:10]:
        age = f"{transactions:,} transactions" + ("" if seconds is None else f" and {seconds:,.0f} s")
        yield warning(
            f"{what} {name} holds a snapshot that is {age} old, so vacuum cannot clear the queue's tables",
            _RELEASES[what].format(name),
        )
    if not old:
        yield ok(f"none is older than {oldest:g} s or {_MANY_TRANSACTIONS:,} transactions")
