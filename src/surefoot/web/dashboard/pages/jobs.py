"""The list of jobs, and its search."""

import contextlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._common import validation
from surefoot._db import jobs, search
from surefoot._states import State
from surefoot.web import problems
from surefoot.web.caller import Known
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.routing import ClosedPage, redirect

router = APIRouter(route_class=ClosedPage)

_ROWS = 50
_SEARCH_SECONDS = 0.08


@router.get("/jobs")
async def list_jobs(
    caller: Known,
    state: str = "",
    kind: str = "",
    queue: str = "",
    tenant: str = "",
    key: str = "",
    code: str = "",
    id: str = "",
    due: Literal["now", "later"] | None = None,
    parent: UUID | None = None,
    before: UUID | None = None,
) -> Response:
    if id.strip():
        return redirect(caller.request, f"/jobs/{(await caller.reach(id.strip())).id}")
    texts = {"state": state, "kind": kind, "queue": queue, "tenant": tenant, "key": key, "code": code}
    given = {name: validation.label(name, text) for name, text in texts.items() if text}
    where: dict[str, Any] = {name: text for name, text in given.items() if name != "state"}
    if state:
        if state not in set(State):
            raise problems.invalid("state", f"must be one of {', '.join(State)}")
        where["states"] = [state]
    if due:
        where["due"] = given["due"] = due
    if parent:
        where["parent_id"] = given["parent"] = str(parent)

    service = caller.service
    ids, resume = await service.search(where, str(before) if before else None, _ROWS, _SEARCH_SECONDS)
    tasks = await jobs.task_queues(service.pool)
    return await page(
        caller,
        "jobs",
        jobs=await search.summaries(service.pool, ids),
        given=given,
        states=list(State),
        tasks=tasks,
        doubts=[] if ids else [*_doubt("kind", kind, tasks), *_doubt("queue", queue, tasks.values())],
        before=before,
        resume=resume,
        searched_to=_made_at(resume) if resume and len(ids) < _ROWS else None,
    )


def _doubt(what: str, given: str, published: Collection[str]) -> Iterator[str]:
    """Any job may name a queue or kind of its own, so a search for a mistyped one can take long to come up empty."""
    if given and given not in published:
        yield f"No published task has the {what} {given[:200]!r}{validation.suggestion(given, published) or '.'}"


def _made_at(job_id: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromtimestamp((UUID(job_id).int >> 80) / 1000, UTC)
    return None
