"""Choosing jobs by filter, for listing them or acting on them."""

from typing import Annotated, Any

import typer

from surefoot._app.app import App
from surefoot._cli.inputs import read_choice
from surefoot._common import validation
from surefoot._states import State

Filter = dict[str, Any]  # as `jobs.find` takes it

ByState = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only jobs in this state. Repeat it, or use commas.")
]
ByKind = Annotated[str | None, typer.Option(metavar="NAME", help="Only jobs of this kind.")]
ByQueue = Annotated[str | None, typer.Option(metavar="NAME", help="Only jobs in this queue.")]
ByTenant = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's jobs.")]
ByCode = Annotated[str | None, typer.Option(metavar="NAME", help="Only jobs with this error code.")]
ByParent = Annotated[str | None, typer.Option(metavar="ID", help="Only this job's children.")]


def read_filter(
    states: list[str] | None,
    kind: str | None,
    queue: str | None,
    tenant: str | None,
    code: str | None,
    parent: str | None,
) -> Filter:
    texts = {"kind": kind, "queue": queue, "tenant": tenant, "code": code}
    where: Filter = {name: validation.label(f"--{name}", text) for name, text in texts.items() if text is not None}
    if states:
        names = [state.value for state in State]
        where["states"] = [read_choice("a state", state, names) for given in states for state in given.split(",")]
    if parent is not None:
        where["parent_id"] = str(App().get(parent).id)
    return where
