"""One job: why it is where it is, and what it has done."""

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._admin.advice import advise
from surefoot._admin.story import read_job, story_of
from surefoot._admin.tails import MOST_STREAMS, tails_of
from surefoot._admin.timeline import Timeline
from surefoot._db import actions
from surefoot.web import problems
from surefoot.web.caller import Known
from surefoot.web.dashboard import offers
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_ROWS = 50
_TICKS = 5


@router.get("/jobs/{id}")
async def show_job(caller: Known, id: str, full: bool = False) -> Response:
    pool, job_id = caller.service.pool, str((await caller.reach(id)).id)
    if (job := await read_job(pool, job_id)) is None:
        raise problems.no_job()
    story = await story_of(pool, job)
    timeline, tails = Timeline(story, with_children=True), await tails_of(pool, job_id)
    return await page(
        caller,
        "job",
        job=job,
        offers=await offers.for_jobs(pool, [job]),
        awaited_signals=await actions.awaited_signals(pool, job_id),
        story=story,
        advice=advise(story),
        bars=timeline.bars(full=full),
        axis=timeline.axis(_TICKS),
        tails=tails[:MOST_STREAMS],
        has_more_streams=len(tails) > MOST_STREAMS,
        records=await actions.records(pool, job_id, None, _ROWS),
        now=story.around.now,
    )
