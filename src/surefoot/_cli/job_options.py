"""The arguments and options that describe a job, for `enqueue` and `schedule`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import read_instant, read_json
from surefoot._client.options import FLAG, INSTANT, META, OPTIONS, RETRY, Form, Job
from surefoot._client.policy import RetryFields
from surefoot.errors import InvalidInput

Command = Callable[..., None]
Kind = Annotated[str, typer.Argument(metavar="KIND", help="The task's name.")]
Payload = Annotated[str, typer.Argument(metavar="JSON", help="Its arguments by name, or - for stdin.")]

_READERS: dict[Form, Callable[[str, str], Any]] = {
    INSTANT: read_instant,
    RETRY: lambda flag, text: RetryFields(read_json(text, flag).value),
    META: lambda flag, text: read_json(text, flag).value,
}


def with_job_options(*, of_schedule: bool = False, **own_help: str) -> Callable[[Command], Command]:
    """Show Typer the options of a job in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        *parameters, _ = inspect.signature(command).parameters.values()
        parameters += [
            _parameter(name, option.form, own_help.get(name, option.help))
            for name, option in OPTIONS.items()
            if option.in_schedules or not of_schedule
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(name: str, form: Form, text: str) -> inspect.Parameter:
    option = typer.Option(_flag(name), metavar=form.metavar or None, help=text)
    default = False if form is FLAG else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[form.type, option]
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_job(app: App, kind: str, payload: str, options: dict[str, Any]) -> Job[Any]:
    for name, text in options.items():
        if text is not None and (read := _READERS.get(OPTIONS[name].form)):
            options[name] = read(_flag(name), text)
    arguments = read_json(payload, "the payload")
    if not isinstance(arguments.value, dict):
        raise InvalidInput("""the payload must be a JSON object of arguments by name, such as '{"id": 7}'""")
    job = app.job(kind, arguments.value, **options)
    job.payload = arguments.text  # as typed, so that no number is rounded
    return job
