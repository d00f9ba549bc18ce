"""The commands that change jobs: `retry`, `cancel`, `resolve` and `delete`, by id or by filter."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, cast

import typer

from surefoot.app import App
from surefoot.cli import bulk
from surefoot.cli.bulk import Action
from surefoot.cli.filters import ByCode, ByKind, ByParent, ByQueue, ByState, ByTenant, Filter, read_filter
from surefoot.cli.inputs import read_choice, read_json
from surefoot.cli.terminal import complain, say
from surefoot.content import codec_for
from surefoot.db import jobs
from surefoot.errors import InvalidInput, JobNotFound, WrongState
from surefoot.handle import Handle, Verdict
from surefoot.states import State

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="The jobs, unless filters choose them.")]
Every = Annotated[bool, typer.Option("--all", help="All jobs that this applies to.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting by filter.")]


def retry(
    ids: Ids = None,
    force: Annotated[bool, typer.Option("--force", help="Also uncertain jobs, whose effect may then repeat.")] = False,
    state: ByState = None,
    kind: ByKind = None,
    queue: ByQueue = None,
    tenant: ByTenant = None,
    code: ByCode = None,
    parent: ByParent = None,
    every: Every = False,
    yes: Yes = False,
) -> None:
    """Run failed or cancelled jobs again."""

    def one(handle: Handle[Any]) -> str:
        handle.retry(force)
        return f"Queued job {handle.id} again."

    states = [State.FAILED, State.CANCELLED, State.UNCERTAIN] if force else [State.FAILED, State.CANCELLED]
    warning = "An uncertain job may already have had its effect, which would then repeat." if force else ""
    many = Action("retry", "Retried", states, partial(jobs.retry, force=force), warning)
    _steer(one, many, ids, read_filter(state, kind, queue, tenant, code, parent), every, yes)


def cancel(
    ids: Ids = None,
    state: ByState = None,
    kind: ByKind = None,
    queue: ByQueue = None,
    tenant: ByTenant = None,
    code: ByCode = None,
    parent: ByParent = None,
    every: Every = False,
    yes: Yes = False,
) -> None:
    """Stop jobs and their descendants."""

    def one(handle: Handle[Any]) -> str:
        accepted, now = handle.cancel(), handle.info().state
        if not accepted:
            raise WrongState(f"job {handle.id} is {now}: only a job that has not ended can be cancelled")
        if now == State.CANCELLED:
            return f"Cancelled job {handle.id}."
        return f"Told job {handle.id} to stop; it is {now}. See how it ends with `surefoot watch {handle.id}`."

    many = Action("cancel", "Cancelled", [each for each in State if not each.ended], jobs.cancel)
    _steer(one, many, ids, read_filter(state, kind, queue, tenant, code, parent), every, yes)


def resolve(
    words: Annotated[list[str], typer.Argument(metavar="[ID] VERDICT", help="The jobs, then succeeded or failed.")],
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="The result, or the value of the `once` call; - for stdin.")
    ] = None,
    state: ByState = None,
    kind: ByKind = None,
    queue: ByQueue = None,
    tenant: ByTenant = None,
    code: ByCode = None,
    parent: ByParent = None,
    every: Every = False,
    yes: Yes = False,
) -> None:
    """Say what became of uncertain jobs."""
    verdict = cast(Verdict, read_choice("a verdict", words[-1], ["succeeded", "failed"]))
    if verdict == "failed" and result is not None:
        raise InvalidInput("a failed job has no result: leave out --result")
    value = None if result is None else read_json(result, "the result").value

    def one(handle: Handle[Any]) -> str:
        handle.resolve(verdict, value)
        return f"Resolved job {handle.id}; it is now {handle.info().state}."

    call = partial(jobs.resolve, verdict=verdict, result=codec_for(Any, "the result").encode(value))
    many = Action("resolve", "Resolved", [State.UNCERTAIN], call, f"Each will count as {verdict}.")
    _steer(one, many, words[:-1], read_filter(state, kind, queue, tenant, code, parent), every, yes)


def delete(
    ids: Ids = None,
    state: ByState = None,
    kind: ByKind = None,
    queue: ByQueue = None,
    tenant: ByTenant = None,
    code: ByCode = None,
    every: Every = False,
    yes: Yes = False,
) -> None:
    """Delete ended jobs and their descendants."""

    def one(handle: Handle[Any]) -> str:
        handle.delete()
        return f"Deleted job {handle.id}."

    many = Action(
        "delete",
        "Deleted",
        [each for each in State if each.ended],
        jobs.delete,
        warning="This cannot be undone, and their descendants go with them.",
        refusal="a job can be deleted once it and its descendants have ended",
        scope={"parent_id": None},  # a child goes only with its parent
    )
    _steer(one, many, ids, read_filter(state, kind, queue, tenant, code, None), every, yes)


def _steer(
    one: Callable[[Handle[Any]], str], many: Action, ids: list[str] | None, where: Filter, every: bool, yes: bool
) -> None:
    if bool(ids) == bool(where or every):
        raise InvalidInput(f"say which jobs to {many.verb}: either by id, or by filters such as --kind NAME or --all")
    app = App()
    if not ids:
        bulk.apply(many, app.client.database.blocking, where, confirmed=yes)
        return
    refused = False
    for handle in [app.get(job_id) for job_id in ids]:  # a mistyped id stops the command before it changes anything
        try:
            say(one(handle))
        except (JobNotFound, WrongState) as error:
            complain(error)
            refused = True
    raise typer.Exit(int(refused))
