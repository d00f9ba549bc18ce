"""Checks of what surefoot keeps in the database: its schema, who may use it, and who serves its jobs."""

from collections.abc import Iterator

from surefoot._app.app import App
from surefoot._cli.doctor.connection import Connection, connect
from surefoot._cli.doctor.findings import Finding, failed, listed, ok, skipped, warning
from surefoot._cli.doctor.server import is_same_database
from surefoot._db import monitor, schema
from surefoot.errors import ConfigurationError, SurefootError

_GRANT = "as the schema's owner, run `surefoot grant {} --as {}`"
_SIGNS = {
    "timeline": "the WAL's timeline",
    "neon_timeline": "Neon's timeline",
    "aurora_volume": "the start of Aurora's volume",
    "aurora_instance": "the name of Aurora's instance",
}
_TABLE_USERS = """
select distinct case when grantee = 0 then 'PUBLIC' else grantee::regrole::text end
from pg_class, aclexplode(relacl)
where relnamespace = to_regnamespace('surefoot') and relkind = 'r' and grantee <> relowner
"""
_BEYOND_THE_OWNER = """
select distinct nspowner::regrole::text, grantee::regrole::text
from pg_namespace n join pg_proc p on p.pronamespace = n.oid, aclexplode(proacl)
where nspname = 'surefoot' and proname in ('as_worker', 'as_task') and grantee <> 0
  and not (pg_has_role(nspowner, 'pg_signal_backend', 'usage') or pg_has_role(nspowner, grantee, 'usage'))
"""


def levels_of(db: Connection) -> list[str]:
    try:
        return list(db.value("select surefoot.access_levels()"))
    except ConfigurationError:  # which even the least of them may call
        return []


def check_schema(db: Connection) -> Iterator[Finding]:
    db.call(schema.check(db.link))
    yield ok(f"fits this surefoot, which is for version {schema.version()}")


def check_restores(db: Connection) -> Iterator[Finding]:
    if signs := db.value("select surefoot.restore_signs()"):
        yield ok(f"a point-in-time restore would be noticed, by {listed(_SIGNS[sign] for sign in signs)}")
    else:
        yield warning(
            "nothing on this host shows a point-in-time restore, so unless a worker lives through one, "
            "at-most-once jobs can repeat",
            "after each restore, run `surefoot quarantine` before any worker starts",
        )


def check_roles(db: Connection, app: App) -> Iterator[Finding]:
    user, levels = db.info.user, levels_of(db)
    if not levels:
        yield failed(f"{user} has been granted nothing", _GRANT.format(user, "LEVEL"))
    elif "owner" in levels:
        yield warning(
            f"{user} has the owner's rights, and so can read and change everything",
            "keep it for `surefoot migrate`, and give each service a role with `surefoot grant ROLE --as LEVEL`",
        )
    else:
        yield ok(f"{user} has access as {listed(levels)}")
    if users := [name for (name,) in db.rows(_TABLE_USERS)]:
        yield warning(
            f"{listed(users)} can reach surefoot's tables directly, past its rules",
            "run `revoke all on all tables in schema surefoot from ROLE`, then `surefoot grant` if it needs access",
        )
    if rows := db.rows(_BEYOND_THE_OWNER):
        yield warning(
            f"if a host dies with a transaction open as {listed(role for _, role in rows)}, surefoot cannot end it",
            f"as a superuser, run `grant pg_signal_backend to {rows[0][0]}`",
        )
    if app.task_url is not None:
        yield _check_task_role(db, app)


def _check_task_role(db: Connection, app: App) -> Finding:
    remedy = "set task_url to the app's own database, with the role for `ctx.conn`"
    try:
        with connect(app.task_conninfo) as task:
            user = task.info.user
            if not is_same_database(db, task):
                return failed("task_url leads to another database", remedy)
            if not {"task", "worker", "owner"} & set(levels_of(task)):
                return failed(f"task_url's role {user} cannot complete a run", _GRANT.format(user, "task"))
            if task.value("select rolsuper or rolbypassrls from pg_roles where rolname = current_user"):
                return warning(f"task_url's role {user} bypasses row-level security", "use an ordinary role for it")
    except SurefootError as error:
        return failed(f"task_url: {error}", remedy)
    return ok(f"task_url's role {user} can complete its runs")


def routes_of(db: Connection) -> list[monitor.Route] | None:
    """None if this role may not see them."""
    return None if set(levels_of(db)) <= {"task"} else db.call(monitor.routes(db.link))


def check_kinds(db: Connection, app: App) -> Iterator[Finding]:
    routes = routes_of(db)
    if routes is None:
        yield skipped("this role may not see which kinds are served")
        return
    unserved = [route for route in routes if not route.served]
    findings = []
    if unknown := [route.kind for route in unserved if not route.published]:
        findings.append(
            failed(
                f"jobs are due of kinds that no app has published: {listed(unknown)}",
                "start a worker whose app has them, or for a wrong name run `surefoot cancel --kind KIND`",
            )
        )
    if stuck := [route for route in unserved if route.published and route.has_due]:
        findings.append(
            failed(
                f"jobs are due that no worker serves: {_named(stuck)}",
                "run `surefoot worker APP`, with no --queue or with one for each of these queues",
            )
        )
    if keyless := [route for route in routes if route.keyless]:
        findings.append(
            failed(
                f"no worker can open the jobs of {_named(keyless)}",
                "give workers the private key or a way to the key service; their logs say what is missing",
            )
        )
    if idle := [route for route in unserved if not route.has_due]:
        findings.append(
            warning(f"no worker serves {_named(idle)}", "run `surefoot worker APP`, unless they are no longer in use")
        )
    if unpublished := app.tasks.keys() - {route.kind for route in routes if route.published}:
        findings.append(warning(f"the app has not published {listed(unpublished)}", "run `surefoot migrate APP`"))
    yield from findings or [ok("a worker serves each published kind" if routes else "no kind is published or due")]


def _named(routes: list[monitor.Route]) -> str:
    queues = {route.queue for route in routes}
    return f"{listed(route.kind for route in routes)}, in queue{'s' * (len(queues) > 1)} {listed(queues)}"
