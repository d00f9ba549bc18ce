"""The commands that send something: `enqueue` and `signal`."""

from typing import Annotated, Any

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import JobId, read_value
from surefoot._cli.job_options import Kind, Payload, job_options, parse_job
from surefoot._cli.signatures import shared_options
from surefoot._cli.terminal import plain, say
from surefoot._client import control
from surefoot._db.session import blocking


@shared_options(job_options())
def enqueue(kind: Kind, payload: Payload = "{}", **options: Any) -> None:
    """Enqueue a job, and print its id.

    The payload is stored as typed, and checked against the task just before it runs.
    """
    app = App()
    [handle] = app.enqueue_many([parse_job(app, kind, payload, options)])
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
