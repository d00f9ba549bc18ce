"""The arguments and options that describe a job, for `enqueue` and `schedule`."""

from typing import Annotated, Any, Unpack

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import read_json
from surefoot._client.options import Job, JobOptions
from surefoot._client.policy import RetryFields
from surefoot.errors import InvalidInput

Kind = Annotated[str, typer.Argument(metavar="KIND", help="The task's name.")]
Payload = Annotated[str, typer.Argument(metavar="JSON", help="Its arguments by name, or - for stdin.")]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the task's queue.")]
Priority = Annotated[int | None, typer.Option(metavar="N", help="Instead of the task's. Higher goes first.")]
Lock = Annotated[str | None, typer.Option(metavar="NAME", help="Jobs with one lock run one at a time.")]
Coalesce = Annotated[
    str | None, typer.Option(metavar="NAME", help="Update the unstarted job of this name, if there is one.")
]
Encrypted = Annotated[bool, typer.Option("--encrypted", help="Encrypt the payload. An encrypted task requires it.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="Instead of the task's.")]
RetryJson = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="""Instead of these fields of the task's, as in '{"attempts": 3}'."""),
]
MetaJson = Annotated[str | None, typer.Option(metavar="JSON", help="An object that the task reads as ctx.meta.")]


def read_job(app: App, kind: str, payload: str, **options: Unpack[JobOptions]) -> Job[Any]:
    arguments = read_json(payload, "the payload")
    if not isinstance(arguments.value, dict):
        raise InvalidInput("""the payload must be a JSON object of arguments by name, such as '{"id": 7}'""")
    job = app.job(kind, arguments.value, **options)
    job.payload = arguments.text  # as typed, so that no number is rounded
    return job


def read_retry(text: str | None) -> RetryFields | None:
    return None if text is None else RetryFields(read_json(text, "--retry").value)


def read_meta(text: str | None) -> Any:
    return None if text is None else read_json(text, "--meta").value
