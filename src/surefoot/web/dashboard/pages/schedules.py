"""Schedules, with their last runs."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._client.schedule_info import describe
from surefoot._common import validation
from surefoot._db import schedules
from surefoot.web.caller import Known
from surefoot.web.dashboard.pages.frame import page
from surefoot.web.dashboard.pages.pasting import trimmed
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_ROWS = 50


@router.get("/schedules")
async def list_schedules(caller: Known, search: str = "", tenant: str = "", after: str = "") -> Response:
    pool = caller.service.pool
    texts = {"search": trimmed(search), "tenant": trimmed(tenant)}
    given = {name: validation.label(name, text) for name, text in texts.items() if text}
    where: dict[str, Any] = {"text" if name == "search" else name: text for name, text in given.items()}
    cursor = validation.label("after", after) if after else None
    found = await schedules.find(pool, where | caller.access.scope, cursor, _ROWS + 1)
    runs = await schedules.last_runs(pool, [stored.id for stored in found[:_ROWS]])
    return await page(
        caller,
        "schedules",
        schedules=[(stored.id, describe(stored), runs[stored.id]) for stored in found[:_ROWS]],
        given=given,
        after=cursor,
        resume=found[_ROWS - 1].id if found[_ROWS:] else None,
    )
