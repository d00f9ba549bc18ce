"""The pages that only look."""

import asyncio
import contextlib
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from fastapi import APIRouter
from pydantic import AwareDatetime
from starlette.responses import Response

from surefoot._admin.advice import CAUSES, advise
from surefoot._admin.story import read_job, story_of
from surefoot._admin.timeline import bars
from surefoot._client.schedule_info import describe
from surefoot._common import validation
from surefoot._db import actions, jobs, overview, schedules, search
from surefoot._states import State
from surefoot.web import problems
from surefoot.web.caller import Caller, Known
from surefoot.web.dashboard.chart import WINDOWS
from surefoot.web.dashboard.figures import Figures
from surefoot.web.dashboard.rendering import render
from surefoot.web.dashboard.routing import ClosedPage, redirect

router = APIRouter(route_class=ClosedPage)

_ROWS = 50
_SEARCH_SECONDS = 0.08


def figures_of(caller: Caller) -> Figures:
    figures: Figures = caller.request.app.state.figures
    return figures


async def page(caller: Caller, template: str, **values: Any) -> Response:
    if "needing" not in values:
        values["needing"] = await figures_of(caller).needing()
    if "now" not in values:
        values["now"] = await overview.now(caller.service.pool)
    return render(caller.request, template, **values)


_SCHEDULES_SHOWN = 25


@router.get("/")
async def show_overview(caller: Known, window: str = "5m") -> Response:
    figures, pool = figures_of(caller), caller.service.pool
    window = window if window in WINDOWS else "5m"
    queues, chart, values = await asyncio.gather(figures.backlog.read(), figures.charts[window].read(), _lists(caller))
    total = queues is not None and {
        name: sum(getattr(queue, name) for queue in queues)
        for name in ("ready", "scheduled", "blocked", "waiting", "running", "failed", "uncertain")
    }
    return await page(
        caller,
        "overview",
        **values,
        queues=queues,
        total=total,
        needing=total["failed"] + total["uncertain"] if total else None,
        oldest=max((queue.oldest_due or 0 for queue in queues or ()), default=0),
        chart=chart,
        window=window,
        windows=WINDOWS,
        now=await overview.now(pool),
    )


async def _lists(caller: Caller) -> dict[str, Any]:
    pool = caller.service.pool
    listed = await schedules.find(pool, {}, None, _SCHEDULES_SHOWN + 1)
    return {
        "workers": await jobs.workers(pool),
        "loads": await overview.worker_loads(pool),
        "limits": await overview.limits(pool),
        "schedules": [describe(stored) for stored in listed[:_SCHEDULES_SHOWN]],
        "has_more_schedules": len(listed) > _SCHEDULES_SHOWN,
    }


@router.get("/attention")
async def attention(caller: Known) -> Response:
    groups = await figures_of(caller).groups.read()
    needing = None if groups is None else sum(group.trouble.jobs for group in groups)
    return await page(caller, "attention", groups=groups, needing=needing, causes=CAUSES)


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


@router.get("/jobs/{id}")
async def show_job(caller: Known, id: str, full: bool = False) -> Response:
    pool, job_id = caller.service.pool, str((await caller.reach(id)).id)
    if (job := await read_job(pool, job_id)) is None:
        raise problems.no_job()
    story = await story_of(pool, job)
    return await page(
        caller,
        "job",
        job=job,
        story=story,
        advice=advise(story),
        bars=bars(story, full=full),
        children=story.count_children(*State),
        records=await actions.records(pool, job_id, None, _ROWS),
        now=story.around.now,
    )


@router.get("/activity")
async def activity(caller: Known, before: AwareDatetime | None = None) -> Response:
    cursor = validation.instant("before", before) if before else None
    records = await actions.records(caller.service.pool, None, cursor, _ROWS + 1)
    return await page(caller, "activity", records=records[:_ROWS], has_more=len(records) > _ROWS)
