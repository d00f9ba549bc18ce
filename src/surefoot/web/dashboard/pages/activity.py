"""Who changed what."""

from uuid import UUID

from fastapi import APIRouter
from pydantic import AwareDatetime
from starlette.responses import Response

from surefoot._common import validation
from surefoot._db import actions
from surefoot.web.caller import Known
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.routing import ClosedPage
from surefoot.web.problems import Problem

router = APIRouter(route_class=ClosedPage)

_ROWS = 50
_JOBS = 200


@router.get("/activity")
async def activity(caller: Known, before: AwareDatetime | None = None) -> Response:
    cursor = validation.instant("before", before) if before else None
    records = await actions.records(caller.service.pool, None, cursor, _ROWS + 1)
    jobs = {job.action_id: job for job in await actions.jobs_of(caller.service.pool, records, None, 1)}
    return await page(caller, "activity", records=records[:_ROWS], jobs=jobs, has_more=len(records) > _ROWS)


@router.get("/activity/{action_id}")
async def show_action(caller: Known, action_id: UUID, after: UUID | None = None) -> Response:
    pool = caller.service.pool
    if (record := await actions.record(pool, str(action_id))) is None:
        raise Problem(404, "not_found", "there is no such action: records are kept for a year")
    jobs = await actions.jobs_of(pool, [record], str(after) if after else None, _JOBS + 1)
    return await page(caller, "action", record=record, jobs=jobs[:_JOBS], has_more=len(jobs) > _JOBS)
