"""The command `worker`."""

from typing import Annotated

import typer

from surefoot._cli.inputs import AppPath, LogFormat, LogLevel, read_address
from surefoot._common import validation
from surefoot._common.logs import LogSettings
from surefoot._worker.settings import Settings
from surefoot.errors import InvalidInput


def worker(
    app_path: AppPath,
    queue: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=N]", help="Serve this queue, at most N jobs at a time. Repeatable. Default: all."),
    ] = None,
    concurrency: Annotated[int, typer.Option(help="Jobs at a time, in all. At most 100,000.")] = Settings.concurrency,
    processes: Annotated[
        str,
        typer.Option(
            metavar="N|auto",
            envvar="SUREFOOT_PROCESSES",
            help="Runner processes that share those jobs. auto: one, and up to one for each core while jobs compute.",
        ),
    ] = "auto",
    max_memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", envvar="SUREFOOT_MAX_MEMORY", help="Replace a runner that grows past this, such as 512MiB."
        ),
    ] = None,
    max_jobs: Annotated[
        int | None, typer.Option(envvar="SUREFOOT_MAX_JOBS", help="Replace a runner after this many jobs.")
    ] = None,
    no_preload: Annotated[
        bool, typer.Option("--no-preload", envvar="SUREFOOT_NO_PRELOAD", help="Import the app in each runner.")
    ] = False,
    lease: Annotated[
        float, typer.Option(help="Seconds of silence before others take over its jobs. From 1 to 86,400.")
    ] = Settings.lease,
    grace: Annotated[
        float, typer.Option(help="Seconds that running jobs get at shutdown. A second signal ends the wait.")
    ] = Settings.grace,
    burst: Annotated[bool, typer.Option("--burst", help="Exit once nothing is due or running.")] = False,
    health: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /health/live, /health/ready and /metrics here.")
    ] = None,
    log_level: LogLevel = "info",
    log_format: LogFormat = "text",
) -> None:
    """Run jobs. See docs/workers.md for when to change these options."""
    from surefoot._worker.main import run_worker

    settings = Settings(
        app_path,
        queues=dict(map(_read_queue, queue or [])),
        concurrency=concurrency,
        processes=_read_processes(processes),
        lease=lease,
        grace=grace,
        burst=burst,
        logs=LogSettings(log_level, log_format),
        health=None if health is None else read_address("--health", health, default_host="0.0.0.0"),
        preload=not no_preload,
        max_memory=None if max_memory is None else validation.size("--max-memory", max_memory, least="1MiB"),
        max_jobs=max_jobs,
    )
    raise typer.Exit(run_worker(settings))


def _read_processes(option: str) -> int | None:
    if option.strip().lower() == "auto":
        return None
    try:
        return int(option)
    except ValueError:
        validation.refuse("--processes", "auto or a whole number", option)


def _read_queue(option: str) -> tuple[str, int | None]:
    if "=" not in option:
        return option, None
    name, _, cap = option.rpartition("=")
    if not cap.isdecimal():
        raise InvalidInput(f"--queue takes NAME or NAME=N with a whole number, such as mail=2, not {option!r}")
    return name, int(cap)
