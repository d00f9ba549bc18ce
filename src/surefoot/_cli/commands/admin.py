"""The commands that change jobs: `retry`, `cancel`, `resolve` and `delete`, by id or by filter."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, cast

import typer

from surefoot._admin.bulk import ACTIONS, Action, Call
from surefoot._app.app import App
from surefoot._cli import bulk
from surefoot._cli.filters import ByCode, ByKind, ByParent, ByQueue, ByState, ByTenant, Filter, read_filter
from surefoot._cli.inputs import read_choice, read_value
from surefoot._cli.terminal import complain, say
from surefoot._client import encryption
from surefoot._client.handle import Handle, Verdict
from surefoot._db import jobs, search
from surefoot._db.session import Session, blocking
from surefoot._states import State
from surefoot.errors import ContentExpired, InvalidInput, JobNotFound, WrongState

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="The jobs, unless filters choose them.")]
Every = Annotated[bool, typer.Option("--all", help="All jobs that this applies to.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting by filter.")]


def retry(
    ids: Ids = None,
    force: Annotated[bool, typer.Option("--force", help="Also uncertain jobs, whose effect may then repeat.")] = False,
    from_step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Forget this durable call and all later ones.")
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
    """Run failed or cancelled jobs again."""

    def one(_: Session, handle: Handle[Any]) -> str:
        handle.retry(force, from_step=from_step)
        return f"Queued job {handle.id} again."

    where = read_filter(state, kind, queue, tenant, code, parent)
    call = partial(jobs.retry, force=force, from_step=from_step)
    _steer(one, ACTIONS["force" if force else "retry"], call, ids, where, every, yes)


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

    def one(_: Session, handle: Handle[Any]) -> str:
        accepted, now = handle.cancel(), handle.info().state
        if not accepted:
            raise WrongState(f"job {handle.id} is {now}: only a job that has not ended can be cancelled")
        if now == State.CANCELLED:
            return f"Cancelled job {handle.id}."
        return f"Told job {handle.id} to stop; it is {now}. See how it ends with `surefoot watch {handle.id}`."

    _steer(one, ACTIONS["cancel"], jobs.cancel, ids, read_filter(state, kind, queue, tenant, code, parent), every, yes)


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
    call = partial(_resolve_all, verdict=verdict, result="null" if result is None else read_value(result, "the result"))

    def one(session: Session, handle: Handle[Any]) -> str:
        accepted, now = blocking(call(session, [str(handle.id)])), handle.info().state
        if not accepted:
            raise WrongState(f"job {handle.id} is {now}: only an uncertain job can be resolved")
        return f"Resolved job {handle.id}; it is now {now}."

    _steer(one, ACTIONS[verdict], call, words[:-1], read_filter(state, kind, queue, tenant, code, parent), every, yes)


async def _resolve_all(session: Session, ids: list[str], verdict: Verdict, result: str) -> list[str]:
    """The sealed ones get the result sealed."""
    sealed = [str(job.id) for job in await search.summaries(session, ids) if job.sealed] if result != "null" else []
    if not sealed:
        return await jobs.resolve(session, ids, verdict, result)
    envelope = await encryption.seal_for(session, sealed[0], result, awaited=False)
    accepted = await jobs.resolve(session, sealed, verdict, envelope)
    return accepted + await jobs.resolve(session, list(set(ids) - set(sealed)), verdict, result)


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

    def one(_: Session, handle: Handle[Any]) -> str:
        handle.delete()
        return f"Deleted job {handle.id}."

    _steer(one, ACTIONS["delete"], jobs.delete, ids, read_filter(state, kind, queue, tenant, code, None), every, yes)


def _steer(
    one: Callable[[Session, Handle[Any]], str],
    many: Action,
    call: Call,
    ids: list[str] | None,
    where: Filter,
    every: bool,
    yes: bool,
) -> None:
    if bool(ids) == bool(where or every):
        raise InvalidInput(f"say which jobs to {many.verb}: either by id, or by filters such as --kind NAME or --all")
    app = App()
    if not ids:
        bulk.apply(many, call, app.client.database.blocking, where, confirmed=yes)
        return
    refused = False
    for handle in [app.get(job_id) for job_id in ids]:  # a mistyped id stops the command before it changes anything
        try:
            say(one(app.client.database.blocking, handle))
        except (ContentExpired, JobNotFound, WrongState) as error:
            complain(error)
            refused = True
    raise typer.Exit(int(refused))
