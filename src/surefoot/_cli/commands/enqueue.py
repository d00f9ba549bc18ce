"""The commands that send something: `enqueue` and `signal`."""

from typing import Annotated

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import JobId, read_instant, read_value
from surefoot._cli.job_options import (
    Coalesce,
    Encrypted,
    Kind,
    Lock,
    MetaJson,
    Payload,
    Priority,
    Queue,
    RetryJson,
    Timeout,
    read_job,
    read_meta,
    read_retry,
)
from surefoot._cli.terminal import plain, say
from surefoot._client import control
from surefoot._db.session import blocking


def enqueue(
    kind: Kind,
    payload: Payload = "{}",
    delay: Annotated[float | None, typer.Option(metavar="SECONDS", help="Start no earlier than this from now.")] = None,
    run_at: Annotated[str | None, typer.Option(metavar="TIME", help="Start no earlier than this (ISO 8601).")] = None,
    expires: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail if not started this long after being due.")
    ] = None,
    queue: Queue = None,
    priority: Priority = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Whose job it is.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Reusing a key returns the first job.")] = None,
    lock: Lock = None,
    coalesce: Coalesce = None,
    encrypted: Encrypted = False,
    timeout: Timeout = None,
    retry: RetryJson = None,
    meta: MetaJson = None,
) -> None:
    """Enqueue a job, and print its id.

    The payload is stored as typed, and checked against the task just before it runs.
    """
    app = App()
    job = read_job(
        app,
        kind,
        payload,
        delay=delay,
        run_at=None if run_at is None else read_instant("--run-at", run_at),
        expires=expires,
        queue=queue,
        priority=priority,
        tenant=tenant,
        key=key,
        lock=lock,
        coalesce=coalesce,
        encrypted=encrypted,
        timeout=timeout,
        retry=read_retry(retry),
        meta=read_meta(meta),
    )
    [handle] = app.enqueue_many([job])
    say(str(handle.id))


def signal(
    job_id: JobId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name given to ctx.wait_for.")],
    value: Annotated[str, typer.Argument(metavar="JSON", help="Its value, or - for stdin.")] = "null",
) -> None:
    """Send a signal to a job that waits for it, now or later."""
    app = App()
    job_id, text = str(app.get(job_id).id), read_value(value, "the signal's value")
    blocking(control.signal(app.client.database.blocking, job_id, name, text))
    say(f"Sent {plain(name)} to job {job_id}.")
