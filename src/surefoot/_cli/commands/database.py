"""The commands that guard a database: `grant`, `barrier` and `quarantine`."""

import contextlib
import signal
import subprocess
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import typer

from surefoot._admin.words import counted
from surefoot._app.app import App
from surefoot._cli.terminal import plain, say, warn
from surefoot._common import validation
from surefoot._db import operations
from surefoot._db.pool import BlockingPool, Pool
from surefoot._db.session import blocking
from surefoot.errors import ConfigurationError, DatabaseUnavailable

_CHECK_EVERY = 0.5
Level = Literal["producer", "worker", "task", "admin"]


def grant(
    role: Annotated[str, typer.Argument(metavar="ROLE", help="An existing PostgreSQL role.")],
    level: Annotated[
        Level, typer.Option("--as", case_sensitive=False, help="What it may do, beside what it already may.")
    ],
    revoke: Annotated[bool, typer.Option("--revoke", help="Take that away instead.")] = False,
) -> None:
    """Let a role use surefoot, with no access to its tables. See docs/operations/roles.md."""
    session = App().client.database.blocking
    access = blocking(operations.change_access(session, validation.name("the role", role), level, granted=not revoke))
    say(plain(f"Role {role} now has {'the rights of: ' + ', '.join(access.levels) if access.levels else 'no rights'}."))
    if not (access.owner_can_end_its_sessions or revoke) and level in ("worker", "task"):
        warn(
            f"if a host dies while {role} has a transaction open, surefoot cannot end it. "
            f"As a superuser, run: grant pg_signal_backend to {access.owner}"
        )


def barrier(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run, such as a backup.")],
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for running jobs.")] = 60,
) -> None:
    """Run a command while no job runs on any worker. See docs/operations/backup.md."""
    pool = BlockingPool(App().client.database.address.session_conninfo)  # a pooler would hide this host's death
    raise typer.Exit(blocking(_run_behind_barrier(pool, command, validation.seconds("--timeout", timeout))))


async def _run_behind_barrier(pool: Pool, command: list[str], timeout: float) -> int:
    try:
        async with operations.barrier(pool, timeout) as check:
            code = await _run_while(check, command)
    except DatabaseUnavailable as error:
        if not pool.has_connected:
            raise
        raise DatabaseUnavailable(f"the barrier fell, so do not trust what the command made: {error}") from None
    return code if code >= 0 else 128 - code


async def _run_while(check: Callable[[], Awaitable[None]], command: list[str]) -> int:
    received: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:  # the barrier stays up for as long as the command takes to stop
        signal.signal(number, lambda number, _: received.append(number))
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        raise ConfigurationError(f"cannot run {command[0]!r}: {error.strerror}") from None
    try:
        while process.returncode is None:
            while received:
                process.send_signal(received.pop(0))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_CHECK_EVERY)
            await check()
    finally:
        process.terminate()
    return process.returncode


def quarantine(
    lift: Annotated[
        bool, typer.Option("--lift", help="Remove the marks instead, after a move that lost nothing.")
    ] = False,
) -> None:
    """After a restore, keep jobs from repeating what they may have done since."""
    session = App().client.database.blocking
    if lift:
        blocking(operations.lift_quarantine(session))
        say(
            "Removed the marks.",
            "Release the jobs that are already held with `surefoot retry --code restored --force`.",
        )
    else:
        say(f"Marked {counted(blocking(operations.quarantine(session)), 'job')}.")
        say("Those that must not repeat will be held: see `surefoot jobs --code restored`.")
