"""The commands, and what happens around each: `.env` before, and one clear message for an error."""

import gc
import io
import sys
from typing import Annotated

import psycopg
import typer
from dotenv import load_dotenv

from surefoot._cli.commands import (
    admin,
    database,
    dev,
    doctor,
    enqueue,
    init,
    jobs,
    migrate,
    queues,
    schedules,
    serve,
    show,
    token,
    watch,
    worker,
)
from surefoot._cli.terminal import complain, say
from surefoot.errors import ConfigurationError, SurefootError

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    dev.demo,
    dev.dev,
    init.init,
    migrate.migrate,
    doctor.doctor,
    worker.worker,
    serve.serve,
    enqueue.enqueue,
    jobs.jobs,
    show.show,
    watch.watch,
    enqueue.signal,
    admin.retry,
    admin.cancel,
    admin.resolve,
    admin.delete,
    queues.stats,
    schedules.schedule,
    schedules.unschedule,
    queues.pause,
    queues.resume,
    database.grant,
    database.barrier,
    database.quarantine,
):
    cli.command()(command)
cli.add_typer(schedules.schedules, name="schedules")
cli.add_typer(token.token, name="token")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"surefoot {version('surefoot')}")
        raise typer.Exit


@cli.callback(help="Durable background jobs on PostgreSQL.")
def _prepare(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:
        raise ConfigurationError(".env is not UTF-8 text: save it as UTF-8") from None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every locale can spell every job
    try:
        cli(prog_name="surefoot")
    except (SurefootError, OSError) as error:
        complain(error)
        sys.exit(1)
    except psycopg.Error as error:
        complain(f"the database refused this: {error.diag.message_primary or error}")
        sys.exit(1)
    finally:
        gc.freeze()  # Python's last collection would take a tenth of a short command's time
