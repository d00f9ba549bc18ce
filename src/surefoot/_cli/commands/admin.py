"""The commands that change jobs: `retry`, `cancel`, `resolve` and `delete`, by id or by filter."""

from typing import Annotated, Any, cast

import typer

from surefoot._app.app import App
from surefoot._cli import bulk
from surefoot._cli.filters import FILTERS, read_filter
from surefoot._cli.inputs import read_choice, read_value
from surefoot._cli.signatures import shared_options
from surefoot._cli.terminal import complain, say
from surefoot._client import control
from surefoot._client.control import Command
from surefoot._client.handle import Verdict
from surefoot._db.pool import Pool
from surefoot._db.session import blocking
from surefoot._states import State
from surefoot.errors import ContentExpired, InvalidInput, JobNotFound, WrongState

Ids = Annotated[list[str] | None, typer.Argument(metavar="ID", help="The jobs, unless filters choose them.")]
_CHOICE: dict[str, tuple[Any, object]] = {
    **FILTERS,
    "every": (Annotated[bool, typer.Option("--all", help="All jobs that this applies to.")], False),
    "yes": (Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting by filter.")], False),
}


@shared_options(_CHOICE)
def retry(
    ids: Ids = None,
    force: Annotated[bool, typer.Option("--force", help="Also uncertain jobs, whose effect may then repeat.")] = False,
    from_step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Forget this durable call and all later ones.")
    ] = None,
    **choice: Any,
) -> None:
    """Run failed or cancelled jobs again, with fresh attempts. Their finished steps are kept.

    With --from-step and a filter, jobs that never made that call are skipped.
    """
    command = Command("force" if force else "retry", from_step=from_step)
    _run(command, ids, **choice)


@shared_options(_CHOICE)
def cancel(ids: Ids = None, **choice: Any) -> None:
    """Stop jobs and their descendants.

    A running job takes a moment to stop, and ends as uncertain if it is at-most-once.
    """
    _run(Command("cancel"), ids, **choice)


@shared_options(_CHOICE)
def resolve(
    words: Annotated[list[str], typer.Argument(metavar="[ID] VERDICT", help="The jobs, then succeeded or failed.")],
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="The result, or the value of the `once` call; - for stdin.")
    ] = None,
    **choice: Any,
) -> None:
    """Say what became of uncertain jobs.

    If the doubt is about a `once` call, succeeded gives that call the value of --result, and the job resumes.
    """
    verdict = cast(Verdict, read_choice("a verdict", words[-1], ["succeeded", "failed"]))
    if verdict == "failed" and result is not None:
        raise InvalidInput("a failed job has no result: leave out --result")
    command = Command(verdict, "null" if result is None else read_value(result, "the result"))
    _run(command, words[:-1], **choice)


@shared_options({name: option for name, option in _CHOICE.items() if name != "parent"})
def delete(ids: Ids = None, **choice: Any) -> None:
    """Delete ended jobs and their descendants. A child can be deleted only with its parent."""
    _run(Command("delete"), ids, **choice)


def _run(command: Command, ids: list[str] | None, every: bool, yes: bool, **filters: Any) -> None:
    where = read_filter(**filters)
    if bool(ids) == bool(where or every):
        verb = command.action.verb
        raise InvalidInput(f"say which jobs to {verb}: either by id, or by filters such as --kind NAME or --all")
    app = App()
    if not ids:
        bulk.apply(command, app.client.database.blocking, where, confirmed=yes)
        return
    refused = False
    for handle in [app.get(job_id) for job_id in ids]:  # a mistyped id stops the command before it changes anything
        try:
            say(blocking(_apply(command, app.client.database.blocking, str(handle.id))))
        except (ContentExpired, JobNotFound, WrongState) as error:
            complain(error)
            refused = True
    raise typer.Exit(int(refused))


async def _apply(command: Command, pool: Pool, job_id: str) -> str:
    await command.apply_to(pool, job_id)
    if command.action.verb == "retry":
        return f"Queued job {job_id} again."
    if command.verb == "delete":
        return f"Deleted job {job_id}."
    now = (await control.summary(pool, job_id)).state
    if command.action.verb == "resolve":
        return f"Resolved job {job_id}; it is now {now}."
    if now == State.CANCELLED:
        return f"Cancelled job {job_id}."
    return f"Told job {job_id} to stop; it is {now}. See how it ends with `surefoot watch {job_id}`."
