"""All the checks, in an order in which each can rely on those before it."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress

from surefoot._app.app import App
from surefoot._cli.doctor import deployment, host, server
from surefoot._cli.doctor.connection import Connection, connect
from surefoot._cli.doctor.findings import Finding, Status, failure, skipped
from surefoot.errors import SurefootError

Report = Iterator[tuple[str, Finding]]  # each finding with the name of its check

_NEED_A_CONNECTION = "pooler", "settings", "snapshots", "schema", "restores", "roles", "kinds"


def examine_path(app_path: str | None, *, oldest_snapshot: float) -> Report:
    """With the check of the app's import, which must be watched as it happens."""
    app, forking = host.check_import(app_path)
    yield from examine(app, oldest_snapshot=oldest_snapshot)
    if forking:
        yield "preload", forking


def examine(app: App, *, oldest_snapshot: float) -> Report:
    """Changes nothing, apart from a file that it puts in the store and deletes."""
    encrypted = {kind for kind, task in app.tasks.items() if task.encrypted}
    levels: list[str] = []
    with ExitStack() as stack:
        try:
            address = app.client.database.address
            db = stack.enter_context(connect(address.conninfo))
        except SurefootError as error:
            yield "connection", failure(error)
            yield from ((name, skipped("needs a connection")) for name in _NEED_A_CONNECTION)
        else:
            yield from _run("connection", server.check_connection(db))
            yield from _run("pooler", server.check_pooler(db, address))
            yield from _run("settings", server.check_settings(db))
            yield from _run("snapshots", server.check_snapshots(db, oldest_snapshot))
            if (yield from _examine_schema(db, app)):
                with suppress(SurefootError):  # which a check has just reported
                    levels = deployment.levels_of(db)
                    if not app.tasks:
                        encrypted = {route.kind for route in deployment.routes_of(db) or [] if route.encrypted}
    yield from _run("keys", host.check_keys(encrypted, levels))
    yield from _run("storage", host.check_storage(app.files))
    yield from _run("sandbox", host.check_sandbox(app))


def _examine_schema(db: Connection, app: App) -> Generator[tuple[str, Finding], None, bool]:
    if not (yield from _run("schema", deployment.check_schema(db))):
        yield from ((name, skipped("needs the schema")) for name in ("restores", "roles", "kinds"))
        return False
    yield from _run("restores", deployment.check_restores(db))
    yield from _run("roles", deployment.check_roles(db, app))
    yield from _run("kinds", deployment.check_kinds(db, app))
    return True


def _run(name: str, findings: Iterator[Finding]) -> Generator[tuple[str, Finding], None, bool]:
    """Returns whether it found no failure. A check that cannot finish has failed, and stops no other."""
    passed = True
    try:
        for finding in findings:
            passed = passed and finding.status != Status.FAILED
            yield name, finding
    except SurefootError as error:
        yield name, failure(error)
        return False
    return passed
