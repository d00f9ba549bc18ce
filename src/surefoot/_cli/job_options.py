"""The arguments and options that describe a job, for `enqueue` and `schedule`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import read_instant, read_json
from surefoot._client.options import FLAG, INSTANT, META, OPTIONS, RETRY, Form, Job
from surefoot._client.policy import RetryFields
from surefoot.errors import InvalidInput

Kind = Annotated[str, typer.Argument(metavar="KIND", help="The task's name.")]
Payload = Annotated[str, typer.Argument(metavar="JSON", help="Its arguments by name, or - for stdin.")]

_READERS: dict[Form, Callable[[str, str], Any]] = {
    INSTANT: read_instant,
    RETRY: lambda flag, text: RetryFields(read_json(text, flag).value),
    META: lambda flag, text: read_json(text, flag).value,
}


def job_options(*, of_schedule: bool = False, **own_help: str) -> dict[str, tuple[Any, object]]:
    found: dict[str, tuple[Any, object]] = {}
    for name, (form, text, _, in_schedules) in OPTIONS.items():
        if in_schedules or not of_schedule:
            option = typer.Option(_flag(name), metavar=form.metavar or None, help=own_help.get(name, text))
            found[name] = Annotated[form.type, option], False if form is FLAG else None
    return found


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_job(app: App, kind: str, payload: str, options: dict[str, Any]) -> Job[Any]:
    for name, text in options.items():
        if text is not None and (read := _READERS.get(OPTIONS[name].form)):
            options[name] = read(_flag(name), text)
    arguments = read_json(payload, "the payload")
    if not isinstance(arguments.value, dict):
        raise InvalidInput("""the payload must be a JSON object of arguments by name, such as '{"id": 7}'""")
    job = app.job(kind, arguments.value, **options)
    job.payload = arguments.text  # as typed, so that no number is rounded
    return job
