"""Who changed what."""

from fastapi import APIRouter
from pydantic import AwareDatetime
from starlette.responses import Response

from surefoot._common import validation
from surefoot._db import actions
from surefoot.web.caller import Known
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_ROWS = 50


@router.get("/activity")
async def activity(caller: Known, before: AwareDatetime | None = None) -> Response:
    cursor = validation.instant("before", before) if before else None
    records = await actions.records(caller.service.pool, None, cursor, _ROWS + 1)
    return await page(caller, "activity", records=records[:_ROWS], has_more=len(records) > _ROWS)
