"""The commands that send something: `enqueue` and `signal`."""

from typing import Annotated

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import JobId, read_instant, read_json, read_value
from surefoot._cli.terminal import plain, say
from surefoot._client import control
from surefoot._client.policy import RetryFields
from surefoot._db.session import blocking
from surefoot.errors import InvalidInput


def enqueue(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="The task's name.")],
    payload: Annotated[str, typer.Argument(metavar="JSON", help="Its arguments by name, or - for stdin.")] = "{}",
    delay: Annotated[float | None, typer.Option(metavar="SECONDS", help="Start no earlier than this from now.")] = None,
    run_at: Annotated[str | None, typer.Option(metavar="TIME", help="Start no earlier than this (ISO 8601).")] = None,
    expires: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail if not started this long after being due.")
    ] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the task's queue.")] = None,
    priority: Annotated[int | None, typer.Option(metavar="N", help="Instead of the task's. Higher goes first.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Whose job it is.")] = None,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Reusing a key returns the first job.")] = None,
    lock: Annotated[str | None, typer.Option(metavar="NAME", help="Jobs with one lock run one at a time.")] = None,
    coalesce: Annotated[
        str | None, typer.Option(metavar="NAME", help="Update the unstarted job of this name, if there is one.")
    ] = None,
    encrypted: Annotated[
        bool, typer.Option("--encrypted", help="Encrypt the payload. An encrypted task requires it.")
    ] = False,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="Instead of the task's.")] = None,
    retry: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="""Instead of these fields of the task's, as in '{"attempts": 3}'."""),
    ] = None,
    meta: Annotated[str | None, typer.Option(metavar="JSON", help="An object that the task reads as ctx.meta.")] = None,
) -> None:
    """Enqueue a job, and print its id.

    The payload is stored as typed, and checked against the task just before it runs.
    """
    arguments = read_json(payload, "the payload")
    if not isinstance(arguments.value, dict):
        raise InvalidInput("""the payload must be a JSON object of arguments by name, such as '{"id": 7}'""")
    app = App()
    job = app.job(
        kind,
        arguments.value,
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
        retry=None if retry is None else RetryFields(read_json(retry, "--retry").value),
        meta=None if meta is None else read_json(meta, "--meta").value,
    )
    job.payload = arguments.text  # as typed, so that no number is rounded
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
