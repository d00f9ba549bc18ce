"""The commands `schedule`, `unschedule` and `schedules`."""

import dataclasses
from datetime import datetime
from typing import Annotated, Any, NoReturn

import typer

from surefoot._admin.verbatim import to_json
from surefoot._admin.words import duration
from surefoot._app.app import App
from surefoot._cli.inputs import AsJson
from surefoot._cli.job_options import Kind, Payload, job_options, parse_job
from surefoot._cli.signatures import shared_options
from surefoot._cli.terminal import Table, clipped, paint, plain, remark, say
from surefoot._client.cron import checked_zone
from surefoot._client.schedule_info import ScheduleInfo, describe
from surefoot._common import validation
from surefoot._db import schedules as stored_schedules
from surefoot._db.session import blocking
from surefoot._states import State
from surefoot.errors import InvalidInput

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]
Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="Whose schedule it is.")]
_EXPIRES = "Cancel a tick's job that has not started by then."

schedules = typer.Typer()


@shared_options(job_options(of_schedule=True, tenant="Whose schedule it is.", expires=_EXPIRES))
def schedule(
    name: Name,
    kind: Kind,
    payload: Payload = "{}",
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help="Such as '0 2 * * *'.")] = None,
    every: Annotated[float | None, typer.Option(metavar="SECONDS", help="An interval, in place of --cron.")] = None,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="The time zone of --cron.")] = "UTC",
    **options: Any,
) -> None:
    """Enqueue a job at each tick from now on. This replaces the tenant's schedule of that name."""
    app = App()
    app.schedule(name, parse_job(app, kind, payload, options), cron=cron, every=every, tz=tz)
    say(f"Scheduled {plain(name)}.")


def unschedule(name: Name, tenant: Tenant = None) -> None:
    """Remove a schedule. The jobs that it has enqueued stay."""
    say(f"Removed {plain(name)}." if App().unschedule(name, tenant=tenant) else _missing(name, tenant))


@schedules.callback(invoke_without_command=True)
def _list(
    context: typer.Context,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the schedules, with their last and next times. One that no worker has fired in time is overdue."""
    if context.invoked_subcommand:
        if tenant is not None or as_json:
            raise InvalidInput(f"put the options after `{context.invoked_subcommand} NAME`")
        return
    where = {} if tenant is None else {"tenant": validation.label("--tenant", tenant)}
    listed = blocking(stored_schedules.find(App().client.database.blocking, where))
    if as_json:
        say(to_json([dataclasses.asdict(describe(stored)) for stored in listed]))
    elif listed:
        table = Table("name", "tenant", "kind", "when", "zone", "last", "next", "in")
        say(*table.lines(_row(describe(stored), stored.now) for stored in listed))
    else:
        remark("There are no schedules. `surefoot migrate APP` or a worker publishes those of `app.cron`.")


@schedules.command()
def pause(name: Name, tenant: Tenant = None) -> None:
    """Fire no more of a schedule's ticks."""
    say(f"Paused {plain(name)}." if App().pause_schedule(name, tenant=tenant) else _missing(name, tenant))


@schedules.command()
def resume(name: Name, tenant: Tenant = None) -> None:
    """Let a paused schedule go on from now."""
    say(f"Resumed {plain(name)}." if App().resume_schedule(name, tenant=tenant) else _missing(name, tenant))


@schedules.command()
def fire(name: Name, tenant: Tenant = None) -> None:
    """Enqueue a schedule's job now, and print its id."""
    handle = App().fire_schedule(name, tenant=tenant)
    say(str(handle.id) if handle else _missing(name, tenant))


def _missing(name: str, tenant: str | None) -> NoReturn:
    whose = "without a tenant: give --tenant, or see" if tenant is None else "of this tenant: see"
    raise InvalidInput(f"there is no schedule {name!r} {whose} `surefoot schedules`")


def _row(info: ScheduleInfo, now: datetime) -> list[str]:
    def local(time: datetime) -> str:
        return time.astimezone(checked_zone("UTC" if info.error else info.tz)).isoformat(timespec="seconds")

    when = info.expression or f"every {info.every:g} s"
    trouble = info.error or ("overdue: no worker fires it" if info.overdue else "")
    return [
        *map(clipped, (info.name, info.tenant or "-", info.kind, when, info.tz)),
        local(info.fired_at) if info.fired_at else "never",
        local(info.next_at) if info.next_at else "-",
        duration((info.next_at - now).total_seconds()) if info.next_at else "-",
        paint("paused", bold=True) if info.paused else trouble and paint(plain(trouble), State.FAILED),
    ]
