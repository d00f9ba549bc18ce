"""How often the jobs of each kind end and fail, and how long they wait and run."""

from fastapi import APIRouter
from starlette.responses import Response

from surefoot.web.caller import Known
from surefoot.web.dashboard.chart import WINDOWS
from surefoot.web.dashboard.figures import SAMPLE
from surefoot.web.dashboard.pages.frame import figures_of, page
from surefoot.web.dashboard.pages.pasting import trimmed
from surefoot.web.dashboard.routing import ClosedPage

router = APIRouter(route_class=ClosedPage)

_ROWS = 200


@router.get("/tasks")
async def list_tasks(caller: Known, window: str = "1h", search: str = "") -> Response:
    window, search = window if window in WINDOWS else "1h", trimmed(search)
    tasks = await figures_of(caller).tasks[window].read()
    found = [task for task in tasks or () if search.casefold() in task.kind.casefold()]
    found.sort(key=lambda task: not task.ended)  # and otherwise by name, so that rows keep their places
    return await page(
        caller,
        "tasks",
        tasks=None if tasks is None else found[:_ROWS],
        others=len(found[_ROWS:]),
        search=search,
        sample=SAMPLE,
        window=window,
        windows=WINDOWS,
    )
