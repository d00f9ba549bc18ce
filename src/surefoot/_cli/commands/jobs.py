"""The command `jobs`."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from surefoot._admin.matches import Matches, in_batches
from surefoot._admin.verbatim import Verbatim, columns, to_json
from surefoot._app.app import App
from surefoot._cli.describing import job_row, job_table
from surefoot._cli.filters import FILTERS, read_filter
from surefoot._cli.inputs import AsJson
from surefoot._cli.signatures import shared_options
from surefoot._cli.terminal import remark, say
from surefoot._client import encryption
from surefoot._common import validation
from surefoot._common.records import JobInfo
from surefoot._db.session import blocking

_ROWS_PER_QUERY = 200  # each may bring 2 MiB of content


@shared_options(FILTERS)
def jobs(
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", help="Jobs on a page.")] = 50,
    before: Annotated[str | None, typer.Option(metavar="ID", help="Go on after this, a page's last job.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All pages.")] = False,
    as_json: AsJson = False,
    **filters: Any,
) -> None:
    """List the jobs that match all the filters, newest first.

    The column WHY shows what a job waits for, and its last error code.

    A filter that few jobs match may read every stored job. A filter on a state other than succeeded reads only the jobs
    in that state.
    """
    app = App()
    where = read_filter(**filters)
    cursor = None if before is None else str(app.get(before).id)
    validation.integer("--limit", limit, lowest=1)
    session = app.client.database.blocking

    matches = Matches(where, cursor, math.inf if every else limit + 1)
    found: Iterable[list[str]] = iter(lambda: blocking(matches.read_on(session)), [])
    more = False
    if not every:
        ids = [job_id for some in found for job_id in some]
        found, more = [ids[:limit]], len(ids) > limit
    batches = (batch for some in found for batch in in_batches(some, _ROWS_PER_QUERY))
    parts = filter(
        None, (blocking(encryption.read_jobs(session, batch, awaited=False, load=Verbatim.of)) for batch in batches)
    )
    (_print_json if as_json else _print_table)(parts)
    if more:
        remark(f"There are more: add --before {ids[limit - 1]} for the next page, or --all.")


def _print_json(parts: Iterable[list[JobInfo]]) -> None:
    started = False
    for infos in parts:
        typer.echo((",\n" if started else "[\n") + ",\n".join(to_json(columns(info)) for info in infos), nl=False)
        started = True
    say("\n]" if started else "[]")


def _print_table(parts: Iterable[list[JobInfo]]) -> None:
    table, started = job_table(), False
    for infos in parts:
        say(*table.lines(map(job_row, infos)))
        started = True
    if not started:
        remark("No jobs match.")
