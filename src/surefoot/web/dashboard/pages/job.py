"""One job: why it is where it is, and what it has done."""

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._admin.advice import advise
from surefoot._admin.story import read_job, story_of
from surefoot._admin.timeline import bars
from surefoot._db import actions
from surefoot._states import State
from surefoot.web import problems
from surefoot.web.caller import Known
from surefoot.web.dashboard import offers
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_ROWS = 50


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
        offers=await offers.for_jobs(pool, [job]),
        story=story,
        advice=advise(story),
        bars=bars(story, full=full),
        children=story.count_children(*State),
        records=await actions.records(pool, job_id, None, _ROWS),
        now=story.around.now,
    )
