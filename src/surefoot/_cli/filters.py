"""Choosing jobs by filter, for listing them or acting on them."""

from typing import Annotated, Any

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import read_choice
from surefoot._common import validation
from surefoot._states import State

Filter = dict[str, Any]  # as `jobs.find` takes it


def _by(text: str, metavar: str = "NAME", kind: Any = str) -> tuple[Any, None]:
    return Annotated[kind, typer.Option(metavar=metavar, help=text)], None


FILTERS = {
    "state": _by("Only jobs in this state. Repeat it, or use commas.", kind=list[str]),
    "kind": _by("Only jobs of this kind."),
    "queue": _by("Only jobs in this queue."),
    "tenant": _by("Only this tenant's jobs."),
    "code": _by("Only jobs with this error code."),
    "parent": _by("Only this job's children.", "ID"),
}


def read_filter(state: list[str] | None, parent: str | None = None, **texts: str | None) -> Filter:
    where: Filter = {name: validation.label(f"--{name}", text) for name, text in texts.items() if text is not None}
    if state:
        names = [each.value for each in State]
        where["states"] = [read_choice("a state", name, names) for given in state for name in given.split(",")]
    if parent is not None:
        where["parent_id"] = str(App().get(parent).id)
    return where
