"""The front page: queues, throughput, workers and limits."""

import asyncio
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from surefoot._client.schedule_info import describe
from surefoot._db import jobs, overview, schedules
from surefoot.web.caller import Caller, Known
from surefoot.web.dashboard.chart import WINDOWS
from surefoot.web.dashboard.pages.frame import figures_of, page
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_SCHEDULES_SHOWN = 8


@router.get("/")
async def show_overview(caller: Known, window: str = "5m") -> Response:
    figures, pool = figures_of(caller), caller.service.pool
    window = window if window in WINDOWS else "5m"
    queues, chart, per_minute, values = await asyncio.gather(
        figures.backlog.read(), figures.charts[window].read(), figures.per_minute.read(), _lists(caller)
    )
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
        per_minute=per_minute,
        window=window,
        windows=WINDOWS,
        now=await overview.now(pool),
    )


async def _lists(caller: Caller) -> dict[str, Any]:
    pool = caller.service.pool
    listed = await schedules.find(pool, {}, None, _SCHEDULES_SHOWN)
    return {
        "workers": await jobs.workers(pool),
        "limits": await overview.limits(pool),
        "schedules": [describe(stored) for stored in listed],
    }
